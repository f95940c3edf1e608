"""Records the kinds of machine that a study's jobs have run on.

A cluster's login node cannot work out a job's cache key from its own hardware, so it uses these
records instead.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mome.base.errors import InputError
from mome.base.files import Json, digest_json, write_json
from mome.base.formats import Format
from mome.config.schema import Settings
from mome.engine.cluster import environment
from mome.engine.cluster.gpu_trial import resolve_portable_device

MACHINE = Format("machine", 1)
FOLDER = ".mome/machines"


class Machine(NamedTuple):
    device: str
    precision: str
    hardware: Json

    @classmethod
    def this(cls, settings: Settings) -> "Machine":
        portable = settings.precision == "portable"
        resolve = resolve_portable_device if portable else environment.resolve_device
        device = resolve(settings.device)
        precision = environment.resolve_precision(settings.precision, device)
        return cls(device, precision, environment.hardware(device))

    @classmethod
    def any_node(cls, settings: Settings) -> "Machine":
        return cls(settings.device, settings.precision, {})


def record_machine(root: Path, settings: Settings, machine: Machine) -> None:
    content = {"settings": [settings.device, settings.precision], **machine._asdict()}
    if not (path := root / FOLDER / f"{digest_json(content)[:32]}.json").exists():
        write_json(path, MACHINE.stamp(content))


def recorded_machines(root: Path, settings: Settings) -> list[Machine]:
    """Return the machines that ran jobs with the present `device` and `precision`."""
    machines = []
    for path in sorted((root / FOLDER).glob("*.json")):
        with suppress(InputError, KeyError):
            content = MACHINE.read_json(path)
            if content["settings"] == [settings.device, settings.precision]:
                machines.append(Machine(*(content[name] for name in Machine._fields)))
    return machines

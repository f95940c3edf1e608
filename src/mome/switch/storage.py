"""Reads and writes payload files. Each file names the Core that it belongs to."""

from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.formats import Format, damaged_file_error
from mome.config.validation import validate
from mome.models.network import ModelSpec, Network
from mome.models.weights import digest_module, load_network, read_tensors, write_tensors
from mome.switch.switch import Payload, Switch

PAYLOAD = Format("payload", 1)


def save_payload(
    path: Path, core: Network, payload: Payload, full: ModelSpec, header: Json
) -> None:
    owner = {"network": digest_module(core), "trunk": digest_module(core.trunk)}
    header = {**header, "blueprint": full.model_dump(), "core": owner}
    write_tensors(path, payload.tensors(), PAYLOAD.metadata(header))


def load_payload(path: Path, part: str, digest: str) -> tuple[Payload, ModelSpec]:
    """Load a payload and Full's spec, if its Core's `part` (network or trunk) has this digest."""
    header = PAYLOAD.read_header(path)
    if (owner := header["core"][part]) != digest:
        raise InputError(
            f"{path} belongs to another Core ({owner[:12]}, not {digest[:12]}). "
            "Use the payload that was built on this one.",
            "wrong-core",
        )
    tensors = read_tensors(path)
    try:
        payload = Payload.from_tensors(tensors)
    except (KeyError, TypeError, ValueError):
        raise damaged_file_error(path, "its tensors do not form a payload") from None
    return payload, validate(ModelSpec, header["blueprint"], str(path))


def load_full(core_path: Path, payload_path: Path) -> Network:
    """Load Full as a plain network, in evaluation mode."""
    core = load_network(core_path)
    payload, spec = load_payload(payload_path, "network", digest_module(core))
    return merged_network(Switch(core, payload), spec)


def merged_network(switch: Switch, spec: ModelSpec) -> Network:
    """Return a copy of a switch's network in Full mode, with Full's classes and cameras."""
    full = switch.merge()
    assert isinstance(full, Network)
    full.spec = spec
    return full

"""Finds the user's own files that a study's settings name: a backbone, objectives and methods."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mome.base.errors import InputError
from mome.config.schema import Settings
from mome.config.variants import FUNCTION, baseline_rows
from mome.engine import custom

OBJECTIVE_SECTIONS = ("core", "cotrain")


def objective_file(settings: Settings, section: str, root: Path) -> Path | None:
    if (objective := getattr(settings, section).objective) is None:
        return None
    return custom.locate(objective.function, root, f"{section}.objective.{FUNCTION}")[0]


def with_objective_digests(settings: Settings, root: Path) -> Settings:
    """Trust each objective's file, and put its digest in the settings and so in the jobs' keys."""
    for name in OBJECTIVE_SECTIONS:
        if file := objective_file(settings, name, root):
            section = getattr(settings, name)
            objective = section.objective.model_copy(update={"source_digest": custom.trust(file)})
            section = section.model_copy(update={"objective": objective})
            settings = settings.model_copy(update={name: section})
    return settings


def method_files(settings: Settings, root: Path) -> Iterator[Path]:
    """Yield the file of each of the user's methods. `mome check` reports any that is missing."""
    for row in baseline_rows(settings.baselines).values():
        if FUNCTION in row.settings:
            with suppress(InputError):
                yield custom.locate(row.settings[FUNCTION], root, row.method)[0]


def trust_study_code(settings: Settings, root: Path) -> None:
    """Trust every file that the settings name. A model that needs a missing one reports that."""
    with suppress(InputError):
        custom.trust(custom.locate(settings.model.backbone, root, "model.backbone")[0])
    with suppress(InputError):
        with_objective_digests(settings, root)
    for file in method_files(settings, root):
        custom.allow(file)

"""A stage's script imports `Job` and `run` from here.

Everything that this module imports enters every job's cache key. It therefore loads the runner
and the runtime by name, which keeps them out of the keys of the jobs that do not use them.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mome.engine.spec import Files, JobSpec
from mome.numerics.arithmetic import PORTABLE, arithmetic

if TYPE_CHECKING:
    from mome.config.schema import Settings
    from mome.numerics.runtime import Runtime

RUNNER, RUNTIME = "mome.study.runner", "mome.numerics.runtime"


@dataclass(frozen=True)
class Job:
    """A job shows its script only what `dvc.yaml` declares for it."""

    spec: JobSpec
    settings: Settings
    inputs: Files
    outputs: Files
    params: Mapping[str, Any] = field(default_factory=dict)  # by the keys that the stage lists
    sources: Mapping[str, Any] = field(default_factory=dict)  # by the names in `meta.sources`
    gathered: Mapping[Path, list[Path]] = field(default_factory=dict)

    @property
    def seed(self) -> int:
        return int(self.spec.meta["seed"])

    @property
    def runtime(self) -> Runtime:
        device, precision = self.params["device"], self.params["precision"]
        return import_module(RUNTIME).Runtime(device, precision, self.settings.threads)

    @property
    def models(self) -> dict[str, list[Path]]:
        """The files of each model that `meta.reads_models` asks for, by the name of its scores."""
        files = self.spec.meta["reads_models"]
        return {name: [self.inputs[path] for path in paths] for name, paths in files.items()}

    def computing(self) -> AbstractContextManager[None]:
        """Return a context with the arithmetic that the job's `precision` asks for."""
        precision = self.params.get("precision")
        on_torch = precision == PORTABLE and "device" in self.params
        return self.runtime.computing() if on_torch else arithmetic(precision)

    def within(self, folder: Path | str) -> list[Path]:
        """Return the outputs of other jobs in an input folder, which may be given by name."""
        return self.gathered[self.inputs[folder] if isinstance(folder, str) else folder]

    def teachers(self, folder: Path | str = "teachers") -> list[Path]:
        """Return the files in an input folder whose seeds this job's `teachers.seeds` lists."""
        return [p for p in self.within(folder) if int(p.stem) in self.settings.teachers.seeds]


def run(main: Callable[[Job], None] | None) -> None:
    """Find the job that the command line names, and restore it from the store or call `main`.

    Stages import the library inside `main`, so a job with nothing to do never loads torch. A
    command may stand for jobs of other scripts; `main` is None if it has no jobs of its own.
    """
    loaded = [vars(module).get("__file__") for module in list(sys.modules.values())]
    import_module(RUNNER).run(main, loaded)

"""What a stage's script imports. It is in every job's key, so it imports little itself."""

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
    from mome.study.study import Study

RUNNER, RUNTIME = "mome.study.runner", "mome.numerics.runtime"


@dataclass(frozen=True)
class Job:
    """A stage's view of its job: only what `dvc.yaml` declares for it."""

    spec: JobSpec
    study: Study | None  # only for a script that imports the runner, as release 0.2.0's did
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

    def computing(self) -> AbstractContextManager[None]:
        """The arithmetic that `main` runs in: portable, if that is a `precision` that it lists."""
        precision = self.params.get("precision")
        on_torch = precision == PORTABLE and "device" in self.params
        return self.runtime.computing() if on_torch else arithmetic(precision)

    def within(self, folder: Path | str) -> list[Path]:
        """The outputs of other jobs in an input folder, which may be given by name."""
        return self.gathered[self.inputs[folder] if isinstance(folder, str) else folder]

    def teachers(self, folder: Path | str = "teachers") -> list[Path]:
        """The files in an input folder that this job's `teachers.seeds` lists."""
        return [p for p in self.within(folder) if int(p.stem) in self.settings.teachers.seeds]


def run(main: Callable[[Job], None]) -> None:
    """Find the job that the command line names; restore it from the store, or else call `main`.

    Stages import the library inside `main`, so a job with nothing to do never loads torch.
    """
    loaded = [vars(module).get("__file__") for module in list(sys.modules.values())]
    import_module(RUNNER).run(main, loaded)

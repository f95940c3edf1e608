"""Publishes a training job's progress, as a file for `mome status` and as TensorBoard events.

These are logs: nothing reads them to compute a result, and a failure to write them is ignored.
"""

import math
import os
import socket
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import Any

from mome.base.errors import InputError
from mome.base.files import write_json
from mome.base.formats import Format
from mome.config.section import Section
from mome.config.validation import validate_stored

PROGRESS_FOLDER, EVENTS_FOLDER = "logs/progress", "logs/tensorboard"
EVENT_FILES = "events.out.tfevents.*"
PROGRESS = Format("progress", 1)

_SECONDS_BETWEEN_WRITES = 5
_LOSSES_AVERAGED = 10


class TrainingProgress(Section):
    """Says how far a job is through its current training loop."""

    job: str
    step: int
    total: int
    losses: dict[str, float | None]  # Each is a recent mean, or None if that is not finite.
    seconds_left: float | None
    updated: float  # This is in seconds since the epoch.
    host: str
    pid: int
    checkpoint: str | None  # This is the absolute path of the newest checkpoint.


def read_progress(root: Path) -> list[TrainingProgress]:
    """Return the progress of each training job. A job that was killed leaves its last report."""
    reports = []
    for file in sorted((root / PROGRESS_FOLDER).glob("*.json")):
        with suppress(InputError, OSError):  # The job may end while this reads.
            reports.append(validate_stored(TrainingProgress, PROGRESS.read_json(file), file))
    return reports


class Monitor:
    """Receives the reports of one job's training loops. Most jobs have just one loop."""

    def __init__(self, root: Path, job: str) -> None:
        self._job, self._events = job, root / EVENTS_FOLDER / job
        self._file = root / PROGRESS_FOLDER / f"{job}.json"
        self._loops = self._first = self._total = 0
        self._started = self._written = 0.0
        self._recent: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_LOSSES_AVERAGED))
        self._writer: Any = None
        self.checkpoint: Path | None = None

    @contextmanager
    def loop(self, first: int, total: int) -> Iterator[None]:
        """Follow one loop, which has already done `first` steps if it is resuming."""
        self._loops += 1
        self._first, self._total, self._started = first, total, time.monotonic()
        self._recent.clear()
        folder = self._events if self._loops == 1 else self._events / f"loop{self._loops}"
        with suppress(OSError):
            self._write_progress(first)
            for earlier_build in () if first else folder.glob(EVENT_FILES):
                earlier_build.unlink()
            # An import statement would put TensorBoard's version in the job's cache key.
            writer = import_module("torch.utils.tensorboard").SummaryWriter
            # TensorBoard then drops what an interrupted run logged after its last checkpoint.
            self._writer = writer(str(folder), purge_step=first + 1 if first else None)
        try:
            yield
        finally:
            writer, self._writer, self.checkpoint = self._writer, None, None
            with suppress(OSError):
                if writer:
                    writer.close()

    def due(self) -> bool:
        return time.monotonic() - self._written >= _SECONDS_BETWEEN_WRITES

    def report(self, step: int, losses: Mapping[str, float], lrs: Mapping[str, float]) -> None:
        """Record the latest batch's loss and the learning rate of each thing being trained."""
        due = self.due()
        for name, loss in losses.items():
            self._recent[name].append(loss)
        with suppress(OSError):
            if due:
                self._write_progress(step)
            if self._writer:
                for name, loss in losses.items():
                    self._writer.add_scalar(f"loss/{name}", loss, step)
                    self._writer.add_scalar(f"learning_rate/{name}", lrs[name], step)
                if due:
                    self._writer.flush()

    def _write_progress(self, step: int) -> None:
        self._written, done = time.monotonic(), step - self._first
        left = (self._written - self._started) / done * (self._total - step) if done else None
        progress = TrainingProgress(
            job=self._job,
            step=step,
            total=self._total,
            losses={
                name: fmean(losses) if all(map(math.isfinite, losses)) else None
                for name, losses in self._recent.items()
            },
            seconds_left=left,
            updated=time.time(),
            host=socket.gethostname(),
            pid=os.getpid(),
            checkpoint=str(self.checkpoint.absolute()) if self.checkpoint else None,
        )
        write_json(self._file, PROGRESS.stamp(progress.model_dump()))

    def close(self) -> None:
        with suppress(OSError):
            self._file.unlink()


_current: ContextVar[Monitor | None] = ContextVar("monitor", default=None)
current_monitor = _current.get


@contextmanager
def monitoring(root: Path, job: str) -> Iterator[None]:
    """Publish the progress of every training loop in the block, under the job's name."""
    token = _current.set(monitor := Monitor(root, job))
    try:
        yield
    finally:
        _current.reset(token)
        monitor.close()

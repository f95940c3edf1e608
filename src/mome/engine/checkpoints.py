"""Decides where a running job keeps its checkpoints and when it saves one, without using torch."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from mome.base.errors import InputError, format_list
from mome.base.files import Json, write_json
from mome.base.formats import Format
from mome.base.progress import log
from mome.config.values import flattened

OWNER = Format("checkpoints", 1)

State = dict[str, Any]
"""The state that a checkpoint saves. Each value is a tensor or fits in JSON."""

_CAUSES = {"inputs": "the data", "code": "the code"}


class Checkpoints:
    """Holds one job's checkpoints in a folder named by its cache key, so no other job uses them."""

    def __init__(self, folder: Path, record: Json, seconds: float) -> None:
        self.folder, self._record, self.seconds = folder, record, seconds
        self.carried: list[tuple[Callable[[], State], Callable[[State], object]]] = []
        self.runs = 0  # This counts the training loops that the job has started.
        self._saved_at = time.monotonic()

    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= self.seconds

    @contextmanager
    def saving(self) -> Iterator[None]:
        if not (owner := self.folder / "job.json").exists():
            write_json(owner, OWNER.stamp(self._record))
        yield
        self._saved_at = time.monotonic()

    def _outdated(self) -> Iterator[tuple[Path, Json]]:
        """Yield the checkpoint folders that the same job left under other cache keys."""
        for owner in sorted(self.folder.parent.glob("*/job.json")):
            with suppress(InputError, OSError):
                record = OWNER.read_json(owner)
                if owner.parent != self.folder and record["job"] == self._record["job"]:
                    yield owner.parent, record

    def explain_others(self) -> None:
        """Log why the job does not resume from each of its outdated checkpoints."""
        now = flattened(self._record["ingredients"])
        for _, record in self._outdated():
            then = flattened(record["ingredients"])
            keys = (key for key in now | then if now.get(key) != then.get(key))
            changed = dict.fromkeys(_CAUSES.get(key.partition(".")[0], key) for key in keys)
            log.info(f"not resuming an earlier checkpoint, which differs in {format_list(changed)}")

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def discard_others(self) -> None:
        for folder, _ in list(self._outdated()):
            shutil.rmtree(folder, ignore_errors=True)


_current: ContextVar[Checkpoints | None] = ContextVar("checkpoints", default=None)
current = _current.get


@contextmanager
def using_checkpoints(checkpoints: Checkpoints | None) -> Iterator[None]:
    token = _current.set(checkpoints)
    try:
        yield
    finally:
        _current.reset(token)


def carry(get: Callable[[], State], put: Callable[[State], object]) -> None:
    """Add state that lives outside the network and its optimiser to the job's checkpoints.

    A resumed job builds the same objects in the same order, and that order matches them up.
    """
    if checkpoints := current():
        checkpoints.carried.append((get, put))

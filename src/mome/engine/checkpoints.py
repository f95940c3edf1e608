"""Where a running job keeps its checkpoints, and when it takes one. No torch is loaded here."""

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
"""Each value is a tensor, or fits in JSON."""

_CAUSES = {"inputs": "the data", "code": "the code"}


class Checkpoints:
    """One job's. The folder is named by its key, so no other job can resume from it."""

    def __init__(self, folder: Path, record: Json, seconds: float) -> None:
        self.folder, self._record, self.seconds = folder, record, seconds
        self.carried: list[tuple[Callable[[], State], Callable[[State], object]]] = []
        self.runs = 0  # of the loop, in this job
        self._saved = time.monotonic()

    def due(self) -> bool:
        return time.monotonic() - self._saved >= self.seconds

    @contextmanager
    def saving(self) -> Iterator[None]:
        if not (owner := self.folder / "job.json").exists():
            write_json(owner, OWNER.stamp(self._record))
        yield
        self._saved = time.monotonic()

    def _others(self) -> Iterator[tuple[Path, Json]]:
        """The same job's, from when something that it depends on was otherwise."""
        for owner in sorted(self.folder.parent.glob("*/job.json")):
            with suppress(InputError, OSError):
                record = OWNER.read_json(owner)
                if owner.parent != self.folder and record["job"] == self._record["job"]:
                    yield owner.parent, record

    def explain_others(self) -> None:
        now = flattened(self._record["ingredients"])
        for _, record in self._others():
            then = flattened(record["ingredients"])
            keys = (key for key in now | then if now.get(key) != then.get(key))
            changed = dict.fromkeys(_CAUSES.get(key.partition(".")[0], key) for key in keys)
            log.info(f"not resuming an earlier checkpoint, which differs in {format_list(changed)}")

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def discard_others(self) -> None:
        for folder, _ in list(self._others()):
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
    """Declare state that lives from step to step outside a lane's module and optimiser.

    A resumed job builds the same objects in the same order, which is how they are matched.
    """
    if checkpoints := current():
        checkpoints.carried.append((get, put))

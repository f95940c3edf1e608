"""A job's logs, and what it shows of them."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mome.base.errors import CheckFailed, InputError
from mome.base.progress import log, log_to_terminal
from mome.engine.dvc import STAGE
from mome.engine.snakemake import LAST_LOG
from mome.engine.spec import JobSpec


@contextmanager
def logging_to(root: Path, job: JobSpec) -> Iterator[None]:
    """Run alone, a job shows everything. Under an engine it shows its warnings and its last line.

    Snakemake reads that line from the rule's log.
    """
    log_to_terminal(f"[{job.name}] ")
    (terminal,), last = log.handlers, _Last()
    files = [_file(root / job.log, "%(asctime)s %(message)s")]
    if LAST_LOG in os.environ:
        files.append(
            _file(root / os.environ[LAST_LOG], f"{job.name.replace('%', '%%')}: %(message)s")
        )
    if LAST_LOG in os.environ or STAGE in os.environ:
        terminal.setLevel(logging.WARNING)
    log.handlers += [*files, last]
    try:
        yield
        if terminal.level and LAST_LOG not in os.environ and last.record:
            terminal.emit(last.record)
    except Exception as error:
        trace = None if isinstance(error, InputError | CheckFailed) else sys.exc_info()
        for file in files:
            file.handle(logging.makeLogRecord({"msg": f"failed: {error}", "exc_info": trace}))
        raise
    finally:
        log.handlers = [terminal]
        for file in files:
            with suppress(OSError):
                file.close()


class _Last(logging.Handler):
    record: logging.LogRecord | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self.record = record


def _file(path: Path, layout: str) -> logging.Handler:
    """Appended to, so that restoring a job does not erase the log of the run that built it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter(layout, "%Y-%m-%d %H:%M:%S"))
    handler.handleError = lambda record: None  # type: ignore[method-assign]  # as on a full disk
    return handler

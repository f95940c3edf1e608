"""Writes a job's log files, and chooses which of its lines the terminal shows."""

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
    """Log to the job's file. Under an engine the terminal gets only warnings and the last line.

    Snakemake prints that line itself, from the rule's log.
    """
    log_to_terminal(f"[{job.name}] ")
    (terminal,), last = log.handlers, _LastRecord()
    files = [_file_handler(root / job.log, "%(asctime)s %(message)s")]
    if LAST_LOG in os.environ:
        files.append(
            _file_handler(
                root / os.environ[LAST_LOG], f"{job.name.replace('%', '%%')}: %(message)s"
            )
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


class _LastRecord(logging.Handler):
    record: logging.LogRecord | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self.record = record


def _file_handler(path: Path, layout: str) -> logging.Handler:
    """Append to the file, so that restoring a job keeps the log of the run that built it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter(layout, "%Y-%m-%d %H:%M:%S"))
    # A log that cannot be written, as on a full disk, must not fill the terminal with tracebacks.
    handler.handleError = lambda record: None  # type: ignore[method-assign]
    return handler

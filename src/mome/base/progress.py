"""Logs progress as whole lines, which stay readable in a file or a terminal that jobs share."""

import io
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger("mome")

_FORMAT = "{desc} {percentage:3.0f}% |{bar:16}| {n_fmt}/{total_fmt}, {remaining} left{postfix}"


class Progress:
    """A progress meter that reports less often as time passes, to keep a long job's log short."""

    def __init__(self, what: str, total: int, initial: int = 0) -> None:
        self._what, self._total, self._initial = what, total, initial
        self._start = time.monotonic()
        self._due = 5.0

    def update(self, done: int, note: str | None = None) -> None:
        elapsed = time.monotonic() - self._start
        if elapsed >= self._due:
            self._due = elapsed + min(max(10.0, elapsed / 5), 300.0)
            log.info(
                tqdm.format_meter(
                    done,
                    self._total,
                    elapsed,
                    prefix=self._what,
                    bar_format=_FORMAT,
                    postfix=note,
                    initial=self._initial,
                )
            )


def warn(message: str, code: str) -> None:
    """Log a warning, with a code that programs can rely on."""
    log.warning(f"[{code}] {message}")


@contextmanager
def quietly() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


@contextmanager
def collect_warnings(warnings: list[str]) -> Iterator[None]:
    """Add the block's warnings to a list instead of logging them."""

    def hold(record: logging.LogRecord) -> bool:
        if record.levelno == logging.WARNING:
            warnings.append(record.getMessage())
        return record.levelno != logging.WARNING

    log.addFilter(hold)
    try:
        yield
    finally:
        log.removeFilter(hold)


def log_to_terminal(prefix: str = "") -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name or a ± must not end a run
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(prefix.replace("%", "%%") + "%(message)s"))
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False

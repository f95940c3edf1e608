"""Which arithmetic is in force. This module loads neither numpy nor torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

PORTABLE = "portable"
VERSION = 1
"""Of the portable arithmetic. Its bytes never change: other bytes are a new version beside it."""

_portable = ContextVar("portable", default=False)


def is_portable() -> bool:
    return _portable.get()


@contextmanager
def arithmetic(precision: str | None) -> Iterator[None]:
    """For code on numpy. Code on torch enters `Runtime.computing`, which includes this."""
    before = _portable.set(precision == PORTABLE)
    try:
        yield
    finally:
        _portable.reset(before)

"""Records whether portable arithmetic is in force. This module loads neither numpy nor torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

PORTABLE = "portable"
VERSION = 1
"""The version of the portable arithmetic. A change to its results would be a new version."""

_portable = ContextVar("portable", default=False)


def is_portable() -> bool:
    return _portable.get()


@contextmanager
def arithmetic(precision: str | None) -> Iterator[None]:
    """Set the arithmetic for numpy code. `Runtime.computing` does this and more for torch code."""
    before = _portable.set(precision == PORTABLE)
    try:
        yield
    finally:
        _portable.reset(before)

"""Ctrl-C or SIGTERM stops a command on a head cleanly, up to the moment that it commits."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mome.base.errors import InputError

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Interrupted(BaseException):
    """This is not an `Exception`, so the code that it interrupts cannot catch it by mistake."""


@contextmanager
def interruptible() -> Iterator[Callable[[], None]]:
    """Turn a signal into an error, until the block calls the function that this yields."""

    def interrupt(*_: Any) -> None:
        raise _Interrupted

    def ignore_signals() -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)

    handlers = {number: signal.signal(number, interrupt) for number in _SIGNALS}
    try:
        yield ignore_signals
    except _Interrupted:
        raise InputError("stopped, so nothing has changed. Run it again.", "was-stopped") from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)

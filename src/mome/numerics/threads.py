"""Sets the thread counts of torch and of numpy's BLAS, for every command and job.

Each library has a pool of its own, whose idle threads spin and take cores from the other.
Importing this module loads neither library.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

COUNT_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def configure_threads(count: int | None = None) -> None:
    """Set the variables that the libraries read as they load. Call this when a program starts.

    Without a count, the libraries use every core unless the user's own variables say otherwise.
    """
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # An idle thread sleeps after 2^4 cycles.
    if count is not None:
        os.environ.update(dict.fromkeys(COUNT_VARIABLES, str(count)))


def asked_threads() -> int:
    """Return the count in `OMP_NUM_THREADS`, or else 1, which costs the least processor time."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, int(first)) if first.isdecimal() else 1


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Give the libraries that have loaded this many threads. numpy gets its own count back."""
    set_torch_threads(count)
    with _blas().limit(limits=count):
        yield


def set_torch_threads(count: int) -> None:
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


@cache
def _blas() -> Any:
    import numpy  # noqa: F401  The controller finds only libraries that have loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")

"""What the benchmarks share."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Result(NamedTuple):
    work: str
    ours: str
    baseline: str
    figure: str


def seconds(work: Callable[[], object]) -> float:
    """Processor time. All runs on one thread, and other work on the machine disturbs this least."""
    started = time.process_time()
    work()
    return time.process_time() - started


def medians(*works: Callable[[], object], repeats: int) -> list[float]:
    """In turn, so that a slow spell falls on all of them, and after one untimed call of each."""
    rounds = [[seconds(work) for work in works] for _ in range(1 + repeats)]
    return [statistics.median(own) for own in zip(*rounds[1:], strict=True)]


def shown(duration: float) -> str:
    return f"{duration:,.1f} s" if duration >= 1 else f"{1000 * duration:.3g} ms"


def faster(work: str, ours: float, baseline: float) -> Result:
    return Result(work, shown(ours), shown(baseline), f"{baseline / ours:.3g} times")

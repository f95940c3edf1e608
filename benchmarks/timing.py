"""Timing and formatting that the benchmarks share."""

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
    """Return the processor time of some work, which other work on the machine disturbs least."""
    started = time.process_time()
    work()
    return time.process_time() - started


def medians(*works: Callable[[], object], repeats: int) -> list[float]:
    """Time the works in turn, so that a slow spell affects them all, after one warm-up each."""
    rounds = [[seconds(work) for work in works] for _ in range(1 + repeats)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def shown(duration: float) -> str:
    return f"{duration:,.1f} s" if duration >= 1 else f"{1000 * duration:.3g} ms"


def faster(work: str, ours: float, baseline: float) -> Result:
    return Result(work, shown(ours), shown(baseline), f"{baseline / ours:.3g} times")

"""A training step in portable arithmetic against the same step in fp32: time, and peak memory."""

import resource
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from feed import random_run, stepping
from mome.numerics.allocator import keeping_freed_memory
from timing import Result, medians, shown

PRECISIONS = ("portable", "fp32")
CASES = {
    "`quick`": (30, "quick"),
    "`market-cpu`": (4, "market-cpu"),
    "ViT-B/16, of 8 images": (1, "market", "train.batch_identities=2"),
}


def peak_gb(*settings: str) -> float:
    """Return the peak memory of this process after two steps."""
    with keeping_freed_memory():
        stepping(random_run(*settings)[0], 2)()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure(cases: dict = CASES) -> Iterator[Result]:
    for name, (steps, *settings) in cases.items():
        both = [(*settings, f"precision={precision}") for precision in PRECISIONS]
        with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
            peaks = [pool.submit(peak_gb, *case).result() for case in both]
        works = [stepping(random_run(*case)[0], steps) for case in both]
        ours, plain = (time / steps for time in medians(*works, repeats=3 if steps == 1 else 9))
        yield Result(f"A step of {name}", shown(ours), shown(plain), f"{ours / plain:.2f} times")
        sizes = (f"{peak:.2f} GB" for peak in peaks)
        yield Result("Its peak memory", *sizes, f"{peaks[0] / peaks[1]:.2f} times")

"""A training step in portable arithmetic against the same step in fp32: time, and peak memory."""

import resource
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from feed import random_run, stepping
from mome.numerics.allocator import keeping_freed_memory
from timing import Result, medians, shown

PRECISIONS = ("portable", "fp32")
_TINY = "data.height=128", "data.width=64", "model.transreid.width=192", "model.transreid.heads=3"
CASES = {  # the steps in a round, the rounds, the preset, and changes to the preset
    "`quick`": (10, 31, "quick"),
    "TransReID on ViT-Tiny": (1, 7, "market", *_TINY),
    "`market-cpu`": (1, 15, "market-cpu"),
    "ViT-B/16, of 8 images": (1, 3, "market", "train.batch_identities=2"),
}


def peak_gb(*settings: str) -> float:
    """Return the peak memory of this process after two steps."""
    with keeping_freed_memory():
        stepping(random_run(*settings)[0], 2)()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure(cases: dict = CASES) -> Iterator[Result]:
    for name, (steps, rounds, *settings) in cases.items():
        both = [(*settings, f"precision={precision}") for precision in PRECISIONS]
        with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
            peaks = [pool.submit(peak_gb, *case).result() for case in both]
        works = [stepping(random_run(*case)[0], steps) for case in both]
        ours, plain = (time / steps for time in medians(*works, repeats=rounds))
        yield Result(f"A step of {name}", shown(ours), shown(plain), f"{ours / plain:.2f} times")
        sizes = (f"{peak:.2f} GB" for peak in peaks)
        yield Result("Its peak memory", *sizes, f"{peaks[0] / peaks[1]:.2f} times")

"""What `torch.compile` of the trunk does to a ViT-B/16 step: its time, and its bytes."""

from collections.abc import Iterator

import torch

from feed import random_run, stepping
from mome.engine.cluster.environment import resolve_precision
from mome.models.weights import digest_module
from mome.train.run import TrainingRun
from timing import Result, faster, medians

_REPEATS = 4


def new_run(precision: str, *, compiled: bool) -> TrainingRun:
    run, _ = random_run("market", f"precision={precision}", "train.batch_identities=2")
    if compiled:
        torch.compiler.reset()
        run.network.trunk.compile()
    return run


def measure() -> Iterator[Result]:
    torch.compiler.config.force_disable_caches = True  # or the second run would reuse the kernels
    for precision in sorted({resolve_precision("auto", "cpu"), "fp32"}):
        runs = [new_run(precision, compiled=compiled) for compiled in (True, False)]
        times = medians(*map(stepping, runs), repeats=_REPEATS)
        yield faster(f"A compiled ViT-B/16 step of 8 images, CPU, {precision}", *times)
        runs.append(new_run(precision, compiled=True))
        stepping(runs[-1], 1 + _REPEATS)()
        first, eager, again = (digest_module(run.network) for run in runs)
        for name, other in (("compiled again", again), ("not compiled", eager)):
            same = "the same" if other == first else "other"
            yield Result(f"Its weights, against a run {name}", "", "", f"{same} bytes")

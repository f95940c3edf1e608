"""This module trains one run of a certificate again, in this process or in a new one."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from mome.base.errors import InputError
from mome.base.progress import log, log_to_terminal, warn
from mome.certify.certificate import TrainedRun
from mome.datasets.pack import Pack
from mome.engine.custom import trust, trusted
from mome.models.weights import digest_module
from mome.numerics.streams import Streams
from mome.train.divergence import Diverged
from mome.train.run import Setup, TrainingRun


class RerunResult(NamedTuple):
    steps: int  # the training steps that were taken
    difference: str | None = None  # where the run differs from its certificate
    is_rounding: bool = True  # whether rounding on another machine could explain that


class _MilestoneDiffers(Exception):
    """This stops training at the first milestone that differs."""


@dataclass(frozen=True)
class Rerun:
    name: str
    record: TrainedRun
    setup: Setup
    pack: Path
    teachers: Sequence[Path]
    output: Path  # written if every digest is the certified one

    def __call__(self) -> RerunResult:
        runtime, result = self.setup.runtime, self._train(self.setup)
        if not (result.difference and runtime.portable and runtime.device != "cpu"):
            return result
        warn(f"On this GPU, {result.difference}. The CPU will decide.", "gpu-differs")
        again = self._train(replace(self.setup, runtime=replace(runtime, device="cpu")))
        return again._replace(steps=result.steps + again.steps)

    def _train(self, setup: Setup) -> RerunResult:
        name, record = self.name, self.record
        log.info(f"training {name} again")
        pack, streams = Pack.open(self.pack), Streams(record.seed)
        run = TrainingRun(
            pack, setup, record.recipe, streams, self.teachers, record.distill, record.objective
        )
        run.train_step.remedy = None  # A replay skips whatever updates the certified run did.
        expected = {milestone.step: milestone.digest for milestone in record.milestones}

        def compare(step: int, digest: str) -> None:
            if expected.get(step) != digest:
                raise _MilestoneDiffers

        try:
            run.train(observer=compare)
        except _MilestoneDiffers:
            step, _ = run.milestones[-1]
            return RerunResult(step, f"{name} differs at step {step} of {run.steps}")
        if digest_module(run.network) != record.digest:
            return RerunResult(run.steps, f"{name} differs after its last step, {run.steps}")
        if run.milestones != [
            (milestone.step, milestone.digest) for milestone in record.milestones
        ]:
            extra = f"the certificate lists milestones that {name} does not have"
            return RerunResult(run.steps, extra, is_rounding=False)
        try:
            run.save(self.output)
        except Diverged:
            return RerunResult(run.steps, f"{name} is not finite", is_rounding=False)
        return RerunResult(run.steps)


def run_all(reruns: Sequence[Rerun], jobs: int) -> list[RerunResult]:
    """Train up to `jobs` runs at a time, in order, and start no more once one has differed."""
    results: list[RerunResult] = []
    if min(jobs, len(reruns)) < 2:
        for rerun in reruns:
            results.append(rerun())
            if results[-1].difference:
                break
        return results
    backbone = trusted(reruns[0].setup.model.source_digest)
    # Threads would share torch's random generator, and a forked process cannot use CUDA.
    pool = ProcessPoolExecutor(
        jobs, get_context("spawn"), _set_up_worker, (backbone, bool(log.handlers))
    )
    try:
        futures = [pool.submit(rerun) for rerun in reruns]
        if any(future.result().difference for future in futures):
            pool.shutdown(cancel_futures=True)
        return [future.result() for future in futures if not future.cancelled()]
    except BrokenProcessPool:
        raise InputError(
            "a teacher's process died, perhaps because memory ran out. Lower -j. From Python, call "
            'verify under `if __name__ == "__main__":`.',
            "worker-died",
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _set_up_worker(backbone: Path | None, logged: bool) -> None:
    if logged:
        log_to_terminal()
    if backbone:
        trust(backbone)

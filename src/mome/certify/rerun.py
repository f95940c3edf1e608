"""Training one run of a certificate again, here or in a process of its own."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from mome.base.errors import InputError
from mome.base.progress import log, log_to_terminal
from mome.certify.certificate import Trained
from mome.datasets.pack import Pack
from mome.engine.custom import trust, trusted
from mome.models.weights import digest_module
from mome.numerics.streams import Streams
from mome.train.run import Setup, TrainingRun


class Result(NamedTuple):
    steps: int  # that it took
    difference: str | None = None
    is_rounding: bool = True  # whether another machine could explain that


class _Strayed(Exception):
    pass


@dataclass(frozen=True)
class Rerun:
    name: str
    record: Trained
    setup: Setup
    pack: Path
    teachers: Sequence[Path]
    output: Path  # written if every digest is the certified one

    def __call__(self) -> Result:
        runtime, result = self.setup.runtime, self._train(self.setup)
        if not (result.difference and runtime.portable and runtime.device != "cpu"):
            return result
        log.warning(f"On this GPU, {result.difference}. The CPU will decide.")  # accusing no one
        again = self._train(replace(self.setup, runtime=replace(runtime, device="cpu")))
        return again._replace(steps=result.steps + again.steps)

    def _train(self, setup: Setup) -> Result:
        name, record = self.name, self.record
        log.info(f"training {name} again")
        streams = Streams(record.seed)
        run = TrainingRun(
            Pack.open(self.pack), setup, record.recipe, streams, self.teachers, record.distill
        )
        expected = {milestone.step: milestone.digest for milestone in record.milestones}

        def compare(step: int, digest: str) -> None:
            if expected.get(step) != digest:
                raise _Strayed

        try:
            run.train(observer=compare)
        except _Strayed:
            step, _ = run.milestones[-1]
            return Result(step, f"{name} differs at step {step} of {run.steps}")
        if digest_module(run.network) != record.digest:
            return Result(run.steps, f"{name} differs after its last step, {run.steps}")
        if run.milestones != [(one.step, one.digest) for one in record.milestones]:
            extra = f"the certificate lists milestones that {name} does not have"
            return Result(run.steps, extra, is_rounding=False)
        run.save(self.output)
        return Result(run.steps)


def results_of(reruns: Sequence[Rerun], jobs: int) -> list[Result]:
    """Up to `jobs` at a time, in order. None is begun once one has differed."""
    results: list[Result] = []
    if min(jobs, len(reruns)) < 2:
        for rerun in reruns:
            results.append(rerun())
            if results[-1].difference:
                break
        return results
    backbone = trusted(reruns[0].setup.model.source_digest)
    # Processes, since a run seeds torch's one generator; new ones, since CUDA cannot be forked.
    pool = ProcessPoolExecutor(jobs, get_context("spawn"), _begin, (backbone, bool(log.handlers)))
    try:
        futures = [pool.submit(rerun) for rerun in reruns]
        if any(future.result().difference for future in futures):
            pool.shutdown(cancel_futures=True)
        return [future.result() for future in futures if not future.cancelled()]
    except BrokenProcessPool:
        raise InputError(
            "a teacher's process died, perhaps for want of memory. Lower -j. From Python, call "
            'verify under `if __name__ == "__main__":`.'
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _begin(backbone: Path | None, logged: bool) -> None:
    if logged:
        log_to_terminal()
    if backbone:
        trust(backbone)

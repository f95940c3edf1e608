"""Retrain's and Core's mAP in portable arithmetic and in fp32, over three seeds.

    python benchmarks/accuracy.py STUDY [-j JOBS]

It takes the study's data, first split, device and recipes. Each arithmetic trains its own teachers.
"""

import argparse
import statistics
import tempfile
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from mome.config.schema import Settings
from mome.datasets.manifest import Image, having
from mome.datasets.pack import Pack, pack_files
from mome.measure.retrieval import measure
from mome.models.pretrained import write_pretrained
from mome.numerics.arithmetic import arithmetic
from mome.numerics.runtime import Runtime
from mome.train.run import Setup, core_run, plain_run

SEEDS = (1, 2, 3)
PRECISIONS = ("fp32", "portable")


def trained(row: str, seed: int, own: Settings, roles: list[Image], setup: Setup) -> float | None:
    folder = setup.pretrained.with_name(setup.runtime.precision)
    pack = Pack.open(folder / "images.pack")
    retain = pack.subset(having(roles, "retain"))
    if row == "teacher":
        plain_run(retain, setup, own.teachers.recipe, seed).train().save(folder / str(seed))
        return None
    if row == "Core":
        run = core_run(retain, setup, own.core, [folder / str(s) for s in own.teachers.seeds], seed)
    else:
        run = plain_run(retain, setup, own.references.recipe, seed)
    test = having(roles, "query", "gallery")
    return measure(run.train().network, pack, test, setup.runtime)["retrieval"]["map"]


def compare(
    own: Settings, root: Path, roles: list[Image], start: Path | None, device: str, jobs: int
) -> None:
    size, roles = (own.data.height, own.data.width), having(roles, "retain", "query", "gallery")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(jobs, get_context("spawn")) as pool,
    ):
        write_pretrained(weights := Path(scratch) / "start.safetensors", own.model, size, start)
        for precision in PRECISIONS:
            with arithmetic(precision):
                pack_files(Path(scratch) / precision / "images.pack", root, roles, size)

        def started(row: str, seeds: tuple[int, ...], precision: str) -> list[Future]:
            setup = Setup(own.model, own.train, Runtime(device, precision), weights)
            return [pool.submit(trained, row, seed, own, roles, setup) for seed in seeds]

        teachers = {one: started("teacher", own.teachers.seeds, one) for one in PRECISIONS}
        rows = {("Retrain", one): started("Retrain", SEEDS, one) for one in PRECISIONS}
        for precision, futures in teachers.items():
            for future in futures:
                future.result()
            rows["Core", precision] = started("Core", SEEDS, precision)
        for (row, precision), futures in rows.items():
            found = [future.result() for future in futures]
            spread = f"{statistics.fmean(found):.1f} ± {statistics.stdev(found):.1f}"
            each = ", ".join(f"{one:.6f}" for one in found)
            print(f"| {row} | {precision} | {spread} | {each} |", flush=True)


def main() -> None:
    from mome.study.check import roles_of
    from mome.study.study import Study

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("-j", "--jobs", type=int, default=1)
    given = parser.parse_args()
    study = Study(given.study)
    own, roles = study.settings, roles_of(study, study.settings.split.seeds[0])
    compare(own, study.image_root, roles, study.local_pretrained, study.device, given.jobs)


if __name__ == "__main__":
    main()

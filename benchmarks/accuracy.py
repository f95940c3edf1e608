"""Retrain's and Core's mAP in portable arithmetic and in fp32, over three seeds.

    python benchmarks/accuracy.py STUDY [-j JOBS]

It takes the study's data, first split, device and recipes. An arithmetic's Retrains are also its
teachers, as many as the study has: the CPU presets train both by one recipe.
"""

import argparse
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from mome.config.schema import Settings
from mome.datasets.manifest import ImageRecord, with_role
from mome.datasets.pack import Pack, pack_files
from mome.measure.retrieval import measure_retrieval
from mome.models.pretrained import write_pretrained
from mome.numerics.arithmetic import arithmetic
from mome.numerics.runtime import Runtime
from mome.train.run import Setup, core_run, plain_run

SEEDS = {"Retrain": (1, 2, 3), "Core": (4, 5, 6)}
PRECISIONS = ("fp32", "portable")


def trained(row: str, seed: int, own: Settings, roles: list[ImageRecord], setup: Setup) -> float:
    folder = setup.pretrained.with_name(setup.runtime.precision)
    pack = Pack.open(folder / "images.pack")
    retain = pack.subset(with_role(roles, "retain"))
    if row == "Core":
        teachers = [folder / str(one) for one in SEEDS["Retrain"][: len(own.teachers.seeds)]]
        run = core_run(retain, setup, own.core, teachers, seed)
    else:
        run = plain_run(retain, setup, own.references.recipe, seed)
    run.train().save(folder / str(seed))
    test = with_role(roles, "query", "gallery")
    return measure_retrieval(run.network, pack, test, setup.runtime)["retrieval"]["map"]


def compare(
    own: Settings, root: Path, roles: list[ImageRecord], start: Path | None, device: str, jobs: int
) -> None:
    size, roles = (own.data.height, own.data.width), with_role(roles, "retain", "query", "gallery")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(jobs, get_context("spawn")) as pool,
    ):
        write_pretrained(weights := Path(scratch) / "start.safetensors", own.model, size, start)
        for precision in PRECISIONS:
            with arithmetic(precision):
                pack_files(Path(scratch) / precision / "images.pack", root, roles, size)
        setups = [Setup(own.model, own.train, Runtime(device, one), weights) for one in PRECISIONS]
        for row, seeds in SEEDS.items():
            started = [
                [pool.submit(trained, row, s, own, roles, on) for s in seeds] for on in setups
            ]
            for precision, futures in zip(PRECISIONS, started, strict=True):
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

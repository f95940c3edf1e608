"""A Core and its four shadows, against the paper's five co-trainings with online targets.

The five runs on a side differ only in seed, so one of each is timed and counted five times.
The baseline is our own co-training, which is no slower than a plain one would be.
"""

from collections.abc import Iterator
from pathlib import Path

from feed import stepping
from mome.datasets.manifest import read_list, with_role
from mome.datasets.pack import Pack
from mome.engine.cluster.environment import resolve_precision
from mome.measure.retrieval import measure_retrieval
from mome.models.weights import load_network
from mome.numerics.runtime import Runtime
from mome.study.study import Study
from mome.train.cotrain import Cotraining
from mome.train.run import Setup, TrainingRun, core_run
from timing import Result, faster, medians, seconds

_STEPS = 10  # in each timed round


def measure(root: Path) -> Iterator[Result]:
    study = Study(root)
    settings, results, seed = study.settings, study.root / "results", study.settings.split.seeds[0]
    retain, full = (Pack.open(results / f"split/{seed}/{name}.pack") for name in ("retain", "full"))
    teachers = [results / f"teachers/{seed}/{own}.safetensors" for own in settings.teachers.seeds]
    runtime = Runtime("cpu", resolve_precision(settings.precision, "cpu"), 1)
    setup = Setup(
        settings.model, settings.train, runtime, results / "pretrained/weights.safetensors"
    )
    distill = settings.core.distill.model_copy(update={"targets": "online"})
    online = settings.core.model_copy(update={"distill": distill})

    made: list[TrainingRun] = []
    caching = seconds(lambda: made.append(core_run(retain, setup, settings.core, teachers, seed)))
    theirs = Cotraining(retain, full, setup, online, settings.cotrain, teachers, seed)
    step_1, step_2 = stepping(theirs.core_run, _STEPS), stepping(theirs, _STEPS)
    ours, *both = medians(stepping(made[0], _STEPS), step_1, step_2, repeats=5)
    rounds = made[0].steps / _STEPS
    work = f"A Core and four shadows, of {made[0].steps:,} steps each"
    yield faster(work, 5 * (caching + rounds * ours), 5 * rounds * sum(both))

    # Step 2 never reaches Core, so Step 1 alone gives the co-training's.
    cores = [
        load_network(results / f"core/{seed}/core.safetensors"),
        core_run(retain, setup, online, teachers, seed).train().network,
    ]
    pack = Pack.open(results / "prepare/images.pack")
    test = with_role(read_list(results / f"split/{seed}/roles.csv"), "query", "gallery")
    cached, paper = (
        measure_retrieval(core, pack, test, runtime)["retrieval"]["map"] for core in cores
    )
    gap = cached - paper
    yield Result("Core's mAP", f"{cached:.1f}", f"{paper:.1f}", f"{gap:+.1f}")

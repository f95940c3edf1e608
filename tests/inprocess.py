"""Building a study in this process, job by job, which spares each job the start of torch."""

import runpy
from graphlib import TopologicalSorter
from pathlib import Path

from mome.engine import source
from mome.engine.graph import DIGESTS
from mome.study import scaffold
from mome.study.check import check
from mome.study.runner import execute
from mome.study.study import Study


def build(root, skip=()):
    """Every job but those of the stages in `skip`. Returns the names of those that did any work."""
    source.code_of.cache_clear()  # a process takes its code to be fixed, and a test may edit it
    source._read.cache_clear()
    study = Study(root)
    check(study)
    jobs = {job.name: job for job in study.graph.jobs() if job.stage != DIGESTS}
    makers = {output.path: name for name, job in jobs.items() for output in job.outputs}
    needs = {name: [makers[file] for file in study.graph.inputs(job)] for name, job in jobs.items()}
    worked = []
    for job in map(jobs.get, TopologicalSorter(needs).static_order()):
        if job.stage in skip:
            stand_in = study.root / job.outputs[0].path
            stand_in.parent.mkdir(exist_ok=True)
            stand_in.mkdir(exist_ok=True) if job.outputs[0].is_folder else stand_in.touch()
        elif not study.is_current(job):
            worked += [job.name] if study.entry(job).digests() is None else []
            execute(study, job, runpy.run_path(study.root / job.script)["main"])
    return worked


def shortened():
    """Settings that cut any preset down to a few steps of the fewest models."""
    runs = ("teachers", "references", "original", "core", "consolidate")
    return [
        "device=cpu",
        "precision=fp32",
        "model.pretrained=null",
        "split.seeds=[42]",
        "teachers.seeds=[1001]",
        "references.seeds=[2001, 2002]",
        "shadows.seeds=[3001, 3002]",
        "violations.percents=[]",
        "baselines={}",
        "experiments={}",
        "attacks.draws=20",
        "audit={permutations: 199, redraws: 1, draws: 99}",
        *(f"{run}.recipe.{length}" for run in runs for length in ("steps=2", "epochs=null")),
    ]


def make(root, preset, *settings):
    scaffold.init(Path(root), preset, settings)
    return Path(root)

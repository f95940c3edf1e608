"""Building a study in this process, job by job, which spares each job the start of torch."""

import os
import runpy
import sys
from contextlib import contextmanager
from graphlib import TopologicalSorter
from pathlib import Path

from mome.engine.graph import DIGESTS
from mome.study import scaffold
from mome.study.check import check
from mome.study.runner import execute
from mome.study.study import CODE_SOURCES, Study

_opened = []
sys.addaudithook(lambda event, args: _opened and event == "open" and _opened[-1](args[0]))


@contextmanager
def declared_files_only(study, job):
    """Fail a job whose `main` opens a file of the study that its key does not cover."""
    files = set()

    def note(file):
        frame = sys._getframe()
        while frame and not (frame.f_code.co_name == "main" and "job" in frame.f_locals):
            frame = frame.f_back
        if frame and not isinstance(file, int):
            files.add(Path(os.path.abspath(os.fsdecode(file))))  # noqa: PTH100

    _opened.append(note)
    try:
        yield
    finally:
        _opened.remove(note)
    sources = [study.source(n) for n in job.meta.get("sources", []) if n not in CODE_SOURCES]
    listed = [study.source("images")] if "images" in job.meta.get("sources", []) else []
    allowed = {
        *(study.root / file for file in study.graph.inputs(job)),
        *study.code_of(job).files,
        *(source for source in sources if isinstance(source, Path)),
        study.entry(job).folder.with_suffix(".draft"),
        study.private / "checkpoints",
        study.root / "logs",
        *(Path(os.path.normpath(root / image.path)) for root, images in listed for image in images),
    }
    inside = (
        file for file in files if study.root in file.parents and "__pycache__" not in file.parts
    )
    undeclared = [file for file in inside if allowed.isdisjoint([file, *file.parents])]
    assert not undeclared, f"{job.name} opened {undeclared}, which it does not declare"


def build(root, skip=()):
    """Every job but those of the stages in `skip`. Returns the names of those that did any work."""
    study = Study(root)
    check(study)
    jobs = {job.name: job for job in study.graph.jobs() if job.stage != DIGESTS}
    needs = {
        name: [maker.name for maker in map(study.graph.maker_of, study.graph.inputs(job)) if maker]
        for name, job in jobs.items()
    }
    worked = []
    for job in map(jobs.get, TopologicalSorter(needs).static_order()):
        if job.stage in skip:
            stand_in = study.root / job.outputs[0].path
            stand_in.parent.mkdir(parents=True, exist_ok=True)
            stand_in.mkdir(exist_ok=True) if job.outputs[0].is_folder else stand_in.touch()
        elif not study.is_current(job):
            worked += [job.name] if study.entry(job).digests() is None else []
            with declared_files_only(study, job):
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
        "relearning.steps=1",
        "attacks.draws=20",
        "audit={permutations: 199, redraws: 1, draws: 99}",
        *(f"{run}.recipe.{length}" for run in runs for length in ("steps=2", "epochs=null")),
    ]


def make(root, preset, *settings):
    scaffold.init(Path(root), preset, settings)
    return Path(root)

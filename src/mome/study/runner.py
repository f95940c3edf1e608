"""Running one job. Every stage script ends by handing its `main` to `run`."""

from __future__ import annotations

import argparse
import atexit
import gc
import logging
import os
import shlex
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mome.base.errors import CheckFailed, InputError, exit_on_bad_input, some
from mome.base.progress import log, log_to_terminal
from mome.cluster.gpus import claim_gpu
from mome.cluster.launch import ON_CLUSTER, is_heavy, launch
from mome.cluster.machines import note
from mome.config.params import restricted
from mome.config.schema import Settings
from mome.engine.checkpoints import Checkpoints, keeping
from mome.engine.graph import JobSpec
from mome.engine.running import building
from mome.engine.store import Entry
from mome.study.forgetting import record_release, require_unpurged
from mome.study.study import Study
from mome.study.watch import Watch

if TYPE_CHECKING:
    from mome.numerics.runtime import Runtime

SHOW_LATER = "MOME_SHOW_LATER"
"""Set by an engine that prints a job's result itself, once the whole run has ended."""

_RESTORED = "already built; restored from the store"


@dataclass(frozen=True)
class Job:
    """A stage's view of its job: only what `dvc.yaml` declares for it, in the order declared."""

    spec: JobSpec
    study: Study
    settings: Settings
    inputs: list[Path]
    outputs: list[Path]

    @property
    def seed(self) -> int:
        return int(self.spec.meta["seed"])

    @property
    def runtime(self) -> Runtime:
        from mome.numerics.runtime import Runtime

        return Runtime(self.study.device, self.study.precision, self.settings.threads)

    def within(self, folder: Path) -> list[Path]:
        """The outputs of other jobs in an input folder."""
        root = self.study.root
        return [root / file for file in self.study.graph.files(folder.relative_to(root).as_posix())]

    def teachers(self, folder: Path) -> list[Path]:
        """Those in an input folder that this job's `teachers.seeds` lists."""
        return [p for p in self.within(folder) if int(p.stem) in self.settings.teachers.seeds]


def run(main: Callable[[Job], None]) -> None:
    """Find the job that the command line names; restore it from the store, or else call `main`.

    Stages import the library inside `main`, so a job with nothing to do never loads torch.
    """
    # Collecting garbage while torch loads, and again at exit, is a fifth of a small job's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    script = Path(sys.argv[0]).absolute()
    with exit_on_bad_input():
        study = Study(script.parent.parent)
        whole, specs = _chosen_jobs(study, f"{script.parent.name}/{script.name}")
        # BLAS reads these once, as it loads, and its results can depend on them.
        for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ[variable] = str(whole.meta.get("threads", 1))
        for output in whole.outputs if specs != [whole] else ():
            (study.root / output.path).mkdir(parents=True, exist_ok=True)
        for spec in specs:
            execute(study, spec, main)
        if "show" in whole.meta and SHOW_LATER not in os.environ:
            show(study, whole)


def execute(study: Study, spec: JobSpec, main: Callable[[Job], None]) -> None:
    log_to_terminal(f"[{spec.name}] ")
    journal = _log_to_file(study.root / spec.log)
    try:
        with building(study.home):
            _execute(study, spec, main)
    except Exception as error:
        trace = None if isinstance(error, InputError | CheckFailed) else sys.exc_info()
        journal.handle(logging.makeLogRecord({"msg": f"failed: {error}", "exc_info": trace}))
        raise
    finally:
        log.removeHandler(journal)
        with suppress(OSError):
            journal.close()


def show(study: Study, spec: JobSpec) -> None:
    print("\n" + (study.root / spec.meta["show"]).read_text(encoding="utf-8"), flush=True)


def _execute(study: Study, spec: JobSpec, main: Callable[[Job], None]) -> None:
    require_unpurged(study, spec)
    files = study.graph.inputs(spec)
    if missing := [file for file in files if not (study.root / file).exists()]:
        raise InputError(
            f"{spec.name} needs {some(missing)}. "
            f"Build that first, as with `snakemake -j4 {shlex.quote(missing[0])}`."
        )
    submitted, watch = study.remote and is_heavy(spec), Watch(study, spec)
    entries = study.entries(spec) if submitted or ON_CLUSTER in os.environ else []
    if stored := next((entry for entry in entries if entry.is_intact()), None):
        log.info(_RESTORED)
        watch.publish(stored)
    elif submitted:
        launch(study.settings, spec, study.root)
    else:
        watch.publish(_built_here(study, spec, main, watch))
    if spec.meta.get("ledger"):
        record_release(study)
    study.remember_digests()


def _built_here(study: Study, spec: JobSpec, main: Callable[[Job], None], watch: Watch) -> Entry:
    entry, started = study.entry(spec), time.monotonic()
    record = {"job": spec.name, "ingredients": study.key_parts(spec)}
    folder = study.private / "checkpoints" / entry.folder.relative_to(study.private / "store")
    kept = Checkpoints(folder, record, study.settings.cluster.checkpoint_seconds)
    if "device" in spec.params:
        note(study.home, study.settings, study.machine)
    with entry.lock():
        if entry.is_intact():
            kept.discard()
            log.info(_RESTORED)
            return entry
        if "device" in spec.params and study.device == "cuda":
            claim_gpu(study.private / "gpus")
        log.info("started")
        kept.explain_others()
        files = [study.root / file for file in study.graph.inputs(spec)]
        # The isolation trials are a few steps each, of objectives that they tamper with.
        resuming = keeping(None if spec.stage == "isolation" else kept)
        with entry.building(record, files) as outputs, resuming:
            inputs = [study.root / dep for dep in spec.deps]
            unused = [key for key, in_use in study.undeclared.items() if not in_use]
            settings = restricted(study.settings_for(spec), [*spec.params, *unused])
            main(Job(spec, study, settings, inputs, outputs))
            watch.require_same_inputs()
        kept.discard_others()
        log.info(f"built in {time.monotonic() - started:.1f} s")
        kept.discard()
    return entry


def _chosen_jobs(study: Study, script: str) -> tuple[JobSpec, list[JobSpec]]:
    """The job that the command line names, and its parts, if DVC sees several as one."""
    groups = [(whole, parts) for whole, parts in study.graph.groups if whole.script == script]
    jobs = [job for job in study.graph.jobs() if job.script == script]
    known = [*jobs, *(whole for whole, _ in groups)]
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    for option in dict.fromkeys(option for job in known for option in job.options):
        values = dict.fromkeys(job.options[option] for job in known if option in job.options)
        parser.add_argument(f"--{option}", help=f"one of {', '.join(values)}")
    given = {key: value for key, value in vars(parser.parse_args()).items() if value is not None}
    for whole, parts in groups:
        if whole.options == given:
            return whole, list(parts)
    exact = [job for job in jobs if job.options == given]
    matching = exact or [job for job in jobs if given.items() <= job.options.items()]
    if len(ordinary := [job for job in matching if "each" not in job.meta]) == 1:
        matching = ordinary
    if len(matching) != 1:
        commands = "".join(f"\n  {job.command}" for job in (matching or known)[:20])
        problem = "several jobs match" if matching else "no job of this study matches"
        raise InputError(f"{problem} those options. Run one of:{commands}")
    return matching[0], matching


def _log_to_file(path: Path) -> logging.Handler:
    """Appended to, so that restoring a job does not erase the log of the run that built it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    handler.handleError = lambda record: None  # type: ignore[method-assign]  # as on a full disk
    log.addHandler(handler)
    return handler

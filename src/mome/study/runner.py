"""The runner takes one job from its command line to its outputs, by way of the store."""

import argparse
import atexit
import gc
import itertools
import os
import runpy
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from mome.base.errors import CheckFailed, InputError, exit_on_bad_input, format_list, is_transient
from mome.base.progress import log, warn
from mome.config.params import restricted_settings
from mome.engine.checkpoints import Checkpoints, using_checkpoints
from mome.engine.cluster.gpus import claim_gpu
from mome.engine.cluster.launch import ON_CLUSTER, launch
from mome.engine.cluster.machines import record_machine
from mome.engine.dvc import write_placeholders
from mome.engine.guard import ImportGuard
from mome.engine.logs import logging_to
from mome.engine.monitor import monitoring
from mome.engine.running import build_lock
from mome.engine.snakemake import is_forced
from mome.engine.spec import Files, JobSpec
from mome.engine.store import StoreEntry
from mome.numerics.threads import configure_threads
from mome.study.input_guard import InputGuard
from mome.study.job import Job
from mome.study.parallel_repro import build_ahead
from mome.study.sharing import sharing
from mome.study.study import Study
from mome.study.tables import ONLY_TABLES

SHOW_LATER = "MOME_SHOW_LATER"
"""An engine sets this variable if it will print a job's result itself, when the build ends."""

Main = Callable[[Job], None]


def run(main: Main | None, loaded: Sequence[str | None] = ()) -> None:
    """Run the job that the command line names. `loaded` are the files that its script loaded."""
    # Collecting garbage while torch loads, and again at exit, is a fifth of a small job's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    script = Path(sys.argv[0]).absolute()
    root = next((up for up in script.parents if (up / "dvc.yaml").is_file()), script.parents[1])
    with exit_on_bad_input():
        study = Study(root)
        whole, specs = _chosen_jobs(study, script.relative_to(root).as_posix())
        ImportGuard({script, *study.code_of(whole).files}, study.root).refuse(loaded)
        configure_threads(whole.meta.get("threads", 1))
        build_ahead(study, whole)
        if not os.environ.get(ONLY_TABLES):  # Otherwise the outputs are unwanted, not left out.
            write_placeholders(study, (output.path for output in whole.outputs))
        for spec in specs:
            same_script = spec.script == whole.script
            execute(
                study,
                spec,
                main if same_script else runpy.run_path(str(root / spec.script))["main"],
            )
        if "show" in whole.meta and SHOW_LATER not in os.environ:
            show(study, whole)
            study.policy.record(compare=True)


def execute(study: Study, spec: JobSpec, main: Main | None) -> None:
    """Run a job's `main`, or else its shell command, and try again after a transient I/O error."""
    with logging_to(study.root, spec), build_lock(study.home, spec.name):
        for attempt in itertools.count():
            try:
                log.info(_execute(study, spec, main))
                return
            except OSError as error:
                if attempt == study.settings.cluster.retries or not is_transient(error):
                    raise
                warn(f"{error}; trying again", "transient-error")
                time.sleep(2**attempt)


def show(study: Study, spec: JobSpec) -> None:
    print("\n" + (study.root / spec.meta["show"]).read_text(encoding="utf-8"), flush=True)


def _execute(study: Study, spec: JobSpec, main: Main | None) -> str:
    """Restore, submit or build the job, and return a line that says which it was."""
    study.policy.check_job(spec)
    if missing := [file for file in study.graph.inputs(spec) if not (study.root / file).exists()]:
        raise InputError(
            f"{spec.name} needs {format_list(missing)}. "
            f"Build that first, as with `snakemake -j4 {shlex.quote(missing[0])}`.",
            "input-missing",
        )
    submitted, guard = study.remote and spec.is_heavy, InputGuard(study, spec)
    fresh = is_forced(spec) or spec.always_changed or any(out.persists for out in spec.outputs)
    elsewhere = not fresh and (submitted or ON_CLUSTER in os.environ)
    ending = "already built; restored from the store"
    if stored := next((e for e in study.entries(spec) if elsewhere and e.is_intact()), None):
        guard.publish(stored)
    elif submitted and main:
        launch(study.settings, spec, study.root)
        if not study.is_current(spec) and not fresh:
            raise CheckFailed(
                f"the launcher left {spec.name}'s outputs as they were. See its log.",
                "launcher-built-nothing",
            )
        ending = "built on the cluster"
    else:
        entry = study.entry(spec)
        if "device" in spec.params:
            record_machine(study.home, study.settings, study.machine)
        with entry.lock(), nullcontext() if fresh else sharing(study, spec, entry):
            if fresh or not entry.is_intact():
                ending = _build(study, spec, main, entry, guard)
            _checkpoints(study, spec, entry).discard()
        guard.publish(entry)
    if spec.meta.get("ledger"):
        study.policy.record()
    study.remember_digests()
    return ending


def _checkpoints(study: Study, spec: JobSpec, entry: StoreEntry) -> Checkpoints:
    folder = study.private / "checkpoints" / entry.folder.relative_to(study.private / "store")
    return Checkpoints(folder, study.record_of(spec), study.settings.cluster.checkpoint_seconds)


def _build(
    study: Study, spec: JobSpec, main: Main | None, entry: StoreEntry, guard: InputGuard
) -> str:
    started, before = time.monotonic(), entry.digests()
    checkpoints = _checkpoints(study, spec, entry)
    if "device" in spec.params and study.device == "cuda":
        claim_gpu(study.private / "gpus")
    log.info("started")
    checkpoints.explain_others()
    files = [study.root / file for file in study.graph.inputs(spec)]
    with entry.building(study.record_of(spec), files, study.data_behind) as drafts:
        if main is None:
            _run_command(study, spec)
            entry.fill(study.root, drafts)
        else:
            job = _job(study, spec, drafts)
            imports = ImportGuard(study.code_of(spec).files, study.root)
            resuming = using_checkpoints(checkpoints if spec.resumes else None)
            # The isolation trials, which do not resume, are too short to be worth watching.
            watched = monitoring(study.root, spec.name) if spec.resumes else nullcontext()
            with resuming, watched, _as_command(job.spec), imports.watching(main), job.computing():
                main(job)
        guard.require_same_inputs()
    checkpoints.discard_others()
    ending = f"built in {time.monotonic() - started:.1f} s"
    if before is None or not is_forced(spec):
        return ending
    if before == entry.digests():
        return f"{ending}, to the same bytes as before"
    warn("computed again under the same key, and the bytes are different", "different-bytes")
    return f"{ending}, to different bytes than before"


def _job(study: Study, spec: JobSpec, drafts: list[Path]) -> Job:
    return Job(
        study.as_seen(spec),
        restricted_settings(study.settings_for(spec), spec.params),
        Files((study.root / dep for dep in spec.deps), spec.deps),
        Files(drafts, (output.path for output in spec.outputs)),
        study.params_of(spec),
        {name: study.source(name) for name in spec.sources},
        {study.root / dep: [study.root / f for f in study.graph.files(dep)] for dep in spec.deps},
    )


@contextmanager
def _as_command(spec: JobSpec) -> Iterator[None]:
    """Show `main` the command line that is in its key, whatever the user typed."""
    typed, sys.argv = sys.argv, [spec.script, *spec.arguments]
    try:
        yield
    finally:
        sys.argv = typed


def _run_command(study: Study, spec: JobSpec) -> None:
    for output in spec.outputs:
        (study.root / output.path).parent.mkdir(parents=True, exist_ok=True)
    shell = os.environ.get("SHELL") or shutil.which("sh")  # as DVC chooses it
    with subprocess.Popen(
        spec.command,
        shell=True,
        executable=shell,
        cwd=study.root,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            log.info(line.rstrip())
    if process.returncode:
        raise CheckFailed(
            f"{spec.name} ended with status {process.returncode}; see {spec.log}", "command-failed"
        )


def _chosen_jobs(study: Study, script: str) -> tuple[JobSpec, list[JobSpec]]:
    """Return the job that the command line names, with its parts if DVC runs several as one."""
    groups = [(whole, list(parts)) for whole, parts in study.graph.groups if whole.script == script]
    jobs = [job for job in study.graph.jobs() if job.script == script]
    commands = {whole.command for whole, _ in groups}
    known = [*groups, *((job, [job]) for job in jobs if job.command not in commands)]
    matching = [(job, parts) for job, parts in known if job.arguments == sys.argv[1:]]
    if not matching:  # the user may give only some of its options, in any order
        parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
        for option in dict.fromkeys(option for job, _ in known for option in job.options):
            values = dict.fromkeys(job.options[option] for job, _ in known if option in job.options)
            parser.add_argument(f"--{option}", help=f"one of {', '.join(values)}")
        given = {key: value for key, value in vars(parser.parse_args()).items() if value}
        matching = [(job, parts) for job, parts in known if job.options == given] or [
            (job, [job])
            for job in jobs
            if all(f"/{job.options.get(key)}".endswith(f"/{value}") for key, value in given.items())
        ]
    ordinary = [(job, parts) for job, parts in matching if job.stage == Path(script).stem]
    if len(ordinary) == 1:  # a variant has to be asked for by name
        matching = ordinary
    if len(matching) != 1:
        choices = "".join(f"\n  {job.command}" for job, _ in (matching or known)[:20])
        problem = "several jobs match" if matching else "no job of this study matches"
        raise InputError(f"{problem} those options. Run one of:{choices}", "no-such-job")
    return matching[0]


if __name__ == "__main__":  # Snakemake runs a stage this way if its command does not call `run`
    with exit_on_bad_input():
        _study = Study(Path.cwd())
        execute(_study, next(job for job in _study.graph.jobs() if job.name == sys.argv[1]), None)

"""Makes `dvc repro` keep several jobs in flight, although DVC runs one stage at a time.

The first stage that has something to compute hands the rest of DVC's plan to Snakemake, which
builds it into the store. DVC then goes through its stages as usual, and each restores its outputs
from the store. So DVC writes the same `dvc.lock` as in a serial run.
"""

import os
import sys
from collections.abc import Sequence

from mome.base.errors import CheckFailed, format_list
from mome.base.files import write_json
from mome.base.formats import parse_json
from mome.base.progress import log, log_to_terminal
from mome.engine.cluster.environment import usable_gpus
from mome.engine.cluster.launch import ON_CLUSTER, run_until_stopped
from mome.engine.dry_run import DryRun
from mome.engine.dvc import STAGE
from mome.engine.repro import PlannedStage, Repro, running_repro
from mome.engine.snakemake import FOR_DVC, FORCED, dvc_stages
from mome.engine.spec import JobSpec
from mome.study.study import Study

LOGIN_SLOTS = "login_slots"
"""This Snakemake resource limits the jobs that compute on a login node."""

_CLUSTER_JOBS, _LOGIN_JOBS = 50, 2  # The Slurm profile has the same limits.


def build_ahead(study: Study, stage: JobSpec) -> None:
    """Under `dvc repro`, build this stage and those after it in parallel, unless that is done."""
    if ON_CLUSTER in os.environ or not (repro := running_repro()):
        return
    # This file says which stages Snakemake was given during this command, and which it finished.
    file = study.root / ".snakemake/repro" / f"{repro.id}.json"
    finished: dict[str, bool] = parse_json(file) if file.exists() else {}
    if stage.name not in finished and (plan := _parallel_plan(study, stage, repro, finished)):
        finished |= _build(study, plan, forced=repro.forces)
        for earlier in file.parent.glob("*.json"):
            earlier.unlink(missing_ok=True)
        write_json(file, finished)
    if stage.name not in finished:
        if repro.forces:
            os.environ[FORCED] = "*"
    elif not finished[stage.name]:
        if repro.options.on_error == "fail":  # DVC will stop here, before the stages that follow.
            _record(study, [name for name, done in finished.items() if done])
        jobs = _unfinished(study, dvc_stages(study.graph)[stage.name])
        raise CheckFailed(
            f"{stage.name} was not built; see {format_list(job.log for job in jobs)}. "
            "The stages that finished are kept.",
            "job-failed",
        )


def jobs_in_flight(study: Study) -> int:
    """Return `cluster.jobs`. With `auto`, that is as many as the cluster or this machine takes."""
    settings = study.settings
    if settings.cluster.jobs != "auto":
        return settings.cluster.jobs
    if study.remote:
        return _CLUSTER_JOBS
    from snakemake.utils import available_cpu_count

    gpus = len(usable_gpus()) if study.device == "cuda" else 0
    return max(available_cpu_count() // settings.threads, gpus, 1)


def _parallel_plan(
    study: Study, stage: JobSpec, repro: Repro, handed_over: dict[str, bool]
) -> list[PlannedStage]:
    """Return the stages to give to Snakemake, or none if DVC may as well run this one itself."""
    stages, dry_run = dvc_stages(study.graph), DryRun(study)

    def count(name: str | None, *states: str) -> int:
        jobs = stages.get(name or "", ())
        return sum(repro.forces or dry_run.status(job).state in states for job in jobs)

    def can_be_restored(name: str | None) -> bool:
        """DVC would run any other stage a second time, so it is left to DVC."""
        return name in stages and all(
            study.is_managed(job)
            and not job.always_changed
            and not any(output.persists for output in job.outputs)
            for job in stages[name]
        )

    if study.settings.cluster.jobs == 1 or repro.decides_stage_by_stage:
        return []
    if not count(stage.name, "stale", "waiting") or jobs_in_flight(study) == 1:
        return []
    planned = repro.plan(study.root)
    done = {name for step in planned if step.name == stage.name for name in step.upstream}
    ahead = [step for step in planned if step.name not in {*done, *handed_over} - {None}]
    left_to_dvc = {step.name for step in ahead if not can_be_restored(step.name)}
    plan = [
        step
        for step in ahead
        if left_to_dvc.isdisjoint([step.name, *(step.upstream - done)])
        and count(step.name, "stale", "waiting", "stored")
    ]
    several = sum(count(step.name, "stale", "waiting") for step in plan) > 1
    return plan if several and stage.name in (step.name for step in plan) else []


def _build(study: Study, plan: Sequence[PlannedStage], *, forced: bool) -> dict[str, bool]:
    """Run Snakemake, and return whether each stage and everything before it finished."""
    limit, names = jobs_in_flight(study), [str(step.name) for step in plan]
    log_to_terminal()
    log.info(f"Building {len(names)} stages, up to {limit} jobs at a time. DVC then records them.")
    # No profile is read, since it might submit jobs by itself. Each job counts as one core.
    command = [sys.executable, "-m", "snakemake", "--workflow-profile=none", "--scheduler=greedy"]
    command += [f"--cores={limit}", "--max-threads=1", "--keep-going", "--nolock"]
    command += ["--rerun-incomplete", "--quiet", "host", "reason", *["--forceall"] * forced]
    if study.remote:
        command += ["--config", "cluster=True", "--resources", f"{LOGIN_SLOTS}={_LOGIN_JOBS}"]
    environment = {k: v for k, v in os.environ.items() if k not in (STAGE, "SNAKEMAKE_PROFILE")}
    if not run_until_stopped(command, study.root, environment | {FOR_DVC: "\n".join(names)}):
        return dict.fromkeys(names, True)
    # Snakemake removes the outputs of a job that failed. The machines that ran jobs may be new.
    study = Study(study.root)
    stages = dvc_stages(study.graph)
    failed = {name for name in names if _unfinished(study, stages[name])}
    return {str(step.name): failed.isdisjoint([step.name, *step.upstream]) for step in plan}


def _unfinished(study: Study, jobs: Sequence[JobSpec]) -> list[JobSpec]:
    return [job for job in jobs if not study.is_current(job)]


def _record(study: Study, stages: Sequence[str]) -> None:
    """Have another DVC process write these finished stages to `dvc.lock`."""
    if stages:
        command = [sys.executable, "-m", "dvc", "repro", "--single-item", "--keep-going", *stages]
        run_until_stopped(command, study.root, dict(os.environ))

"""Gives a Snakefile the rules of a project.

Snakemake judges by timestamps and by its own record, which is wrong once DVC has built something
and gone once `.snakemake` is deleted. So each job has a trigger file among its inputs, which is
rewritten whenever the job's outputs are not those of its present key.
"""

import logging
import os
import re
import shlex
import sys
import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mome.base.errors import InputError
from mome.base.files import write_text
from mome.engine.dry_run import DryRun
from mome.engine.dvc import DvcLock
from mome.engine.graph import DIGESTS, Graph, Stage
from mome.engine.project import Project
from mome.engine.spec import JobSpec
from mome.engine.templates import is_scalar

FORCED = "MOME_FORCE"
"""This variable lists the jobs to compute even if they are stored, one per line, or `*`."""

LAST_LOG = "MOME_LOG"
"""This variable names the rule's log, which holds only the latest run of the job."""

FOR_DVC = "MOME_DVC_STAGES"
"""When Snakemake builds for `dvc repro`, this variable lists DVC's stages, one per line."""


def dvc_stages(graph: Graph) -> dict[str, tuple[JobSpec, ...]]:
    """Return the jobs that each of DVC's stages runs, by DVC's name for the stage."""
    groups = {whole.name: jobs for whole, jobs in graph.groups}
    grouped = {job.name for jobs in groups.values() for job in jobs}
    return {job.name: (job,) for job in graph.jobs() if job.name not in grouped} | groups


class Rules:
    """Makes a rule for each stage, or for each of its jobs if wildcards cannot tell them apart.

    A frozen job that has its outputs has no rule, since Snakemake would find a reason to run it.
    Nor has a job that `dvc repro` did not ask for.
    """

    def __init__(self, project: Project, workflow: Any) -> None:
        self._project, self._workflow = project, workflow
        stages = dvc_stages(project.graph)
        asked = os.environ[FOR_DVC].split("\n") if FOR_DVC in os.environ else stages
        wanted = {job.name for name in asked for job in stages[name]}
        self.stages = [
            rule
            for stage in project.graph.stages
            if stage.template.stage != DIGESTS
            for rule in _rules_of(stage, wanted)
            if not all(job.frozen and project.is_current(job) for job in rule.jobs)
        ]
        self._jobs = [job for stage in self.stages for job in stage.jobs]
        self._rules = {stage.template.stage: stage for stage in self.stages}

    @property
    def targets(self) -> list[str]:
        """The default targets are the outputs that no job reads."""
        graph = self._project.graph
        read = {file for job in self._jobs if not job.frozen for file in graph.inputs(job)}
        return [out.path for job in self._jobs for out in job.outputs if out.path not in read]

    def inputs(self, stage: Stage, wildcards: dict[str, str]) -> list[str]:
        job, graph = stage.job_at(wildcards), self._project.graph
        # Snakemake knows a folder that a job writes, but not the files in it.
        owners = ((file, graph.maker_of(file)) for file in graph.inputs(job))
        files = [
            next(o.path for o in maker.outputs if f"{file}/".startswith(f"{o.path}/"))
            if maker
            else file
            for file, maker in owners
        ]
        return [] if job.frozen else [*files, _trigger(job)]

    def log(self, stage: Stage) -> str:
        blanks = "-".join(f"{{{axis}}}" for axis in stage.template.item)
        return f"logs/last/{stage.template.stage}{'@' * bool(blanks)}{blanks}.log"

    def command(self, stage: Stage, wildcards: dict[str, str]) -> str:
        """Return the job's command. A plain command is wrapped, so that it uses the store."""
        job = stage.job_at(wildcards)
        if self._project.is_managed(job):
            return job.command
        return f"python -m {self._project.RUNNER} {shlex.quote(job.name)}"

    def write_triggers(self) -> None:
        """Make the trigger file of each stale job newer than its outputs."""
        project, lock = self._project, DvcLock(self._project)
        for job in self._jobs:
            try:
                current = project.is_current(job)
                if not current and (current := lock.is_current(job)) and not project.read_only:
                    project.adopt(job)  # This happens after `dvc pull`.
            except InputError:  # Only a command that runs no job gets here with bad input.
                current = False
            trigger = project.root / _trigger(job)
            if not current or not trigger.exists():
                write_text(trigger, "" if current else uuid.uuid4().hex)
            if current:
                os.utime(trigger, (1, 1))  # A dry run with other settings may have rewritten it.
        project.remember_digests()

    def pass_on_force(self) -> None:
        """Tell the jobs which of them Snakemake's command line forces."""
        asked = self._workflow.dag_settings
        targets = asked.targets if asked.forcetargets else ()
        named = {os.path.normpath(name) for name in (*asked.forcerun, *targets)}
        forced = [
            job.name
            for rule, stage in self._rules.items()
            for job in stage.jobs
            if not named.isdisjoint([rule, *(output.path for output in job.outputs)])
        ]
        os.environ[FORCED] = "*" if asked.forceall else "\n".join(forced)

    def drop_default_rate_limit(self) -> None:
        """Remove Snakemake's default limit of 100 new jobs a second, but keep any other limit.

        While a limit is set, each job that ends adds a timer which wakes the scheduler every second
        for the rest of the build. A hundred of those timers take most of a core.
        """
        scheduling = self._workflow.scheduling_settings
        limit = scheduling and scheduling.max_jobs_per_timespan
        if limit and (limit.max_jobs, limit.timespan) == (100, 1):
            scheduling.max_jobs_per_timespan = None

    def filter_output(self, *, planning: bool) -> None:
        """Give a dry run each job's real cause, and a build one line for each job."""
        if not planning and self._workflow.output_settings.verbose:
            return
        for handler in logging.getLogger("snakemake.logging").handlers:
            to_file = isinstance(handler, logging.FileHandler)
            if isinstance(handler, logging.StreamHandler) and not to_file:
                handler.addFilter(
                    self._explain if planning else _ProgressFilter(self._project.root)
                )

    @cached_property
    def _dry_run(self) -> DryRun:
        return DryRun(self._project)

    def _explain(self, record: Any) -> bool:
        if _event(record) == "job_info" and (stage := self._rules.get(record.rule_name)):
            job = stage.job_at(record.wildcards)
            why = "will run: it is forced" if is_forced(job) else self._dry_run.explain(job)
            record.rule_msg = f"{job.command}\n{job.name} {why}"
            record.reason = why
        return True

    def remove_markers(self) -> None:
        """Take Snakemake's marker out of folders, so that they hold only what their jobs wrote."""
        for output in (output for job in self._jobs for output in job.outputs if output.is_folder):
            if (marker := self._project.root / output.path / ".snakemake_timestamp").exists():
                built = marker.stat().st_mtime_ns
                marker.unlink()
                os.utime(marker.parent, ns=(built, built))


class _ProgressFilter:
    """Passes warnings and errors, and replaces the rest with each finished job's last line."""

    def __init__(self, root: Path) -> None:
        self._root, self._logs, self._finished = root, dict[int, list[str]](), list[str]()

    def filter(self, record: Any) -> bool:
        match _event(record):
            case "job_info":
                self._logs[record.jobid] = record.log
            case "job_finished":
                self._finished = self._logs.get(record.job_id, [])
            case "progress":
                for log in filter(Path.is_file, (self._root / name for name in self._finished)):
                    last = ["", *log.read_text(errors="replace").splitlines()][-1]
                    print(f"[{record.done}/{record.total}] {last}", file=sys.stderr, flush=True)
            case "shellcmd":
                return True
        return record.levelno >= logging.WARNING or "Nothing to be done" in str(record.msg)


def is_forced(job: JobSpec) -> bool:
    return not {"*", job.name}.isdisjoint(os.environ.get(FORCED, "").split("\n"))


def _event(record: Any) -> str:
    return str(getattr(getattr(record, "event", None), "value", ""))


def _trigger(job: JobSpec) -> str:
    return f".snakemake/keys/{re.sub(r'[{}]', '_', job.name)}"


def _rules_of(stage: Stage, wanted: set[str]) -> Iterator[Stage]:
    template = stage.template

    def fills_the_template(job: JobSpec) -> bool:
        names = {f"{{{axis}}}": str(value) for axis, value in job.item.items()}
        paths = [
            re.sub(r"\{\w+\}", lambda blank: names.get(blank[0], ""), o.path)
            for o in template.outputs
        ]
        return paths == [output.path for output in job.outputs] and all(
            map(is_scalar, job.item.values())
        )

    told_apart = all(
        f"{{{axis}}}" in out.path for axis in template.item for out in template.outputs
    )
    if (
        template.stage.isidentifier()
        and (not template.item or template.outputs)
        and told_apart
        and all(job.name in wanted and not job.frozen for job in stage.jobs)
        and all(map(fills_the_template, stage.jobs))
    ):
        yield stage
        return
    for job in (job for job in stage.jobs if job.name in wanted):
        yield Stage(
            replace(job, stage=re.sub(r"\W", "_", job.name), item={}), stage.description, (job,)
        )

"""Connects a study to DVC and to Snakemake: what each does before and after the jobs."""

import atexit
import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mome.base.errors import InputError, exit_on_bad_input, format_list
from mome.base.progress import log, log_to_terminal, warn
from mome.engine.cluster.environment import GPU_EXPECTED, usable_gpus
from mome.engine.cluster.launch import LAUNCHER, ON_CLUSTER
from mome.engine.cluster.requeue import keep_requeuing
from mome.engine.dvc import write_digest_files
from mome.engine.dvc_users import join_shared_cache
from mome.engine.forking import client, server
from mome.engine.graph import Stage
from mome.engine.running import build_lock
from mome.engine.snakemake import FOR_DVC, Rules
from mome.numerics.arithmetic import PORTABLE
from mome.numerics.threads import COUNT_VARIABLES
from mome.study.check import check
from mome.study.narrowing import is_narrow
from mome.study.parallel_repro import LOGIN_SLOTS
from mome.study.runner import SHOW_LATER, show
from mome.study.sharing import share_finished_jobs
from mome.study.study import Study
from mome.study.tables import ONLY_TABLES
from mome.study.targets import plan_targets, typed_targets

GPU_SLOTS = "gpu_slots"
"""This Snakemake resource allows one job per GPU."""

_until_exit = ExitStack()
atexit.register(_until_exit.close)


def write_digests(root: Path) -> None:
    """Check the study, then write the files through which DVC sees changes of code and data."""
    log_to_terminal()
    with exit_on_bad_input():
        study = Study(root)
        if is_narrow(root) == (research := study.settings.research):
            raise InputError(
                f"params.yaml has research: {str(research).lower()}, and dvc.yaml has the other "
                f"graph. Run `mome research{'' if research else ' --off'}`, then DVC again.",
                "graph-mismatch",
            )
        check(study)
        study.policy.record()
        share_finished_jobs(study)
        join_shared_cache(study.home)
        write_digest_files(study)


class SnakemakeStudy(Rules):
    def __init__(
        self,
        root: Path,
        *,
        scheduling: bool,
        planning: bool = False,
        remote: bool = False,
        workflow: Any,
    ) -> None:
        """Open the study. Its data is not read until Snakemake asks for a job's inputs.

        `scheduling` is false in the copies of Snakemake that run single jobs on a cluster.
        `planning` is true in a dry run, and `remote` when jobs go to a cluster.
        """
        # Stage commands say `python`, which must be this one even if its environment is inactive.
        path = os.environ.get("PATH", "")
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{path}"
        os.environ[SHOW_LATER] = "1"
        self._for_dvc = FOR_DVC in os.environ
        if not self._for_dvc:
            os.environ[LAUNCHER] = ""  # Snakemake submits jobs itself.
        log_to_terminal()
        with exit_on_bad_input():
            _refuse_config(workflow.config)
            if scheduling:
                os.environ.pop(ONLY_TABLES, None)
            self._study = Study(root, remote=remote, read_only=True)
            targets = typed_targets() if scheduling else []
            tables, self.aliases_of_tables = plan_targets(self._study, targets)
            if tables:
                os.environ[ONLY_TABLES] = " ".join(tables)
                self._study = Study(root, remote=remote, read_only=True)
            super().__init__(self._study, workflow)
        self._planning, self._prepared = planning, not scheduling
        if remote:
            os.environ[ON_CLUSTER] = "1"
        self.gpus = 0 if remote or self._study.settings.device == "cpu" else len(usable_gpus())

    def _prepare(self) -> None:
        """Only a build needs the data, and only a build writes outside `.snakemake`."""
        if self._prepared:
            return
        self._prepared, study, workflow = True, self._study, self._workflow
        runs = not self._planning and workflow.execution_settings is not None
        with exit_on_bad_input():
            if runs:
                self._study = self._project = study = Study(study.root, remote=study.remote)
                self._start(study)
            elif self._planning and study.lacks_data:
                warn(f"data.root: there is no {study.image_root}. Planning without it.", "no-data")
            elif self._planning:
                check(study, try_gpu=False)
            self.write_triggers()
        self.pass_on_force()
        self.drop_default_rate_limit()
        self.filter_output(planning=not runs)

    def _start(self, study: Study) -> None:
        _until_exit.enter_context(build_lock(study.home))
        if not study.remote and study.device == "cpu":
            # torch's own optimisers import its compiler, and the portable ones do not.
            modules = [] if study.precision == PORTABLE else ["torch._dynamo"]
            _until_exit.enter_context(server.serving(dict.fromkeys(COUNT_VARIABLES, "1"), modules))
        if self._for_dvc:  # DVC's first stage has checked the study, and a launcher submits jobs.
            if study.device == "cuda":
                os.environ[GPU_EXPECTED] = "1"
            return
        check(study, fetch=True)
        share_finished_jobs(study)
        where = "the cluster" if study.remote else f"{study.device} in {study.precision}"
        log.info(f"Training on {where}.")
        if study.device != "cpu":
            os.environ[GPU_EXPECTED] = "1"
        study.policy.record()
        if study.remote:
            keep_requeuing(study.root)

    def inputs(self, stage: Stage, wildcards: dict[str, str]) -> list[str]:
        self._prepare()
        job, split = stage.job_at(wildcards), self._study.settings.split
        first = next(other for other in stage.jobs if other.overrides == job.overrides)
        shared = job.same_on_all_splits and not (split.controls or split.validation)
        # The splits share one Original, and the others would each hold a GPU while they waited.
        after = [first.outputs[0].path] if shared and job is not first and not job.frozen else []
        return [*after, *super().inputs(stage, wildcards)]

    def shell_command(self, stage: Stage, wildcards: dict[str, str]) -> str:
        """Return the command that runs a job, through the fork server if that saves time.

        The server's libraries have loaded with one thread, so a job with more starts by itself.
        """
        job, command = stage.job_at(wildcards), self.command(stage, wildcards)
        forks = (
            command.startswith(f"python {job.script}")
            and self._study.is_managed(job)
            and job.meta.get("threads", 1) == 1
            and "torch" in self._study.code_of(job).libraries
        )
        return command.replace("python", f"python -P -m {client.__name__}", 1) if forks else command

    def resources(self, stage: Stage) -> dict[str, Any]:
        """A job that computes with torch takes a whole GPU, unless Slurm's `gres` asks for it."""
        if self._for_dvc and self._study.remote:
            return {LOGIN_SLOTS: int(self.is_local(stage))}
        if "device" not in stage.template.params or self._study.settings.device == "cpu":
            return {}
        if self._study.remote:
            return {} if self._sets_gres(stage.template.stage) else {"gpu": 1}
        return {GPU_SLOTS: 1} if self.gpus and self._study.device == "cuda" else {}

    def _sets_gres(self, rule: str) -> bool:
        settings = self._workflow.resource_settings
        overrides = settings.overwrite_resources.get(rule, {})
        defaults = " ".join(getattr(settings.default_resources, "args", []))
        return "gres" in overrides or "gres=" in defaults

    def is_local(self, stage: Stage) -> bool:
        return not stage.template.is_heavy

    def show_results(self) -> None:
        if self._for_dvc:  # DVC's last stage shows them.
            return
        study = Study(self._study.root, remote=self._study.remote)
        jobs = [job for job in self._jobs if study.is_managed(job)]
        for job in jobs:
            if "show" in job.meta and all(map(study.is_current, jobs)):
                show(study, job)
        if any(job.ships and study.is_current(job) for job in jobs):
            study.policy.record(compare=True)


def _refuse_config(config: Mapping[str, Any]) -> None:
    if given := [
        key for key, value in config.items() if key != "cluster" or isinstance(value, dict)
    ]:
        raise InputError(
            f"--config and --configfile are not read ({format_list(given)}), because every job "
            "takes its settings from params.yaml. Edit that file, or use `mome use PRESET --set "
            "KEY=VALUE` or `dvc exp run -S KEY=VALUE`.",
            "snakemake-config",
        )

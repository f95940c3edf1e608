"""Telling each engine what it cannot see for itself."""

import atexit
import os
import sys
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from mome.base.errors import InputError, exit_on_bad_input
from mome.base.files import Json, write_json, write_text
from mome.base.progress import log, log_to_terminal
from mome.cluster.environment import GPU_EXPECTED, usable_gpus
from mome.cluster.launch import LAUNCHER, ON_CLUSTER, is_heavy
from mome.cluster.requeue import keep_requeuing
from mome.engine.graph import DIGESTS, JobSpec, Stage
from mome.engine.running import building
from mome.study.check import check
from mome.study.forgetting import record_release
from mome.study.narrowing import is_narrow
from mome.study.runner import SHOW_LATER, show
from mome.study.study import Study

GPU_SLOTS = "gpu_slots"
"""The Snakemake resource that keeps one job to a GPU."""

_until_exit = ExitStack()
atexit.register(_until_exit.close)


def write_digests(root: Path) -> None:
    """For DVC: check the study, then write a file per script that changes when it should run."""
    log_to_terminal()
    with exit_on_bad_input():
        study = Study(root)
        if is_narrow(root) == (research := study.settings.research):
            raise InputError(
                f"params.yaml has research: {str(research).lower()}, and dvc.yaml has the other "
                f"graph. Run `mome research{'' if research else ' --off'}`, then DVC again."
            )
        check(study)
        record_release(study)
        scripts: dict[str, dict] = {}
        for stage in study.graph.declared:
            if stage.groups:  # DVC sees neither its jobs, nor the settings that they override
                parts = {job.name: _unseen(study, job, [job]) for job in stage.jobs}
                scripts.setdefault(stage.template.stage, {})["jobs"] = parts
            elif stage.jobs:
                job = stage.jobs[0]
                own = _unseen(study, job, stage.jobs)
                scripts.setdefault(Path(job.script).stem, {})[job.stage] = own
        del scripts[DIGESTS]
        for name, content in scripts.items():
            write_json(study.root / "results" / DIGESTS / f"{name}.json", content)


def _unseen(study: Study, job: JobSpec, alike: Sequence[JobSpec]) -> Json:
    """DVC sees neither a default, nor which files in a folder are still part of the study."""
    inputs = sorted({file for one in alike for file in study.graph.gathered(one)})
    return {**study.environment(job), "settings": study.settings_of(job), "inputs": inputs}


class SnakemakeStudy:
    """For Snakemake, which judges by timestamps and by its own record of what it last built.

    That record is wrong once DVC has built something, and gone once `.snakemake` is deleted. So
    each job has a trigger file among its inputs, which is rewritten whenever the job's outputs are
    not those of its present fingerprint.
    """

    def __init__(
        self, root: Path, *, scheduling: bool, planning: bool = False, remote: bool = False
    ) -> None:
        """`scheduling` is false in the copies of Snakemake that run single jobs on a cluster.

        `planning` is true in a dry run, which needs neither the data nor the weights. `remote` is
        true when jobs go to a cluster.
        """
        # Stage commands say `python`: make that this one, even if its environment is not active.
        os.environ["PATH"] = (
            f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
        )
        os.environ[SHOW_LATER] = "1"
        os.environ[LAUNCHER] = ""  # Snakemake submits jobs itself
        log_to_terminal()
        with exit_on_bad_input():
            self._study = study = Study(root, remote=remote)
            self.stages = [s for s in study.graph.stages if s.template.stage != DIGESTS]
            self._jobs = [job for stage in self.stages for job in stage.jobs]
            self.gpus = len(usable_gpus()) if study.device == "cuda" and not study.remote else 0
            if remote:
                os.environ[ON_CLUSTER] = "1"
            if self.gpus or (remote and study.settings.device != "cpu"):
                os.environ[GPU_EXPECTED] = "1"
            if planning and _lacks_data(study):
                log.warning(f"data.root: there is no {study.image_root}. Planning without it.")
                for job in self._jobs:
                    write_text(study.root / _trigger(job), uuid.uuid4().hex)
            elif scheduling:
                if not planning:
                    _until_exit.enter_context(building(study.home))
                check(study, fetch=not planning, try_gpu=not planning)
                where = "the cluster" if remote else f"{study.device} in {study.precision}"
                log.info(f"Training on {where}.")
                for job in self._jobs:
                    self._arm(job)
                study.remember_digests()
                if not planning:
                    record_release(study)
                    if remote:
                        keep_requeuing(study.root)

    def _arm(self, job: JobSpec) -> None:
        trigger = self._study.root / _trigger(job)
        if not self._study.is_current(job):
            write_text(trigger, uuid.uuid4().hex)
        else:
            if not trigger.exists():
                write_text(trigger, "")
            os.utime(trigger, (1, 1))  # even if a dry run under other settings has rewritten it

    @property
    def targets(self) -> list[str]:
        """Every output that nothing reads."""
        read = {file for job in self._jobs for file in self._study.graph.inputs(job)}
        return [out.path for job in self._jobs for out in job.outputs if out.path not in read]

    def inputs(self, stage: Stage, wildcards: dict[str, str]) -> list[str]:
        job = stage.job_at(wildcards)
        first, split = stage.jobs[0], self._study.settings.split
        shared = job.stage == "original" and not (split.controls or split.validation)
        # The splits share one Original, and the others would each hold a GPU while they waited.
        after = [first.outputs[0].path] if shared and job is not first else []
        return [*self._study.graph.inputs(job), *after, _trigger(job)]

    def resources(self, stage: Stage) -> dict[str, int]:
        """A job that computes with torch takes a whole GPU."""
        if "device" not in stage.template.params:
            return {}
        if self._study.remote:
            return {} if self._study.settings.device == "cpu" else {"gpu": 1}
        return {GPU_SLOTS: 1} if self.gpus else {}

    def is_local(self, stage: Stage) -> bool:
        return not is_heavy(stage.template)

    def tidy(self) -> None:
        """Take Snakemake's marker out of folders, so that a release holds its three files alone."""
        for output in (output for job in self._jobs for output in job.outputs if output.is_folder):
            if (marker := self._study.root / output.path / ".snakemake_timestamp").exists():
                built = marker.stat().st_mtime_ns
                marker.unlink()
                os.utime(marker.parent, ns=(built, built))

    def show_results(self) -> None:
        study = Study(self._study.root, remote=self._study.remote)
        for job in self._jobs:
            if "show" in job.meta and all(map(study.is_current, self._jobs)):
                show(study, job)


def _lacks_data(study: Study) -> bool:
    data = study.settings.data
    return data.format != "generated" and not study.path(data.root).exists()


def _trigger(job: JobSpec) -> str:
    return f".mome/triggers/{job.name}"

"""Puts jobs back in Slurm's queue when they were pre-empted or lost their node.

Snakemake's plugin leaves that to Slurm. Where Slurm does not do it, as in a partition whose
`PreemptMode` is `CANCEL`, the plugin would wait for ever.
"""

import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

from mome.base.progress import log, warn

_SECONDS = 30  # Slurm forgets a job MinJobAge seconds after its end, which is 300 by default.
_STRANDED = "PREEMPTED,NODE_FAIL"


class _SlurmError(Exception):
    pass


def _slurm(*command: str) -> str:
    plain = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=plain, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _SlurmError(error) from None
    if done.returncode:
        raise _SlurmError(done.stderr.strip())
    return done.stdout


class Requeuer:
    """Requeues the jobs that Snakemake submits from a study after the first successful poll."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._earlier: set[str] | None = None
        self._warned: set[str] = set()

    def _jobs(self, states: str) -> set[str]:
        listed = _slurm("squeue", "--me", "--all", "-h", f"--states={states}", "--format=%i|%k|%Z")
        rows = (line.split("|", 2) for line in listed.splitlines() if line.count("|") >= 2)
        return {
            job
            for job, comment, folder in rows
            if comment.startswith("rule_") and Path(folder).resolve() == self._root
        }

    def poll(self) -> None:
        try:
            if self._earlier is None:
                self._earlier = self._jobs("all")
            stranded = self._jobs(_STRANDED) - self._earlier
        except _SlurmError as error:
            self._warn("Slurm's queue cannot be read", error)
            return
        for job in sorted(stranded):
            try:
                _slurm("scontrol", "requeue", job)
            except _SlurmError as error:
                self._warn(f"Slurm job {job} cannot be requeued", error)
            else:
                log.info(f"Slurm job {job} lost its node, and is in the queue again.")

    def _warn(self, problem: str, error: _SlurmError) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            advice = "If Snakemake waits for a job that has ended, restart it."
            warn(f"{problem}: {error}. {advice}", "requeue-failed")


def keep_requeuing(root: Path) -> None:
    """Requeue jobs until this process ends. Do nothing if the scheduler is not Slurm."""
    if not shutil.which("squeue"):
        return

    def watch() -> None:
        while True:
            time.sleep(_SECONDS)
            requeuer.poll()

    (requeuer := Requeuer(root)).poll()  # Nothing has been submitted yet.
    threading.Thread(target=watch, daemon=True).start()

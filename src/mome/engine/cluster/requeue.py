"""Putting jobs back in Slurm's queue when they were pre-empted, or lost their node.

Snakemake's plugin leaves that to Slurm. Where Slurm does not do it, as in a partition whose
`PreemptMode` is `CANCEL`, the plugin would wait for ever.
"""

import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

from mome.base.progress import log

_SECONDS = 30  # Slurm forgets a job MinJobAge after its end, by default 300
_STRANDED = "PREEMPTED,NODE_FAIL"


class _NoAnswer(Exception):
    pass


def _slurm(*command: str) -> str:
    plain = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=plain, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _NoAnswer(error) from None
    if done.returncode:
        raise _NoAnswer(done.stderr.strip())
    return done.stdout


class Requeuer:
    """Of the jobs that Snakemake submits from a study, after the first look that Slurm answers."""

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

    def look(self) -> None:
        try:
            if self._earlier is None:
                self._earlier = self._jobs("all")
            stranded = self._jobs(_STRANDED) - self._earlier
        except _NoAnswer as error:
            self._warn("Slurm's queue cannot be read", error)
            return
        for job in sorted(stranded):
            try:
                _slurm("scontrol", "requeue", job)
            except _NoAnswer as error:
                self._warn(f"Slurm job {job} cannot be requeued", error)
            else:
                log.info(f"Slurm job {job} lost its node, and is in the queue again.")

    def _warn(self, problem: str, error: _NoAnswer) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            log.warning(f"{problem}: {error}. If Snakemake waits for a job that ended, restart it.")


def keep_requeuing(root: Path) -> None:
    """Until this process ends. It does nothing where the scheduler is not Slurm."""
    if not shutil.which("squeue"):
        return

    def watch() -> None:
        while True:
            time.sleep(_SECONDS)
            requeuer.look()

    (requeuer := Requeuer(root)).look()  # before anything is submitted
    threading.Thread(target=watch, daemon=True).start()

"""Putting pre-empted jobs back in Slurm's queue.

Snakemake's plugin leaves that to Slurm. A partition whose `PreemptMode` is `CANCEL` never does it,
and the plugin would wait for ever.
"""

import shutil
import subprocess
import threading
import time
from pathlib import Path

from mome.progress import log

_SECONDS = 30  # Slurm forgets a job MinJobAge after its end, by default 300


class Requeuer:
    """Of the jobs that Snakemake submits from a study, from now on."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._left_alone = self._jobs("all")

    def _jobs(self, state: str) -> set[str]:
        listed = _slurm("squeue", "--me", "--noheader", f"--states={state}", "--format=%i|%k|%Z")
        rows = (line.split("|", 2) for line in listed.stdout.splitlines() if line.count("|") >= 2)
        return {
            job
            for job, comment, folder in rows
            if comment.startswith("rule_") and Path(folder).resolve() == self._root
        }

    def look(self) -> None:
        for job in sorted(self._jobs("PREEMPTED") - self._left_alone):
            if (done := _slurm("scontrol", "requeue", job)).returncode:
                log.warning(
                    f"Slurm job {job} was pre-empted, and cannot be requeued: "
                    f"{done.stderr.strip()}. If it stays so, start Snakemake again."
                )
            else:
                log.info(f"Slurm job {job} was pre-empted, and is in the queue again.")


def _slurm(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def keep_requeuing(root: Path) -> None:
    """Until this process ends. It does nothing where the scheduler is not Slurm."""
    if not (shutil.which("squeue") and shutil.which("scontrol")):
        return

    def watch() -> None:
        while True:
            time.sleep(_SECONDS)
            requeuer.look()

    requeuer = Requeuer(root)
    threading.Thread(target=watch, daemon=True).start()

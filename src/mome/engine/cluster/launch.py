"""Handing a job to a scheduler, for an engine that cannot: DVC runs every stage where it stands."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

from mome.base.errors import CheckFailed, InputError
from mome.base.progress import log
from mome.config.schema import Settings
from mome.engine.spec import JobSpec

LAUNCHER = "MOME_LAUNCHER"
"""Overrides `cluster.launcher`. It is empty inside a job that has been launched."""

ON_CLUSTER = "MOME_ON_CLUSTER"
"""Set for a job that a scheduler placed. It takes what any kind of node has built."""

_BAD_INPUT = 2
_LATENCY = 60  # seconds that a network filesystem may take to show a node's files


def launcher_of(settings: Settings) -> list[str]:
    try:
        return shlex.split(os.environ.get(LAUNCHER, settings.cluster.launcher or ""))
    except ValueError as error:
        raise InputError(f"cluster.launcher: {error}. Correct its quotes.") from None


def is_heavy(job: JobSpec) -> bool:
    """Whether it belongs on a compute node. `pretrained` never does: a node may be offline."""
    return "device" in job.params or job.stage == "prepare"


def launch(settings: Settings, job: JobSpec, root: Path) -> None:
    """A scheduler's status does not tell pre-emption from failure, so both are tried again."""
    command = [*launcher_of(settings), sys.executable, *shlex.split(job.command)[1:]]
    for attempt in range(1 + settings.cluster.retries):
        log.info(f"submitting{' again' if attempt else ''}: {shlex.join(command)}")
        try:
            status = subprocess.run(
                command, cwd=root, env=os.environ | {LAUNCHER: "", ON_CLUSTER: "1"}
            ).returncode
        except FileNotFoundError:
            raise InputError(f"cluster.launcher: there is no program {command[0]}.") from None
        if status in (0, _BAD_INPUT):
            break
    if status:
        log.error(f"ended with status {status}; see {job.log}")
        raise SystemExit(status if status > 0 else 128 - status)
    if not _appeared(root, job):
        raise CheckFailed(
            f"the launcher ended with status 0, but {job.name} has not written its outputs. "
            "cluster.launcher must wait for the job, as srun does, in a folder that both share."
        )


def _appeared(root: Path, job: JobSpec) -> bool:
    """Whether the outputs of a job that said it had succeeded are there."""
    for _ in range(_LATENCY):
        if all((root / output.path).exists() for output in job.outputs):
            return True
        time.sleep(1)
    return False

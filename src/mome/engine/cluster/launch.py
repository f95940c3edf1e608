"""Submits a job to a cluster through `cluster.launcher`, because DVC cannot submit jobs."""

import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from mome.base.errors import CheckFailed, InputError
from mome.base.progress import log
from mome.config.schema import Settings
from mome.engine.spec import JobSpec

LAUNCHER = "MOME_LAUNCHER"
"""This variable overrides `cluster.launcher`. It is empty inside a submitted job."""

ON_CLUSTER = "MOME_ON_CLUSTER"
"""This variable is set for a job on a cluster, which accepts what any kind of node has built."""

_BAD_INPUT = 2
_LATENCY = 60  # A network filesystem may take this many seconds to show a node's files.


def launcher_of(settings: Settings) -> list[str]:
    try:
        return shlex.split(os.environ.get(LAUNCHER, settings.cluster.launcher or ""))
    except ValueError as error:
        raise InputError(
            f"cluster.launcher: {error}. Correct its quotes.", "bad-launcher"
        ) from None


def launch(settings: Settings, job: JobSpec, root: Path) -> None:
    """Submit the job and wait. A failure is retried, since it looks the same as pre-emption."""
    command = [*launcher_of(settings), sys.executable, *shlex.split(job.command)[1:]]
    for attempt in range(1 + settings.cluster.retries):
        log.info(f"submitting{' again' if attempt else ''}: {shlex.join(command)}")
        try:
            status = run_until_stopped(command, root, os.environ | {LAUNCHER: "", ON_CLUSTER: "1"})
        except FileNotFoundError:
            raise InputError(
                f"cluster.launcher: there is no program {command[0]}.", "bad-launcher"
            ) from None
        # `srun` can end with status 0 when its node is lost, so only the outputs prove success.
        if status == 0 and _wait_for_outputs(root, job):
            return
        if status == _BAD_INPUT:
            break
    if status:
        log.error(f"ended with status {status}; see {job.log}")
        raise SystemExit(status if status > 0 else 128 - status)
    raise CheckFailed(
        f"the launcher ended with status 0, but {job.name} has not written its outputs. "
        "cluster.launcher must wait for the job, as srun does, in a folder that both share.",
        "launcher-no-outputs",
    )


def run_until_stopped(command: list[str], root: Path, environment: dict[str, str]) -> int:
    """Run a command and return its status. On Ctrl-C or SIGTERM, stop it and end this process.

    Everything that the command started gets SIGTERM, because `srun` outlives a single Ctrl-C.
    """
    received: list[int] = []
    stopping: list[psutil.Process] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        stopping.extend(psutil.Process().children(recursive=True))
        for child in stopping:
            with suppress(psutil.Error):
                child.terminate()

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        for number in (number for number in handlers if handlers[number] != signal.SIG_IGN):
            signal.signal(number, stop)
        status = subprocess.run(command, cwd=root, env=environment).returncode
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if received:
        deadline = time.monotonic() + _LATENCY
        while any(map(_is_running, stopping)) and time.monotonic() < deadline:
            time.sleep(0.1)
        raise SystemExit(128 + received[0])
    return status


def _is_running(process: psutil.Process) -> bool:
    """In a container, nothing may ever collect an orphan that has ended."""
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _wait_for_outputs(root: Path, job: JobSpec) -> bool:
    """Return whether the outputs of a job that reported success appear in time."""
    for _ in range(_LATENCY):
        if all((root / output.path).exists() for output in job.outputs):
            return True
        time.sleep(1)
    return False

"""Checks a GPU against the golden digests before portable arithmetic first runs on it.

The check runs in another process, so that the caller loads no torch. Its verdict is kept in the
user's cache until the GPU, its driver, torch or mome changes.
"""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from filelock import FileLock

from mome.base.errors import InputError, format_list
from mome.base.files import digest_json, write_json
from mome.base.progress import log, warn
from mome.base.user_cache import user_cache
from mome.base.version import __version__
from mome.engine.cluster import environment

_TRIAL = [sys.executable, "-P", "-m", "mome.certify.doctor"]
_DRIVER_VERSION = Path("/proc/driver/nvidia/version")


def resolve_portable_device(setting: str) -> str:
    """Resolve `device` for portable arithmetic. A GPU that fails is an error only under `cuda`."""
    if environment.resolve_device(setting) == "cpu":
        return "cpu"
    fault = next(filter(None, map(_fault_of, environment.usable_gpus())), None)
    if fault is None:
        return "cuda"
    if setting == "cuda":
        raise InputError(
            f"device is cuda, but {fault}. Set device to auto or cpu; the results are the same.",
            "gpu-not-portable",
        )
    _warn_once(f"Training is on the CPU, which gives the same results, because {fault}.")
    return "cpu"


@cache
def _warn_once(message: str) -> None:
    warn(message, "gpu-not-portable")


@cache
def _fault_of(gpu: str) -> str | None:
    """Return why the GPU with this name in `CUDA_VISIBLE_DEVICES` must not be used, if so."""
    driver = _DRIVER_VERSION.read_text() if _DRIVER_VERSION.exists() else None
    software = driver, __version__, environment.versions(environment.PINNED)
    key = digest_json([environment.gpu_identity(gpu), environment.hardware("cuda"), software])
    verdict = user_cache() / f"gpu-{key[:24]}.json"
    with FileLock(verdict.with_suffix(".lock")):  # Jobs that start together share one check.
        if not verdict.exists():
            log.info(f"checking GPU {gpu} against the golden digests; this happens once")
            variables = os.environ | {"CUDA_VISIBLE_DEVICES": gpu}
            trial = subprocess.run(_TRIAL, env=variables, capture_output=True, text=True)
            # A busy GPU or a killed process says nothing about next time, so it is not recorded.
            if trial.returncode or environment.BUSY.search(trial.stdout):
                lines = (trial.stderr if trial.returncode else trial.stdout).strip().splitlines()
                cause = lines[-1][:200] if lines else f"status {trial.returncode}"
                return f"GPU {gpu} could not be checked against the golden digests ({cause})"
            write_json(verdict, {"faults": json.loads(trial.stdout.splitlines()[-1])})
    if not (faults := json.loads(verdict.read_text())["faults"]):
        return None
    return (
        f"GPU {gpu} does not give the golden digests of {format_list(faults)} (`mome doctor` has "
        f"the details; delete {verdict} to check it again)"
    )

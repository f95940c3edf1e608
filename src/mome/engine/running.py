"""These locks let builds overlap each other, but never a purge. Each dies with its process."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path

import psutil
from filelock import BaseFileLock, FileLock, Timeout

from mome.base.errors import InputError

FOLDER = ".mome/running"
GATE = f"{FOLDER}/gate.lock"

_TIMEOUT_SECONDS = 30


@cache  # Each lock is one object, so that a process may take it twice.
def _lock(home: Path, name: str) -> BaseFileLock:
    return FileLock(home / FOLDER / f"{name}.lock")


@contextmanager
def _gate(home: Path) -> Iterator[None]:
    (home / FOLDER).mkdir(parents=True, exist_ok=True)
    try:
        held = _lock(home, "gate").acquire(timeout=_TIMEOUT_SECONDS)
    except Timeout:
        raise InputError(
            "this study is being purged. Run this again afterwards.", "purge-running"
        ) from None
    with held:
        yield


@contextmanager
def build_lock(home: Path, job: str = "") -> Iterator[None]:
    """Mark a build as running. Each job holds this lock, and so does Snakemake throughout."""
    lock = FileLock(home / FOLDER / f"{uuid.uuid4().hex}-{job}.build", thread_local=False)
    with _gate(home):
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)


def running_jobs(home: Path) -> set[str]:
    """Return the names of the jobs that are running, on any machine that shares the study."""
    held = filter(is_held, home.glob(f"{FOLDER}/*.build"))
    return {lock.stem.partition("-")[2] for lock in held} - {""}


def publish_lock(home: Path) -> BaseFileLock:
    """Return the lock that a job holds from its last input check until its outputs are in."""
    return _lock(home, "publish")


@contextmanager
def exclusive_lock(home: Path) -> Iterator[None]:
    """Refuse if a build is running, and keep one from starting."""
    with _gate(home):
        # DVC holds its own lock between two stages, and lists its process during one.
        dvc = [home / ".dvc/tmp", *home.glob(".dvc/tmp/exps/**/.dvc/tmp")]
        locks = [*home.glob(f"{FOLDER}/*.build"), *home.glob(".mome/store/*/*.lock")]
        locks += [folder / "lock" for folder in dvc]
        if any(map(is_held, locks)) or any(map(_dvc_is_in_a_stage, dvc)):
            raise InputError(
                "a build of this study is running. Stop it, or let it finish.", "build-running"
            )
        yield


def is_held(path: Path) -> bool:
    try:
        if path.is_file():
            with FileLock(path, timeout=0):
                pass
    except Timeout:
        return True
    return False


def _dvc_is_in_a_stage(folder: Path) -> bool:
    with suppress(KeyError, OSError, ValueError):
        listed = json.loads((folder / "rwlock").read_bytes())
        holders = chain(listed["write"].values(), *listed.get("read", {}).values())
        return any(psutil.pid_exists(holder["pid"]) for holder in holders)
    return False

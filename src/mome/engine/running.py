"""Builds may overlap one another, but never a purge. Each lock dies with its process."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
from filelock import BaseFileLock, FileLock, Timeout

from mome.base.errors import InputError

FOLDER = ".mome/running"
GATE = f"{FOLDER}/gate.lock"

_PATIENCE = 30  # seconds


@cache  # one object for each, so that a process may take it twice
def _lock(home: Path, name: str) -> BaseFileLock:
    return FileLock(home / FOLDER / f"{name}.lock")


@contextmanager
def _gate(home: Path) -> Iterator[None]:
    (home / FOLDER).mkdir(parents=True, exist_ok=True)
    try:
        held = _lock(home, "gate").acquire(timeout=_PATIENCE)
    except Timeout:
        raise InputError("this study is being purged. Run this again afterwards.") from None
    with held:
        yield


@contextmanager
def build_lock(home: Path) -> Iterator[None]:
    """Held by each job, and by Snakemake from its first job to its last."""
    own = FileLock(home / FOLDER / f"{uuid.uuid4().hex}.build", thread_local=False)
    with _gate(home):
        own.acquire()
    try:
        yield
    finally:
        own.release()
        Path(own.lock_file).unlink(missing_ok=True)


def publish_lock(home: Path) -> BaseFileLock:
    """Held from a job's last look at its inputs until its outputs are in place."""
    return _lock(home, "publish")


@contextmanager
def exclusive_lock(home: Path) -> Iterator[None]:
    """Refuse if a build is running, and keep one from starting."""
    with _gate(home):
        # DVC holds its own lock between two stages, and lists its process during one.
        dvc = [home / ".dvc/tmp", *home.glob(".dvc/tmp/exps/**/.dvc/tmp")]
        locks = [*home.glob(f"{FOLDER}/*.build"), *home.glob(".mome/store/*/*.lock")]
        if any(map(_is_held, [*locks, *(one / "lock" for one in dvc)])) or any(map(_in_stage, dvc)):
            raise InputError("a build of this study is running. Stop it, or let it finish.")
        yield


def _is_held(path: Path) -> bool:
    try:
        if path.is_file():
            with FileLock(path, timeout=0):
                pass
    except Timeout:
        return True
    return False


def _in_stage(folder: Path) -> bool:
    with suppress(KeyError, OSError, ValueError):
        listed = json.loads((folder / "rwlock").read_bytes())
        readers = (one for own in listed.get("read", {}).values() for one in own)
        return any(psutil.pid_exists(one["pid"]) for one in (*readers, *listed["write"].values()))
    return False

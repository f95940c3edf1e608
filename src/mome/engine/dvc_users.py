"""Noting which studies share a DVC cache, so that a purge in one never breaks another.

DVC itself does not know who links to an object.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from mome.base.copies import record_copy
from mome.base.files import atomic_write, digest_json, real_path
from mome.engine.dvc import dvc_cache_folder

CACHE_USERS = "mome-studies"
"""Each file in this folder of a shared cache holds the path of a study that uses the cache."""


def join_shared_cache(study: Path) -> None:
    """If the study's cache lies outside it, note each of them in the other."""
    if (cache := real_path(dvc_cache_folder(study))).is_relative_to(study):
        return
    record_copy([study], "cache", cache)
    with suppress(FileExistsError):
        (cache / CACHE_USERS).mkdir(parents=True)
        shutil.copymode(cache, cache / CACHE_USERS)  # Whoever may use the cache may join it.
    if not (note := cache / CACHE_USERS / digest_json(str(study))[:32]).exists():
        with atomic_write(note) as draft:
            draft.write_bytes(os.fsencode(study))
            draft.chmod(0o644)


def cache_users(cache: Path) -> list[Path]:
    """Return the studies that have run DVC with this cache. Some may since have been deleted."""
    notes = sorted((cache / CACHE_USERS).glob("[!.]*"))
    return [Path(os.fsdecode(note.read_bytes())) for note in notes]

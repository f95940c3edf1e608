"""Finds the folder in which mome keeps what it has learnt about this machine."""

import os
import tempfile
from pathlib import Path

from platformdirs import user_cache_path


def user_cache() -> Path:
    """Return the user's cache folder or, if that is read-only, a private temporary folder."""
    usual = user_cache_path("mome")
    for folder in (usual, Path(tempfile.gettempdir()) / f"mome-cache-{os.getuid()}"):
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError:
            continue
        # The cache holds code that we run, so one in a shared place must be this user's alone.
        status = folder.lstat()
        is_private = status.st_uid == os.getuid() and not status.st_mode & 0o022
        if os.access(folder, os.W_OK) and (folder == usual or is_private):
            return folder
    raise OSError(f"{usual} is not writable; set XDG_CACHE_HOME to a folder that is")

"""File digests, remembered for as long as the file is untouched."""

import json
import time
from collections.abc import Callable
from pathlib import Path

from mome.base.files import canonical_json, digest_file, write_text

# A file can change twice within one tick of a coarse clock, so a fresh one is never remembered.
_SETTLED_NS = 2_000_000_000


class DigestCache:
    """Remembers a digest by the file's size, inode and times. No program can reset a change time.

    The file is disposable: when two processes save at once, the loser's entries are recomputed.
    """

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self._path, self._read_only = path, read_only
        self._changed = False
        try:
            self._entries: dict[str, list[str]] = dict(json.loads(path.read_bytes()))
        except (OSError, TypeError, ValueError):
            self._entries = {}

    def digest(self, path: Path, compute: Callable[[Path], str] = digest_file) -> str:
        stat = path.stat()
        state = f"{stat.st_size}:{stat.st_ino}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
        entry = self._entries.get(str(path))
        if entry and entry[0] == state:
            return entry[1]
        settled = time.time_ns() - stat.st_ctime_ns > _SETTLED_NS
        digest = compute(path)
        if settled:
            self._entries[str(path)] = [state, digest]
            self._changed = True
        return digest

    def save(self) -> None:
        if self._changed and not self._read_only:
            write_text(self._path, canonical_json(self._entries))
            self._changed = False

"""Sorting the objects in DVC's caches: the study's own, and any that other projects share."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from mome.base.copies import RecordedCopy
from mome.base.files import Json, digest_file, real_path
from mome.engine.dvc_users import CACHE_USERS, cache_users
from mome.service.purge import dvc
from mome.service.purge.findings import NOT_OURS, FilesBySize, Findings, Trace
from mome.service.purge.lineage import read_lists
from mome.service.purge.reach import walk
from mome.study.provenance import read_mome_header

_OBJECTS, _RUNS = "DVC's cache", "DVC's run cache"
_OBJECT_PATH = re.compile(r"(.*)/files/md5/[0-9a-f]{2}/[0-9a-f]{30}")


def cache_folders(root: Path, recorded: Iterable[RecordedCopy]) -> list[Path]:
    """Return the default cache, the configured one, and any other that the study has used."""
    configured = dvc.configuration(root)["cache"].get("dir", root / dvc.CACHE)
    earlier = (copy.path for copy in recorded if copy.kind == "cache")
    return sorted(set(map(real_path, (root / dvc.CACHE, Path(configured), *earlier))))


def cache_holding(file: Path) -> Path | None:
    """Return the cache that a link leads into, going by the form of its target's path."""
    match = _OBJECT_PATH.fullmatch(real_path(file).as_posix())
    return Path(match[1]) if match else None


class DvcCache:
    def __init__(self, folder: Path, root: Path) -> None:
        self.folder, self._root = folder, root
        self.is_shared = not folder.is_relative_to(root)
        files = list(walk(folder, self._is_skipped)) if folder.is_dir() else []
        self._runs = [file for file in files if file.is_relative_to(folder / "runs")]
        self._objects = sorted(set(filter(Path.is_file, files)) - set(self._runs))
        self.headers: dict[Path, Json] = {f: h for f in self._objects if (h := read_mome_header(f))}

    def _is_skipped(self, path: Path) -> bool:
        """Another user's private objects cannot be this study's."""
        return path.name == CACHE_USERS or (self.is_shared and not os.access(path, os.R_OK))

    def sort_into(self, findings: Findings, photos: Iterable[Path], left: set[Path]) -> set[str]:
        """Decide on each object, and return the digests of those that the lock file may keep.

        `photos` are the requesters' source files, and `left` are the study's outputs that an
        earlier purge had to leave here.
        """
        if self.is_shared:
            return self._sort_shared(findings, FilesBySize(photos), left)
        return self._sort_private(findings)

    def _sort_private(self, findings: Findings) -> set[str]:
        """Of what `dvc add` put in the study's own cache, only requesters' photos are removed."""
        requesters, doomed = findings.subjects.requesters(), FilesBySize(findings.built)
        outputs = dvc.outputs_among(self._objects, [*self._runs, self._root / dvc.LOCK])
        photos = {image.sha256 for image in requesters.listed if not requesters.covers(image)}

        def may_stay(file: Path) -> bool:
            if findings.is_clean(file, self.headers.get(file)):
                return True
            if file in self.headers:
                return False
            if requesters.has_digest(digest := digest_file(file)):
                findings.traces[file] = Trace.BUILT
                return False
            if digest in photos:
                return True
            if dvc.md5_of(file) in outputs or doomed.holds_copy_of(file):
                return False
            findings.yours[file] = NOT_OURS
            return True

        staying = dvc.clean_objects(self._objects, may_stay)
        for file in self._runs:
            findings.remove(file, _RUNS)
        for file in self._objects:
            if dvc.md5_of(file) in staying:
                findings.keep(file, self.headers.get(file))
            else:
                findings.remove(file, _OBJECTS, findings.trace_of(self.headers.get(file)))
        return staying

    def _sort_shared(self, findings: Findings, photos: FilesBySize, left: set[Path]) -> set[str]:
        """Remove only the objects that this study wrote and that no other study is using."""
        doomed = FilesBySize(findings.built)
        locked = dvc.outputs_among(self._objects, [self._root / dvc.LOCK])
        ours = [
            file
            for file in self._objects
            if dvc.md5_of(file) in locked or file in left or doomed.holds_copy_of(file)
        ]
        clean = dvc.clean_objects(
            ours, lambda file: findings.is_clean(file, self.headers.get(file))
        )
        users, removed = self._other_users(), set()
        for file in ours:
            md5, header = dvc.md5_of(file), self.headers.get(file)
            if md5 in clean or not file.stat().st_size:  # Any project may use the empty file.
                findings.keep(file, header)
            elif md5 not in users:
                findings.remove(file, _OBJECTS, findings.trace_of(header))
                removed.add(md5)
            elif findings.trace_of(header):
                findings.leave(file, Trace.SHARED, f"is used by {users[md5]} too. Purge that study")
                findings.in_use_elsewhere.append(file)
        others = sorted(set(self._objects) - set(ours))
        lists = read_lists((file, self.headers[file]) for file in others if file in self.headers)
        by_photo = findings.lineage_by_photo(lists)
        for file in others:
            if file.suffix == ".dir" and removed & (dvc.members(file) or set()):
                findings.remove(file, _OBJECTS)
            elif by_photo.of_file(self.headers.get(file)).images or photos.holds_copy_of(file):
                why = "holds their data, but may be another project's. Purge that, or delete it"
                findings.leave(file, Trace.SHARED, why)
        for file in self._runs if removed else ():
            if removed & dvc.outputs_among([], [file]):
                findings.remove(file, _RUNS)
        return clean

    def _other_users(self) -> dict[str, Path]:
        """Map each digest that another study's lock file gives as an output to that study."""
        users: dict[str, Path] = {}
        for study in (study for study in cache_users(self.folder) if study != self._root):
            try:
                (study / dvc.LOCK).open().close()
                digests = dvc.outputs_among(self._objects, [study / dvc.LOCK])
            except PermissionError:  # We cannot tell which objects it uses.
                digests = set(map(dvc.md5_of, self._objects))
            except FileNotFoundError:
                continue
            users |= dict.fromkeys(digests, study)
        return users

"""What an inventory has decided about each file."""

import filecmp
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum
from pathlib import Path

from mome.base.files import Json
from mome.service.purge.files import StudyFiles
from mome.service.purge.lineage import ImageLists, Lineage, cited_by
from mome.service.purge.subjects import Subjects

NOT_OURS = "is among the study's files, but no stage wrote it"


class Trace(Enum):
    """The kinds of thing that hold forgotten data. A statement lists each that still exists."""

    BUILT = "Files that were built from the photos have not been purged."
    SHARED = "Storage that other studies share still holds files built from the photos."
    UNREACHABLE = "Some of the study's storage could not be reached, and so was not checked."
    BUNDLE = "A bundle that holds the photos still exists."
    EXPORT = "An export of a withdrawn release still exists."
    TEMPORARY = "A temporary folder of images still exists."
    ORIGINAL = "An imported model that trained on the photos still exists."
    GALLERY = "A gallery still holds their embeddings, or could not be read."
    HEAD = "A head still holds their embeddings."
    PHOTOS = "The source photos have not all been removed."


EMBEDDINGS = {Trace.GALLERY, Trace.HEAD}
NOT_BUILT = {*EMBEDDINGS, Trace.PHOTOS}
"""A statement reports on these kinds apart from the built files."""


class FilesBySize:
    """A set of files in which a copy can be looked for without reading them all."""

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self._files: dict[int, list[Path]] = defaultdict(list)
        for file in filter(Path.is_file, files):
            self.add(file)

    def add(self, file: Path) -> None:
        self._files[file.stat().st_size].append(file)

    def holds_copy_of(self, file: Path) -> bool:
        alike = self._files.get(file.stat().st_size, [])
        return any(filecmp.cmp(file, other, shallow=False) for other in alike)


class Findings:
    def __init__(self, files: StudyFiles, lists: ImageLists, subjects: Subjects) -> None:
        self.files, self.lists, self.subjects = files, lists, subjects
        self.lineage = Lineage(lists, subjects.covers)
        self.built: dict[Path, str] = {}  # what a purge removes, and the group of each
        self.galleries: list[Path] = []  # those from which it removes rows
        self.folders: list[Path] = []  # those that it removes once they are empty
        self.outstanding: dict[Path, str] = {}  # what it cannot remove, and why
        self.in_use_elsewhere: list[Path] = []  # the outputs among those that others use
        self.yours: dict[Path, str] = {}  # what the user should know of, but that may stay
        self.traces: dict[Path, Trace] = {}  # whatever may hold forgotten data, removable or not
        self.needed_lists: set[str] = set()  # the digests of the lists behind what stays
        self._kept = FilesBySize()

    def keep(self, file: Path, header: Json | None) -> None:
        self._kept.add(file)
        self.needed_lists |= cited_by(header) & self.lists.keys() if header else set()

    def remove(self, file: Path, group: str, trace: Trace | None = None) -> None:
        """Plan to remove a file. Logs and caches, which any build writes anew, have no trace."""
        self.built[file] = group
        if trace:
            self.traces[file] = trace

    def leave(self, path: Path, trace: Trace, why: str) -> None:
        """Note something that may hold forgotten data, but that a purge may not remove."""
        self.outstanding[path], self.traces[path] = why, trace

    def is_clean(self, file: Path, header: Json | None) -> bool:
        """Judge a file by its header or, failing that, by whether it is a copy of a clean one."""
        exposure = self.lineage.of_file(header)
        return self._kept.holds_copy_of(file) if exposure.answer == "unknown" else not exposure

    def lineage_by_photo(self, more_lists: ImageLists) -> Lineage:
        """Judge another study's files by photos alone, since its names may be other people's."""
        return Lineage(
            self.lists | more_lists, lambda image: self.subjects.has_digest(image.sha256)
        )

    def trace_of(self, header: Json | None) -> Trace | None:
        """Return whether a file's header cites images that are, or may be, forgotten ones."""
        return Trace.BUILT if header and cited_by(header) and self.lineage.of_file(header) else None

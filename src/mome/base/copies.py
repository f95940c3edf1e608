"""The study's record of the galleries, bundles, exports and temporary folders that commands write.

These files hold personal data and may be written anywhere. An inventory, a purge and a statement
find them through this record. It says only where to look: what a file holds is read from the file.
Each entry is a small file of its own, so commands that run at the same time need no lock.
"""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from filelock import FileLock

from mome.base.files import digest_json, real_path, write_json, write_text
from mome.base.formats import Format, damaged_file_error
from mome.base.places import workspace_of

COPY = Format("copy", 1)

RECORD_FOLDERS = ("ledger/copies", ".mome/copies")
"""The record is kept with the ledger, which users back up. A study without one uses `.mome/`."""

CopyKind = Literal[
    "gallery",
    "bundle",
    "export",
    "head",
    "temporary",
    "cache",  # a DVC cache outside the study
    "output",  # a job's output that a purge left because another study was using it
    "photo",  # a forgotten photo that a purge could not reach
    "leftover",  # anything else that a purge had to leave
]


class RecordedCopy(NamedTuple):
    """One file or folder that a command wrote, or set out to write."""

    kind: CopyKind
    path: Path
    entry: Path  # the file that records it

    @property
    def lock_file(self) -> Path:
        """The lock that a command holds for as long as it uses a temporary folder."""
        return self.entry.with_suffix(".lock")

    def remove_entry(self) -> None:
        self.lock_file.unlink(missing_ok=True)
        self.entry.unlink(missing_ok=True)


def record_copy(studies: Iterable[Path], kind: CopyKind, path: Path) -> list[RecordedCopy]:
    """Tell each study about a file or folder. Call this before writing it, in case of a crash."""
    path, recorded = real_path(path), []
    for study in {workspace_of(real_path(study)) for study in studies}:
        # A path inside the study is stored as relative, so that the study can be moved or copied.
        stored = str(path.relative_to(study) if path.is_relative_to(study) else path)
        folder = study / RECORD_FOLDERS[0 if (study / "ledger").is_dir() else 1]
        entry = folder / f"{digest_json([kind, stored])[:16]}.json"
        write_text(folder / ".gitignore", "*\n")
        write_json(entry, COPY.stamp({"kind": kind, "path": stored}))
        recorded.append(RecordedCopy(kind, path, entry))
    return recorded


def recorded_copies(study: Path) -> list[RecordedCopy]:
    """Return every entry of the study's record, including those whose file has since gone."""
    copies = []
    for entry in sorted(e for folder in RECORD_FOLDERS for e in (study / folder).glob("*.json")):
        content = COPY.read_json(entry)
        if content.get("kind") not in get_args(CopyKind) or type(content.get("path")) is not str:
            raise damaged_file_error(entry, "it lacks a kind or a path")
        copies.append(RecordedCopy(content["kind"], study / content["path"], entry))
    return copies


@contextmanager
def temporary_folder(studies: Iterable[Path], parent: Path | None = None) -> Iterator[Path]:
    """Yield a new folder for copies of images, which a purge finds if this process is killed."""
    folder = real_path(parent or Path(tempfile.gettempdir())) / f".mome-{uuid.uuid4().hex[:12]}"
    with ExitStack() as stack:
        writable = [study for study in studies if os.access(study, os.W_OK)]
        for copy in record_copy(writable, "temporary", folder):
            stack.callback(_remove_entry_if_gone, copy)
            stack.enter_context(FileLock(copy.lock_file))
        folder.mkdir(mode=0o700, parents=True)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def _remove_entry_if_gone(copy: RecordedCopy) -> None:
    if not copy.path.exists():
        copy.remove_entry()

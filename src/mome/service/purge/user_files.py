"""Sorting what commands write for users: bundles, exports, galleries, heads and temporary folders.

They are found in the study and through its record of copies, and are judged by what they hold.
"""

import glob
import zipfile
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from mome.base.copies import RecordedCopy
from mome.base.errors import InputError
from mome.base.files import real_path
from mome.certify.evidence import Evidence
from mome.datasets.manifest import read_list
from mome.engine.running import is_held
from mome.head.storage import read_state
from mome.service.kept_releases import identify_release
from mome.service.purge.findings import NOT_OURS, Findings, Trace
from mome.service.purge.reach import walk

RELEASE_PARTS = ("core.safetensors", "model.json", "certificate.json", "signature.json")
BUNDLES, EXPORTS, TEMPORARY = "bundles", "exports", "temporary copies"

_BUNDLE_PARTS = (
    *("bundle.json", "retain.csv", "README.md", "requirements.txt", "start.safetensors"),
    "core.safetensors",  # from an earlier training segment
    *(f"release/{name}" for name in RELEASE_PARTS),
)
_UNREADABLE = (EOFError, OSError, TypeError, ValueError, zipfile.BadZipFile, zlib.error)


class UserFiles:
    def __init__(
        self, findings: Findings, releases: Collection[str], withdrawn: Collection[str]
    ) -> None:
        """`releases` has the digests of all the study's releases, and `withdrawn` some of them."""
        self._findings, self._subjects = findings, findings.subjects
        self._releases, self._withdrawn = releases, withdrawn
        self.sorted: set[Path] = set()  # the real paths of the files that have been dealt with

    def sort(self, recorded: Iterable[RecordedCopy], strays: Collection[Path]) -> None:
        """Sort the recorded copies, and those among the study's files that no job wrote."""
        places = {copy.path: copy.kind for copy in recorded}
        for copy in recorded:
            if copy.kind == "temporary":
                self._sort_temporary(copy)
            elif copy.kind in ("gallery", "export"):
                self._sort_drafts(copy.path)
        unrecorded: dict[Path, str] = {}
        for file in strays:
            if file.name == "retain.csv" and _is_bundle(file.parent):
                unrecorded[real_path(file.parent)] = "bundle"
            elif self._findings.files.headers.get(file, {}).get("format") == "mome-head-state":
                unrecorded[real_path(file.parent.parent)] = "head"
            elif kind := {".onnx": "export", ".npz": "arrays"}.get(file.suffix):
                unrecorded[real_path(file)] = kind
        for path, kind in sorted((unrecorded | places).items()):
            if path in self.sorted:
                continue
            if kind == "bundle" and path.is_dir():
                self._sort_bundle(path)
            elif kind == "head":
                self._sort_head(path)
            elif kind == "export" and path.is_file():
                self._sort_export(path)
            elif kind in ("gallery", "arrays") and path.is_file():
                self._sort_gallery(path, is_recorded=kind == "gallery")

    def _sort_temporary(self, copy: RecordedCopy) -> None:
        if not copy.path.is_dir() or not copy.path.name.startswith(".mome-"):
            return
        self.sorted.update(files := list(walk(copy.path)))
        if is_held(copy.lock_file):
            why = "holds images for a command that is still running. Let it finish"
            self._findings.leave(copy.path, Trace.TEMPORARY, why)
            return
        self._findings.folders.append(copy.path)
        for file in files:
            self._findings.remove(file, TEMPORARY, Trace.TEMPORARY)

    def _sort_drafts(self, file: Path) -> None:
        """A command that was killed while writing a file leaves a draft beside it."""
        if not is_held(file.with_name(f".{file.name}.lock")):
            for draft in file.parent.glob(f".{glob.escape(file.name)}.{'[0-9a-f]' * 8}.tmp"):
                self._findings.remove(draft, TEMPORARY, Trace.TEMPORARY)

    def _sort_bundle(self, folder: Path) -> None:
        """A bundle is judged by its release too, since its lists may have pseudonyms."""
        parts, images = set[Path](), []
        for place in (folder, *folder.glob("links/*")):
            parts.update(place / part for part in _BUNDLE_PARTS)
            with suppress(InputError, OSError):
                images += (listed := read_list(place / "retain.csv"))
                parts.update(map(Evidence.in_bundle(place).file, listed))
        files, release = list(walk(folder)), identify_release(folder / "release")
        exposure = self._findings.lineage.of_lists(release.data if release else ())
        is_ours = release is not None and release.digest in self._releases
        self.sorted.update(files)
        if (
            exposure.images
            or (release and release.digest in self._withdrawn)
            or any(self._subjects.has_digest(image.sha256) for image in images)
        ):
            self._findings.folders.append(folder)
            for file in files:
                if file in parts:
                    self._findings.remove(file, BUNDLES, Trace.BUNDLE)
                elif not images:
                    why = "is a bundle whose list of images is damaged. Delete it"
                    self._findings.leave(folder, Trace.BUNDLE, why)
                else:
                    self.sorted.discard(file)
                    self._findings.yours[file] = NOT_OURS
        elif exposure and not is_ours and parts.intersection(files):
            why = "is a bundle that may hold their photos, since its release is unknown. Move it"
            self._findings.leave(folder, Trace.BUNDLE, why)

    def _sort_export(self, file: Path) -> None:
        """An ONNX file holds its release's digest as plain text."""
        content = file.read_bytes() if self._withdrawn else b""
        if any(digest.encode() in content for digest in self._withdrawn):
            self._findings.remove(file, EXPORTS, Trace.EXPORT)

    def _sort_gallery(self, file: Path, *, is_recorded: bool) -> None:
        """A purge prunes a gallery of this study's releases. Any other arrays are the user's."""
        findings = self._findings
        try:
            with np.load(file, allow_pickle=False) as arrays:
                names, digests, models = (
                    set(np.ravel(arrays[key]).astype(str).tolist()) if key in arrays else set()
                    for key in ("identity", "sha256", "model")
                )
        except _UNREADABLE:
            if is_recorded:
                findings.leave(file, Trace.GALLERY, "is a gallery that cannot be read. Delete it")
            return
        if self._holds_theirs(names, digests) and models.intersection(self._releases):
            findings.galleries.append(file)
            findings.traces[file] = Trace.GALLERY
        elif self._holds_theirs(names, digests):
            why = "holds embeddings of someone who has asked. Run `mome prune`, or delete it"
            findings.leave(file, Trace.GALLERY, why)
        if models.intersection(self._withdrawn):
            findings.yours[file] = "was made by a withdrawn release. Run `mome embed --replace`"

    def _sort_head(self, folder: Path) -> None:
        for state in folder.glob("private/*.safetensors"):
            self.sorted.add(state)
            try:
                head = read_state(state)
            except InputError:
                self._findings.leave(folder, Trace.HEAD, "is a head that cannot be read. Delete it")
                continue
            is_withdrawn = head.model in self._withdrawn
            remedy = "Delete it, and fit a new one" if is_withdrawn else "Run `mome head remove`"
            if self._holds_theirs(*(set(head.about[k].tolist()) for k in ("identity", "sha256"))):
                why = f"is a head with rows of someone who has asked. {remedy}"
                self._findings.leave(folder, Trace.HEAD, why)
            elif is_withdrawn:
                self._findings.yours[folder] = f"is a head on a withdrawn release. {remedy}"

    def _holds_theirs(self, names: set[str], digests: set[str]) -> bool:
        subjects = self._subjects
        return any(map(subjects.has_identity, names)) or any(map(subjects.has_digest, digests))


def _is_bundle(folder: Path) -> bool:
    return (folder / "bundle.json").is_file() or (folder / "release/core.safetensors").is_file()

"""Finding the files that a manifest's paths stand for."""

import os
import unicodedata
from collections import defaultdict
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from mome.base.errors import InputError
from mome.datasets.boxes import cut_from
from mome.datasets.columns import ManifestTable
from mome.datasets.layouts.ambiguous import AmbiguousLayout
from mome.datasets.source import Source
from mome.datasets.walk import is_image, is_litter

_SAMPLED = 20  # rows, in looking for the images


class FileFinder:
    """A table and a file system may differ in slashes, in composing accents, and in suffixes."""

    def __init__(self, folder: Path, crops: Path | None = None) -> None:
        """A frame that has been deleted is still known by its `crops`."""
        self.folder, self._crops = folder, crops
        self._stems: dict[str, dict[str, set[str]]] = {}

    def exists(self, name: str) -> bool:
        return os.path.lexists(os.path.join(self.folder, name))  # noqa: PTH118

    def find(self, written: str) -> str:
        """The file's own name or, if there is none, the name as written."""
        if is_image(written) and self.exists(written):
            return str(written)
        spellings = dict.fromkeys(
            unicodedata.normalize(form, slashed) if form else slashed  # type: ignore[arg-type]
            for slashed in (written, PureWindowsPath(written).as_posix())
            for form in ("", "NFC", "NFD")
        )
        for name in spellings:
            if os.path.isfile(os.path.join(self.folder, name)):  # noqa: PTH113, PTH118
                return str(name)
        for name in spellings:
            parent, slash, stem = name.rpartition("/")
            if len(found := self._with_stem(parent + slash, stem)) > 1:
                raise InputError("several images have its name. Write the suffix.")
            if found:
                return parent + slash + min(found)
        return written.replace("\\", "/")

    def _with_stem(self, parent: str, stem: str) -> set[str]:
        if parent not in self._stems:
            stems = self._stems[parent] = defaultdict[str, set[str]](set)
            for name in filter(is_image, _names_in(self.folder / parent)):
                stems[name.rpartition(".")[0]].add(name)
            cuts = map(cut_from, _names_in(self._crops / parent) if self._crops else ())
            for frame, _ in filter(None, cuts):
                for key in (frame, frame.rpartition(".")[0]):
                    stems.setdefault(key, {frame})
        return self._stems[parent].get(stem, set())


def _names_in(folder: Path) -> list[str]:
    with suppress(OSError):
        return sorted(entry.name for entry in os.scandir(folder))
    return []


def require_found(source: Source, table: ManifestTable, folder: Path) -> None:
    """If the images are not where the paths start, look for them around the manifest."""
    written = [path for path in table.cells(table.columns["path"]) if path]
    sample = written[:: len(written) // _SAMPLED + 1]

    def held_by(one: Path) -> int:
        files, count = FileFinder(one), 0
        for path in sample:
            with suppress(InputError):
                count += files.exists(files.find(path))
        return count

    if held_by(folder):
        return
    beside = source.named.parent
    inner = _folders_in(beside)
    around = [beside, *inner, *(f for one in inner for f in _folders_in(one)), beside / ".."]
    around += _folders_in(beside / "..")
    found = max(around, key=lambda one: (held_by(one), one.name == source.named.stem))
    if held_by(found) > len(sample) / 2:
        setting = os.path.normpath(Path(source.data.root).parent / found.relative_to(beside))
        raise AmbiguousLayout(
            f"{source.named}: its images, such as {sample[0]}, are not in {folder}. Set "
            "data.images to the folder that their paths start from.",
            {"images": Path(setting).as_posix()},
        )


def _folders_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(Path(e) for e in os.scandir(folder) if e.is_dir() and not is_litter(e.name))
    return []

"""Finding the files that a manifest's paths stand for."""

import os
import unicodedata
from collections import defaultdict
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from mome.base.errors import InputError
from mome.datasets.ambiguous import AmbiguousLayout
from mome.datasets.boxes import cut_from
from mome.datasets.source import Source
from mome.datasets.walk import is_image, is_litter

_SAMPLED_ROWS = 20


class FileFinder:
    """Matches paths to files, although they may differ in slashes, accents and suffixes."""

    def __init__(self, folder: Path, crops: Path | None = None) -> None:
        """A frame that has been deleted is still recognised by its files in `crops`."""
        self.folder, self._crops = folder, crops
        self._stems: dict[str, dict[str, set[str]]] = {}

    def exists(self, name: str) -> bool:
        return os.path.lexists(os.path.join(self.folder, name))  # noqa: PTH118

    def find(self, written: str) -> str:
        """Return the file's name on disk or, if there is no such file, the name as written."""
        if is_image(written) and self.exists(written):
            return str(written)
        spellings = dict.fromkeys(
            spelling
            for path in (written, PureWindowsPath(written).as_posix())
            for spelling in (path, *(unicodedata.normalize(f, path) for f in ("NFC", "NFD")))
        )
        for name in spellings:
            if os.path.isfile(os.path.join(self.folder, name)):  # noqa: PTH113, PTH118
                return str(name)
        for name in spellings:
            parent, slash, stem = name.rpartition("/")
            if len(matches := self._with_stem(parent + slash, stem)) > 1:
                raise InputError("several images have its name. Write the suffix.", "bad-row")
            if matches:
                return parent + slash + min(matches)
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


def require_images_folder(source: Source, paths: list[str], folder: Path) -> None:
    """If no image is where the paths start, look around the manifest, and say where they are."""
    sample = paths[:: len(paths) // _SAMPLED_ROWS + 1]

    def count_in(place: Path) -> int:
        files, count = FileFinder(place), 0
        for path in sample:
            try:
                count += files.exists(files.find(path))
            except InputError:  # Several images here have its name, so this is its folder.
                count += 1
        return count

    def children(place: Path) -> list[Path]:
        names = (name for name in _names_in(place) if not is_litter(name))
        return list(filter(os.path.isdir, map(place.joinpath, names)))

    if count_in(folder):
        return
    beside = source.named.parent
    inner = children(beside)
    around = [beside, *inner, *(place for child in inner for place in children(child))]
    around += [beside / "..", *children(beside / "..")]
    best = max(around, key=lambda place: (count_in(place), place.name == source.named.stem))
    if count_in(best) > len(sample) / 2:
        setting = os.path.normpath(Path(source.data.root).parent / best.relative_to(beside))
        raise AmbiguousLayout(
            f"{source.named}: its images, such as {sample[0]}, are not in {folder}. Set "
            "data.images to the folder that their paths start from.",
            "images-elsewhere",
            {"images": Path(setting).as_posix()},
        )

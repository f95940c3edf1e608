"""MSMT17 (Wei et al., CVPR 2018), in either version. Its validation images are for training too."""

from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import read_text
from mome.datasets.counts import Published, warn_of_departures
from mome.datasets.labels import set_apart
from mome.datasets.manifest import ImageRecord
from mome.datasets.patterns import Pattern
from mome.datasets.source import Source

PUBLISHED = Published(
    "MSMT17", {"train": (32_621, 1_041), "query": (11_659, 3_060), "gallery": (82_161, 3_060)}
)

_LISTS = {"train": "train", "val": "train", "query": "query", "gallery": "gallery"}
_PATH = Pattern("{identity,[0-9]+}/{identity}_*_{camera,[0-9]+}_*")


def read(source: Source) -> list[ImageRecord]:
    """Both halves count their people from 0000, so the test set's are `test/0000` and on."""
    root = source.root
    bases = (root / inner for inner in ("", "MSMT17_V1", "MSMT17_V2", "MSMT17"))
    base = next((one for one in bases if (one / "list_train.txt").is_file()), root)
    images = {image for name in _LISTS for image in _listed(root, base, name)}
    found = set_apart(sorted(images))
    warn_of_departures(found, PUBLISHED)
    return found


def _listed(root: Path, base: Path, name: str) -> list[ImageRecord]:
    role, listing = _LISTS[name], base / f"list_{name}.txt"
    half = "train" if role == "train" else "test"
    folder = next((f for f in (base / half, base / f"mask_{half}_v2") if f.is_dir()), None)
    if folder is None or not listing.is_file():
        raise InputError(
            f"data.root: {base} lacks {listing.name} or the folder {half}. Set it to the folder "
            "that MSMT17 unpacks to."
        )
    within, images = folder.relative_to(root).as_posix(), []
    for line, words in enumerate(map(str.split, read_text(listing).splitlines()), start=1):
        if words and not (found := _PATH.read(words[0])):
            raise InputError(
                f"{listing}, line {line}: expected a path and a label, as in "
                "`0000/0000_000_01_0303morning_0015_0.jpg 0`. Restore the file."
            )
        if words and found:
            camera = str(int(found["camera"]))
            images.append(ImageRecord(f"{within}/{words[0]}", "", found["identity"], camera, role))
    return images

"""MSMT17 (Wei et al., CVPR 2018), in either version. Its validation images are trained on too."""

from pathlib import Path

from mome.base.errors import InputError
from mome.datasets.counts import PUBLISHED, compare_counts
from mome.datasets.labels import prefix_test_names
from mome.datasets.manifest import ImageRecord
from mome.datasets.patterns import Pattern
from mome.datasets.sheets import words_by_line
from mome.datasets.source import Source

_ROLES = {"train": "train", "val": "train", "query": "query", "gallery": "gallery"}
_PATH = Pattern("{identity,[0-9]+}/{identity}_*_{camera,[0-9]+}_*")


def read(source: Source) -> list[ImageRecord]:
    """List the images. Both halves count people from 0000, so the test set's are `test/0000`..."""
    root = source.root
    bases = (root / inner for inner in ("", "MSMT17_V1", "MSMT17_V2", "MSMT17"))
    base = next((folder for folder in bases if (folder / "list_train.txt").is_file()), root)
    listed = {image for name in _ROLES for image in _read_list(root, base, name)}
    images = prefix_test_names(sorted(listed))
    compare_counts(images, PUBLISHED["msmt17"])
    return images


def _read_list(root: Path, base: Path, name: str) -> list[ImageRecord]:
    role, listing = _ROLES[name], base / f"list_{name}.txt"
    half = "train" if role == "train" else "test"
    folder = next((f for f in (base / half, base / f"mask_{half}_v2") if f.is_dir()), None)
    if folder is None or not listing.is_file():
        raise InputError(
            f"data.root: {base} lacks {listing.name} or the folder {half}. Set it to the folder "
            "that MSMT17 unpacks to."
        )
    prefix, images = folder.relative_to(root).as_posix(), []
    for line, (path, *_) in words_by_line(listing):
        if not (fields := _PATH.read(path)):
            raise InputError(
                f"{listing}, line {line}: expected a path and a label, as in "
                "`0000/0000_000_01_0303morning_0015_0.jpg 0`. Restore the file."
            )
        camera = str(int(fields["camera"]))
        images.append(ImageRecord(f"{prefix}/{path}", "", fields["identity"], camera, role))
    return images

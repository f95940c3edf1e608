"""Datasets for class deletion, as folders of images. A class is an identity; there is no camera.

The test images take the role `query`, since they are the attacks' non-members.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.base.files import read_text
from mome.base.progress import warn
from mome.config.data import PerClass
from mome.datasets.cifar import ensure_unpacked, find_archive
from mome.datasets.counts import PUBLISHED, compare_counts
from mome.datasets.listing import image_files
from mome.datasets.manifest import ImageRecord, identities_of, shuffled, with_role
from mome.datasets.sheets import words_by_line
from mome.datasets.source import Source


def read(source: Source) -> list[ImageRecord]:
    root, data = source.root, source.data
    if archive := find_archive(source.named, data.format):
        ensure_unpacked(archive, data.format, root, source.cache)
    images = read_tinyimagenet(root) if data.format == "tinyimagenet" else read_class_folders(root)
    compare_counts(images, PUBLISHED[data.format])
    return thinned(images, data.per_class)


def read_class_folders(root: Path) -> list[ImageRecord]:
    """List the images in `train/CLASS/` and `test/CLASS/`."""
    images = []
    for half, role in (("train", "train"), ("test", "query")):
        if not (root / half).is_dir():
            raise InputError(
                f"data.root: there is no folder {root / half}. Name the official Python archive, "
                "the folder it unpacks to, or a folder with train/CLASS/ and test/CLASS/."
            )
        for path in image_files(root / half):
            if not path.parent.name:
                raise InputError(f"{root / half / path} is in no class's folder. Move it.")
            images.append(ImageRecord(f"{half}/{path.as_posix()}", "", path.parent.name, "", role))
    return _check_classes(root, images)


def read_tinyimagenet(root: Path) -> list[ImageRecord]:
    """List TinyImageNet by WordNet code. Its labelled validation images are the test set."""
    base = next((f for f in (root, root / "tiny-imagenet-200") if (f / "train").is_dir()), root)
    listing, annotations = base / "wnids.txt", base / "val" / "val_annotations.txt"
    for path in (listing, annotations):
        if not path.is_file():
            raise InputError(
                f"data.root: there is no file {path}. Name the folder that tiny-imagenet-200.zip "
                "unpacks to."
            )
    codes = set(read_text(listing).split())
    labels: dict[str, str] = {}
    for line, words in words_by_line(annotations):
        if len(words) == 1:
            raise InputError(f"{annotations}, line {line}: a file without a class. Restore it.")
        labels[words[0]] = words[1]

    def image(path: Path, half: str, code: str, role: str) -> ImageRecord:
        return ImageRecord((base.relative_to(root) / half / path).as_posix(), "", code, "", role)

    tested = image_files(base / "val")
    images = [image(p, "train", p.parts[0], "train") for p in image_files(base / "train")]
    images += [image(p, "val", labels[p.name], "query") for p in tested if p.name in labels]
    known = [record for record in images if record.identity in codes]
    for names, problem in [
        (set(identities_of(images)) - codes, f"ignoring classes that {listing} does not list"),
        ({p.name for p in tested} - set(labels), f"ignoring images not in {annotations}"),
        (set(labels) - {p.name for p in tested}, f"{annotations} lists images that are missing"),
        (codes - set(identities_of(known)), f"{listing} lists classes that are missing"),
    ]:
        if names:
            warn(f"{problem}: {format_list(sorted(names))}", "incomplete-dataset")
    return _check_classes(root, known)


def _check_classes(root: Path, images: list[ImageRecord]) -> list[ImageRecord]:
    trained, tested = (set(identities_of(with_role(images, role))) for role in ("train", "query"))
    if untrained := sorted(tested - trained):
        raise InputError(
            f"data.root: {root} has test images, but no training images, of "
            f"{format_list(untrained)}. Unpack the whole dataset there.",
            "incomplete-dataset",
        )
    if lacking := sorted(trained - tested):
        warn(f"{root} has no test images of {format_list(lacking)}", "incomplete-dataset")
    return images


def thinned(images: Sequence[ImageRecord], per_class: PerClass) -> list[ImageRecord]:
    """Keep at most so many images of each class, chosen by a hash of their paths."""
    groups = defaultdict(list)
    for image in images:
        groups[image.role, image.identity].append(image.path)
    limits = {"train": per_class.train, "query": per_class.test}
    kept = {
        path
        for (role, _), paths in groups.items()
        for path in (shuffled(paths, 0, "subset")[: limits[role]] if limits[role] else paths)
    }
    return [image for image in images if image.path in kept]

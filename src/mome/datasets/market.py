"""The layout of Market-1501 (Zheng et al., ICCV 2015), whose file names other datasets share."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from mome.base.errors import InputError, format_list
from mome.base.progress import warn
from mome.datasets.ambiguous import AmbiguousLayout
from mome.datasets.counts import PUBLISHED, compare_counts, resembles
from mome.datasets.generator import ensure_generated
from mome.datasets.labels import DISTRACTOR, JUNK
from mome.datasets.manifest import ImageRecord
from mome.datasets.patterns import Pattern
from mome.datasets.source import Source
from mome.datasets.walk import is_image

_NAME = Pattern("{identity,-1|[0-9]+}_c{camera,[0-9]+}*")


class Layout(NamedTuple):
    folders: dict[str, tuple[str, ...]]  # the names that each role's folder may have
    archives: tuple[str, ...]  # the folders that those may be in
    example: str


_MARKET = Layout(
    {
        "train": ("bounding_box_train", "train"),
        "query": ("query",),
        "gallery": ("bounding_box_test", "gallery"),
    },
    ("", "Market-1501-v15.09.15", "pytorch", "MPDD/pytorch"),
    "0002_c1s1_000451_03.jpg",
)


def parse_name(name: str) -> tuple[str, str] | None:
    """Return the identity and the camera in a file's name, if it has them."""
    fields = _NAME.read(name)
    return (fields["identity"], str(int(fields["camera"]))) if fields else None


def read(source: Source) -> list[ImageRecord]:
    """List the images. Only a dataset that looks like Market-1501 is held to its counts."""
    images = read_layout(source, _MARKET)
    folder = (source.root / images[0].path).parent.parent.name.lower()
    if "market1501" in re.sub("[-_ ]", "", folder) or resembles(images, PUBLISHED["market"]):
        compare_counts(images, PUBLISHED["market"])
    return images


def read_generated(source: Source) -> list[ImageRecord]:
    ensure_generated(source.root, source.data.generated)
    return read_layout(source, _MARKET)


def read_layout(source: Source, layout: Layout) -> list[ImageRecord]:
    """List the training, query and gallery images, in a fixed order."""
    root = source.root
    train, query, gallery = (names[0] for names in layout.folders.values())
    if not root.is_dir():
        raise InputError(
            f"data.root: there is no folder {root}. Set it to the folder that holds "
            f"{train}, {query} and {gallery}."
        )
    bases = (root / inner for inner in layout.archives)
    base = next((b for b in bases if (b / train).is_dir() or (b / query).is_dir()), root)
    images = [image for role in layout.folders for image in _read_role(root, base, role, layout)]
    zeros = [image for image in images if image.identity == DISTRACTOR and image.role != "gallery"]
    if zeros and source.data.nobody is None:
        raise AmbiguousLayout(
            f"data.root: {DISTRACTOR} marks distractors in this layout, but has {len(zeros):,} "
            f"training or query images, such as {zeros[0].path}. They would be left out.",
            "ambiguous-labels",
            {"nobody": [JUNK]},
            {"nobody": [JUNK, DISTRACTOR]},
        )
    return images


def _read_role(root: Path, base: Path, role: str, layout: Layout) -> list[ImageRecord]:
    remedy = "Unpack the whole dataset there, or correct the setting."
    folder = next((base / name for name in layout.folders[role] if (base / name).is_dir()), None)
    if folder is None:
        names = " or ".join(layout.folders[role])
        raise InputError(f"data.root: {base} has no folder {names}. {remedy}", "incomplete-dataset")
    prefix = folder.relative_to(root).as_posix()
    images, misnamed = [], []
    for name in sorted(entry.name for entry in os.scandir(folder) if not entry.is_dir()):
        if name.startswith(".") or not is_image(name):
            continue
        if not (parsed := parse_name(name)):
            misnamed.append(name)
        elif parsed[0] != JUNK:
            images.append(ImageRecord(f"{prefix}/{name}", "", *parsed, role))
    if not images:
        raise InputError(
            f"data.root: {folder} holds no image named like {layout.example} "
            f"(identity, then camera). {remedy}",
            "incomplete-dataset",
        )
    if misnamed:
        message = f"ignoring images not named IDENTITY_cCAMERA... in {folder}"
        warn(f"{message}: {format_list(misnamed)}", "ignored-files")
    return images

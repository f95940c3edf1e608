"""The layout of Market-1501 (Zheng et al., ICCV 2015), whose file names other datasets share."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from mome.base.errors import InputError, format_list
from mome.base.progress import log
from mome.datasets.counts import PUBLISHED, resembles, warn_of_departures
from mome.datasets.generator import ensure_generated
from mome.datasets.labels import DISTRACTOR, JUNK, without_nobody
from mome.datasets.layouts.ambiguous import AmbiguousLayout
from mome.datasets.manifest import ImageRecord
from mome.datasets.patterns import Pattern
from mome.datasets.source import Source
from mome.datasets.walk import is_image

FOLDERS = {
    "train": ("bounding_box_train", "train"),
    "query": ("query",),
    "gallery": ("bounding_box_test", "gallery"),
}

_NAME = Pattern("{identity,-1|[0-9]+}_c{camera,[0-9]+}*")


class Layout(NamedTuple):
    folders: dict[str, tuple[str, ...]]  # the names that each role's may have
    archives: tuple[str, ...]  # the folders that those may be in
    example: str


_MARKET = Layout(
    FOLDERS, ("", "Market-1501-v15.09.15", "pytorch", "MPDD/pytorch"), "0002_c1s1_000451_03.jpg"
)


def parse_name(name: str) -> tuple[str, str] | None:
    """The identity and camera in a file's name."""
    found = _NAME.read(name)
    return (found["identity"], str(int(found["camera"]))) if found else None


def read(source: Source) -> list[ImageRecord]:
    """Other datasets borrow the layout, and their counts are not compared with Market-1501's."""
    images = read_layout(source, _MARKET)
    folder = (source.root / images[0].path).parent.parent.name.lower()
    if "market1501" in re.sub("[-_ ]", "", folder) or resembles(images, PUBLISHED["market"]):
        warn_of_departures(images, PUBLISHED["market"])
    return images


def read_generated(source: Source) -> list[ImageRecord]:
    ensure_generated(source.root, source.data.generated)
    return read_layout(source, _MARKET)


def read_layout(source: Source, layout: Layout) -> list[ImageRecord]:
    images = _named(source.root, layout)
    odd = [image for image in images if image.identity == DISTRACTOR and image.role != "gallery"]
    if odd and source.data.nobody is None:
        raise AmbiguousLayout(
            f"data.root: {DISTRACTOR} marks distractors in this layout, but has {len(odd):,} "
            f"training or query images, such as {odd[0].path}. They would be left out.",
            {"nobody": [JUNK]},
            {"nobody": [JUNK, DISTRACTOR]},
        )
    return images


def read_market(root: Path) -> list[ImageRecord]:
    return read_named(root, _MARKET)


def read_named(root: Path, layout: Layout) -> list[ImageRecord]:
    """Every image under `root`, in a fixed order, with its digest left blank."""
    return without_nobody(_named(root, layout), [DISTRACTOR])


def _named(root: Path, layout: Layout) -> list[ImageRecord]:
    train, query, gallery = (names[0] for names in layout.folders.values())
    if not root.is_dir():
        raise InputError(
            f"data.root: there is no folder {root}. Set it to the folder that holds "
            f"{train}, {query} and {gallery}."
        )
    bases = (root / inner for inner in layout.archives)
    base = next((one for one in bases if (one / train).is_dir() or (one / query).is_dir()), root)
    return [image for role in layout.folders for image in _read_role(root, base, role, layout)]


def _read_role(root: Path, base: Path, role: str, layout: Layout) -> list[ImageRecord]:
    folder = next((base / name for name in layout.folders[role] if (base / name).is_dir()), None)
    if folder is None:
        raise InputError(
            f"data.root: {base} has no folder {' or '.join(layout.folders[role])}. "
            "Unpack the whole dataset there, or correct the setting."
        )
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
            "(identity, then camera). Unpack the whole dataset there, or correct the setting."
        )
    if misnamed:
        log.warning(
            f"ignoring images not named IDENTITY_cCAMERA... in {folder}: {format_list(misnamed)}"
        )
    return images

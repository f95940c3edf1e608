"""The layout of Market-1501 (Zheng et al., ICCV 2015), whose file names other datasets share."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from mome.base.errors import InputError, some
from mome.base.progress import log
from mome.datasets.manifest import Image

FOLDERS = {
    "train": ("bounding_box_train", "train"),
    "query": ("query",),
    "gallery": ("bounding_box_test", "gallery"),
}
JUNK = "-1"  # a bad detection: counts neither for nor against, so it is dropped
DISTRACTOR = "0000"  # nobody: stays in the gallery as a wrong answer. "0" is a real identity.

_SUFFIXES = (".jpg", ".jpeg", ".png")
_NAME = re.compile(r"(-1|[0-9]+)_c([0-9]+)")


class Layout(NamedTuple):
    folders: dict[str, tuple[str, ...]]  # the names that each role's may have
    archives: tuple[str, ...]  # the folders that those may be in
    example: str


_MARKET = Layout(
    FOLDERS, ("", "Market-1501-v15.09.15", "pytorch", "MPDD/pytorch"), "0002_c1s1_000451_03.jpg"
)


def parse_name(name: str) -> tuple[str, str] | None:
    """The identity and camera in a file's name."""
    match = _NAME.match(name)
    return (match[1], str(int(match[2]))) if match else None


def read_market(root: Path) -> list[Image]:
    return read_named(root, _MARKET)


def read_named(root: Path, layout: Layout) -> list[Image]:
    """Every image under `root`, in a fixed order, with its digest left blank."""
    train, query, gallery = (names[0] for names in layout.folders.values())
    if not root.is_dir():
        raise InputError(
            f"data.root: there is no folder {root}. Set it to the folder that holds "
            f"{train}, {query} and {gallery}."
        )
    bases = (root / inner for inner in layout.archives)
    base = next((one for one in bases if (one / train).is_dir() or (one / query).is_dir()), root)
    return [image for role in layout.folders for image in _read_role(root, base, role, layout)]


def _read_role(root: Path, base: Path, role: str, layout: Layout) -> list[Image]:
    folder = next((base / name for name in layout.folders[role] if (base / name).is_dir()), None)
    if folder is None:
        raise InputError(
            f"data.root: {base} has no folder {' or '.join(layout.folders[role])}. "
            "Unpack the whole dataset there, or correct the setting."
        )
    prefix = folder.relative_to(root).as_posix()
    images, misnamed = [], []
    for name in sorted(entry.name for entry in os.scandir(folder) if not entry.is_dir()):
        if name.startswith(".") or not name.lower().endswith(_SUFFIXES):
            continue
        if not (parsed := parse_name(name)):
            misnamed.append(name)
        elif parsed[0] != JUNK and (parsed[0] != DISTRACTOR or role == "gallery"):
            images.append(Image(f"{prefix}/{name}", "", *parsed, role))
    if not images:
        raise InputError(
            f"data.root: {folder} holds no image named like {layout.example} "
            "(identity, then camera). Unpack the whole dataset there, or correct the setting."
        )
    if misnamed:
        log.warning(f"ignoring images not named IDENTITY_cCAMERA... in {folder}: {some(misnamed)}")
    return images

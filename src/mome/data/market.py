"""The layout of Market-1501 (Zheng et al., ICCV 2015), which the Multi-pose Dog Dataset shares.

| Role    | Market-1501 images | Identities             |
|---------|--------------------|------------------------|
| train   | 12,936             | 751                    |
| query   | 3,368              | 750                    |
| gallery | 15,913             | 750 and the distractor |
"""

import os
import re
from pathlib import Path

from mome.data.manifest import Image
from mome.errors import InputError, some
from mome.progress import log

FOLDERS = {
    "train": ("bounding_box_train", "train"),
    "query": ("query",),
    "gallery": ("bounding_box_test", "gallery"),
}
JUNK = "-1"  # a bad detection: counts neither for nor against, so it is dropped
DISTRACTOR = "0000"  # nobody: stays in the gallery as a wrong answer. "0" is a real identity.

_ARCHIVES = ("", "Market-1501-v15.09.15", "pytorch", "MPDD/pytorch")
_SUFFIXES = (".jpg", ".jpeg", ".png")
_NAME = re.compile(r"(-1|[0-9]+)_c([0-9]+)")


def parse_name(name: str) -> tuple[str, str] | None:
    """The identity and camera in a file's name."""
    match = _NAME.match(name)
    return (match[1], str(int(match[2]))) if match else None


def read_market(root: Path) -> list[Image]:
    """Every image under `root`, in a fixed order, with its digest left blank."""
    if not root.is_dir():
        raise InputError(
            f"data.root: there is no folder {root}. Set it to the folder that holds "
            "bounding_box_train, query and bounding_box_test."
        )
    base = next((root / inner for inner in _ARCHIVES if (root / inner / "query").is_dir()), root)
    return [image for role in FOLDERS for image in _read_role(root, base, role)]


def _read_role(root: Path, base: Path, role: str) -> list[Image]:
    folder = next((base / name for name in FOLDERS[role] if (base / name).is_dir()), None)
    if folder is None:
        raise InputError(
            f"data.root: {base} has no folder {' or '.join(FOLDERS[role])}. "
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
            f"data.root: {folder} holds no image named like 0002_c1s1_000451_03.jpg "
            "(identity, then camera). Unpack the whole dataset there, or correct the setting."
        )
    if misnamed:
        log.warning(f"ignoring images not named IDENTITY_cCAMERA... in {folder}: {some(misnamed)}")
    return images

"""Whose photo a file is, when links give it several names."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from mome.base.files import real
from mome.datasets.manifest import Image

_MOST_LINKS = 40  # where the system gives up too


def borrowed(root: Path, images: Sequence[Image]) -> set[Image]:
    """The images that are only links to a file which another identity holds more directly."""

    @cache
    def followed(path: str, allowed: int = _MOST_LINKS) -> tuple[int, int]:
        """How many links lead to a path, and how deep in it the first one is."""
        parent = os.path.dirname(path)  # noqa: PTH120
        links, depth = followed(parent, allowed) if parent != path else (0, 0)
        if allowed and os.path.islink(path):  # noqa: PTH114
            target = os.path.normpath(real(Path(parent)) / Path(path).readlink())
            return links + 1 + followed(target, allowed - 1)[0], depth or path.count(os.sep)
        return links, depth

    base = real(root)
    ways = {image: followed(os.path.normpath(f"{base}/{image.path}")) for image in images}
    if not any(links for links, _ in ways.values()):
        return set()
    names = defaultdict(list)
    for image in images:
        names[real(base / image.path)].append(image)
    found: set[Image] = set()
    for sharing in names.values():
        nearest = min(map(ways.__getitem__, sharing))
        owners = {image.identity for image in sharing if ways[image] == nearest}
        found.update(image for image in sharing if image.identity not in owners)
    return found

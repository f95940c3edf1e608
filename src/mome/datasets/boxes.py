"""Bounding boxes in frames. A crop's path records its box, so a list of images shows overlaps."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from mome.datasets.manifest import ImageRecord

_ABOVE = "_above_"  # stands for ".." in a crop's path
_CROP = re.compile(r"(.+)@(?:x(-?\d+)y(-?\d+)w(\d+)h(\d+)|whole)\.bmp", re.DOTALL)


class Box(NamedTuple):
    x: int
    y: int
    w: int
    h: int

    def overlaps(self, other: "Box") -> bool:
        across = self.x < other.x + other.w and other.x < self.x + self.w
        return across and self.y < other.y + other.h and other.y < self.y + self.h


WHOLE = Box(0, 0, 2**31, 2**31)


def crop_path(frame: str, box: Box) -> str:
    """Name a crop. It is a BMP file, whose bytes do not depend on a compressor's version."""
    inside = "/".join(_ABOVE if part == ".." else part for part in frame.split("/"))
    return f"{inside}@{'whole' if box == WHOLE else 'x{}y{}w{}h{}'.format(*box)}.bmp"


def cut_from(path: str) -> tuple[str, Box] | None:
    """Return the frame and the box that a crop came from, or None if this is not a crop."""
    if "@" not in path or not (match := _CROP.fullmatch(path)):
        return None
    frame = "/".join(".." if part == _ABOVE else part for part in match[1].split("/"))
    return frame, Box(*map(int, match.groups()[1:])) if match[2] else WHOLE


def overlaps(
    images: Iterable[ImageRecord], is_forgotten: Callable[[str], bool]
) -> Iterator[tuple[str, ImageRecord]]:
    """Yield each forgotten identity with each crop of someone else that may show part of them."""
    frames = defaultdict(list)
    for image in images:
        if cut := cut_from(image.path):
            frames[cut[0]].append((cut[1], image))
    for crops in frames.values():
        for their_box, forgotten in (crop for crop in crops if is_forgotten(crop[1].identity)):
            for box, image in crops:
                if box.overlaps(their_box) and not is_forgotten(image.identity):
                    yield forgotten.identity, image


def crops_showing(images: Iterable[ImageRecord], is_forgotten: Callable[[str], bool]) -> set[str]:
    """Return the digests of those crops, which are excluded just as copies of a photo are."""
    return {image.sha256 for _, image in overlaps(images, is_forgotten)} - {""}

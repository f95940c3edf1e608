"""This module answers whether a model, a list or a file saw someone who is now forgotten.

Privacy depends on that answer, so every part of the product gets it from `saw_forgotten`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from mome.datasets.manifest import ImageRecord


@dataclass(frozen=True)
class Exposure:
    """An exposure is true unless its answer is no, so an `if` treats unknown as yes."""

    answer: Literal["yes", "no", "unknown"]
    images: frozenset[ImageRecord] = frozenset()  # the forgotten images that were seen

    def __bool__(self) -> bool:
        return self.answer != "no"


def saw_forgotten(
    lists: Iterable[Iterable[ImageRecord] | None], is_forgotten: Callable[[ImageRecord], bool]
) -> Exposure:
    """Return whether something that was made from these lists of images saw a forgotten one.

    `None` stands for a list that cannot be found. The answer is no only if there is at least one
    list, every list is there, and none of them holds a forgotten image.
    """
    lists = list(lists)
    if seen := frozenset(image for images in lists for image in filter(is_forgotten, images or ())):
        return Exposure("yes", seen)
    return Exposure("no" if lists and None not in lists else "unknown")

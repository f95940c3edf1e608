"""Planted violations: training sets that secretly keep some of the people to be forgotten."""

from collections.abc import Iterable, Sequence
from typing import Literal

from mome.datasets.manifest import ImageRecord, identities_of, shuffled, with_role
from mome.datasets.splits.roles import kept_images


def kept_identities(forgotten: Iterable[str], percent: int, seed: int) -> list[str]:
    """Choose at least one identity. A larger violation keeps everyone that a smaller one does."""
    order = shuffled(forgotten, seed, "violation")
    return order[: -(-percent * len(order) // 100)]


def planted_images(
    roles: Sequence[ImageRecord], percent: int, keep: int | Literal["all"], seed: int
) -> list[ImageRecord]:
    """Return the retain set, with as many images of each kept identity as a retained one has."""
    forget = with_role(roles, "forget")
    chosen = set(kept_identities(identities_of(forget), percent, seed))
    kept = kept_images((image for image in forget if image.identity in chosen), keep, seed)
    return [image for image in roles if image.role == "retain" or image.path in kept]


def violation_of(name: str) -> tuple[int, bool]:
    """Parse a name such as `5_hidden`: the percent kept, and whether their class weights went."""
    percent, _, kind = name.partition("_")
    return int(percent), kind == "hidden"

"""Deciding who is forgotten, and which images the others keep.

Every draw is a sort by a hash of the seed and the thing drawn, so the images that a person keeps
do not depend on who else is in the data.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

from mome.base.errors import InputError
from mome.base.files import digest_text
from mome.config.data import Split
from mome.datasets.boxes import crops_showing
from mome.datasets.manifest import MODALITIES, ImageRecord, identities_of, shuffled, with_role

FULL = ("retain", "held_out", "forget")
"""Original trains on these roles. The others are control, validation, query, gallery, excluded."""


class Exclusions(NamedTuple):
    """People who may never be retained, and the digests of their photos, wherever filed."""

    identities: frozenset[str] = frozenset()
    images: frozenset[str] = frozenset()


NOBODY = Exclusions()


def kept_images(images: Iterable[ImageRecord], keep: int | Literal["all"], seed: int) -> set[str]:
    """Draw the paths of `keep` images of each identity, or of each of its modalities."""

    def draw(path: str) -> str:
        # Only the folder and the file count, so it does not matter how deep `data.root` points.
        return digest_text(f"{seed}/keep/{'/'.join(path.split('/')[-2:])}")

    groups = defaultdict(list)
    for image in images:
        modality = image.camera if image.camera in MODALITIES else ""
        groups[image.identity, modality].append(image.path)
    limit = None if keep == "all" else keep
    return {path for paths in groups.values() for path in sorted(paths, key=draw)[:limit]}


def ceil_share(fraction: float, count: int) -> int:
    """Round a share up, reading the fraction as written: 0.07 of 100 is 7, and not 8."""
    return math.ceil(Fraction(str(fraction)) * count)


def assign_roles(
    manifest: Sequence[ImageRecord],
    split: Split,
    seed: int,
    request: Collection[str] | None = None,
    earlier: Exclusions = NOBODY,
) -> list[ImageRecord]:
    """Give each training image its specific role, and exclude requesters from the test set.

    Without a `request`, the forgotten people are drawn at random. `earlier` holds the people and
    photos that may not be retained, whatever is drawn.
    """
    train = with_role(manifest, "train")
    not_retained = _draw(identities_of(train), split, seed, request)
    not_retained |= dict.fromkeys(earlier.identities, "forget")
    forget = {identity for identity, role in not_retained.items() if role == "forget"}
    excluded = {image.sha256 for image in manifest if image.identity in forget} | earlier.images
    excluded |= {image.sha256 for image in train if image.identity in not_retained}
    excluded |= crops_showing(manifest, not_retained.__contains__)

    survivors = (i for i in train if i.identity not in not_retained and i.sha256 not in excluded)
    kept = kept_images(survivors, split.keep, seed)
    # A deleted class's test images stay, to show that it is gone. A requested person's do not.
    asked = Exclusions(earlier.identities.union(request or ()), earlier.images)
    unwanted = asked if with_role(manifest, "gallery") else NOBODY

    def role(image: ImageRecord) -> str:
        if image.role != "train":
            theirs = image.identity in unwanted.identities or image.sha256 in unwanted.images
            return "excluded" if theirs else image.role
        if image.identity in not_retained:
            return not_retained[image.identity]
        if image.sha256 in excluded:
            return "excluded"
        return "retain" if image.path in kept else "held_out"

    return [image._replace(role=role(image)) for image in manifest]


def _draw(
    identities: list[str], split: Split, seed: int, request: Collection[str] | None
) -> dict[str, str]:
    """Return the role of each identity that is not retained."""
    if request is None:
        drawn = shuffled(identities, seed, "forget")[: ceil_share(split.fraction, len(identities))]
        pool, what = drawn, "drawn for deletion"
    else:
        drawn = list(request)
        pool, what = sorted(set(identities) - set(request)), "not named in the request"
    roles = dict.fromkeys(drawn, "forget")
    for key, role in (("controls", "control"), ("validation", "validation")):
        count = getattr(split, key)
        if count and count >= len(pool):
            raise InputError(
                f"split.{key} is {count}, but only {len(pool)} identities are {what}. Lower it.",
                "too-few-identities",
            )
        order = shuffled(pool, seed, role)
        roles |= dict.fromkeys(order[:count], role)
        pool, what = order[count:], f"{what} and not controls" if count else what
    return roles

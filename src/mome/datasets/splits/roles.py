"""Who is forgotten, and which images the others keep.

Every draw is a sort by a hash of the seed and the thing drawn, so the images that a survivor keeps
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
"""The roles that Original trains on.

The rest: `control`, `validation`, `query`, `gallery` and `excluded`."""


class Exclusions(NamedTuple):
    """People who may never be retained, and the digests of their photos, wherever filed."""

    identities: frozenset[str] = frozenset()
    images: frozenset[str] = frozenset()


NOBODY = Exclusions()


def kept_paths(paths: Iterable[str], keep: int | Literal["all"], seed: int) -> list[str]:
    """Drawn by folder and file name, so that it does not matter how deep `data.root` points."""

    def key(path: str) -> str:
        return digest_text(f"{seed}/keep/{'/'.join(path.split('/')[-2:])}")

    return sorted(paths, key=key)[: None if keep == "all" else keep]


def kept_images(images: Iterable[ImageRecord], keep: int | Literal["all"], seed: int) -> set[str]:
    """The paths of `keep` images of each identity; where there are modalities, of each of those."""
    groups = defaultdict(list)
    for image in images:
        groups[image.identity, image.camera if image.camera in MODALITIES else ""].append(
            image.path
        )
    return {path for paths in groups.values() for path in kept_paths(paths, keep, seed)}


def ceil_share(fraction: float, count: int) -> int:
    """ceil(fraction x count), reading the fraction as written: 0.07 of 100 is 7, not 8."""
    return math.ceil(Fraction(str(fraction)) * count)


def assign_roles(
    manifest: Sequence[ImageRecord],
    split: Split,
    seed: int,
    request: Collection[str] | None = None,
    earlier: Exclusions = NOBODY,
) -> list[ImageRecord]:
    """The manifest with each training image's role made specific."""
    train = with_role(manifest, "train")
    gone = _draw(identities_of(train), split, seed, request)
    gone |= dict.fromkeys(earlier.identities, "forget")
    forget = {identity for identity, role in gone.items() if role == "forget"}
    barred = {image.sha256 for image in manifest if image.identity in forget} | earlier.images
    barred |= {image.sha256 for image in train if image.identity in gone}
    barred |= crops_showing(manifest, gone.__contains__)

    survivors = (i for i in train if i.identity not in gone and i.sha256 not in barred)
    kept = kept_images(survivors, split.keep, seed)
    # A deleted class's test images stay, to show that it is gone. A requested person's do not.
    asked = Exclusions(earlier.identities.union(request or ()), earlier.images)
    unwanted = asked if with_role(manifest, "gallery") else NOBODY

    def role(image: ImageRecord) -> str:
        if image.role != "train":
            theirs = image.identity in unwanted.identities or image.sha256 in unwanted.images
            return "excluded" if theirs else image.role
        if image.identity in gone:
            return gone[image.identity]
        if image.sha256 in barred:
            return "excluded"
        return "retain" if image.path in kept else "held_out"

    return [image._replace(role=role(image)) for image in manifest]


def _draw(
    identities: list[str], split: Split, seed: int, request: Collection[str] | None
) -> dict[str, str]:
    """The role of each identity that is not retained."""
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
                f"split.{key} is {count}, but only {len(pool)} identities are {what}. Lower it."
            )
        order = shuffled(pool, seed, role)
        roles |= dict.fromkeys(order[:count], role)
        pool, what = order[count:], f"{what} and not controls" if count else what
    return roles

"""Who is forgotten, and which images the others keep.

Every draw is a sort by a hash of the seed and the thing drawn, so the images that a survivor keeps
do not depend on who else is in the data.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from fractions import Fraction
from typing import Literal

from mome.config.schema import Split
from mome.data.manifest import Image, having, identities_of
from mome.errors import InputError
from mome.files import digest_text

FULL = ("retain", "held_out", "forget")
"""The roles that Original trains on. The rest: `control`, `query`, `gallery` and `excluded`."""


def shuffled(names: Iterable[str], seed: int, purpose: str) -> list[str]:
    return sorted(names, key=lambda name: digest_text(f"{seed}/{purpose}/{name}"))


def kept_paths(paths: Iterable[str], keep: int | Literal["all"], seed: int) -> list[str]:
    """Drawn by folder and file name, so that it does not matter how deep `data.root` points."""

    def key(path: str) -> str:
        return digest_text(f"{seed}/keep/{'/'.join(path.split('/')[-2:])}")

    return sorted(paths, key=key)[: None if keep == "all" else keep]


def ceil_share(fraction: float, count: int) -> int:
    """ceil(fraction x count), reading the fraction as written: 0.07 of 100 is 7, not 8."""
    return math.ceil(Fraction(str(fraction)) * count)


def assign_roles(
    manifest: Sequence[Image], split: Split, seed: int, request: Collection[str] | None = None
) -> list[Image]:
    """The manifest with each training image's role made specific."""
    train = having(manifest, "train")
    forget, controls = _draw(identities_of(train), split, seed, request)
    gone = forget | controls
    barred = {image.sha256 for image in manifest if image.identity in forget}
    barred |= {image.sha256 for image in train if image.identity in controls}

    candidates = defaultdict(list)
    for image in train:
        if image.identity not in gone and image.sha256 not in barred:
            candidates[image.identity].append(image.path)
    kept = {path for paths in candidates.values() for path in kept_paths(paths, split.keep, seed)}

    def role(image: Image) -> str:
        if image.role != "train":
            return "excluded" if request and image.identity in forget else image.role
        if image.identity in gone:
            return "forget" if image.identity in forget else "control"
        if image.sha256 in barred:
            return "excluded"
        return "retain" if image.path in kept else "held_out"

    return [image._replace(role=role(image)) for image in manifest]


def _draw(
    identities: list[str], split: Split, seed: int, request: Collection[str] | None
) -> tuple[set[str], set[str]]:
    if request is None:
        drawn = shuffled(identities, seed, "forget")[: ceil_share(split.fraction, len(identities))]
        pool, what = drawn, "drawn for deletion"
    else:
        drawn = list(request)
        pool, what = sorted(set(identities) - set(request)), "not named in the request"
    if split.controls and split.controls >= len(pool):
        raise InputError(
            f"split.controls is {split.controls}, but only {len(pool)} identities are {what}. "
            "Lower it."
        )
    controls = set(shuffled(pool, seed, "control")[: split.controls])
    return set(drawn) - controls, controls

"""Other ways to cut one `full` set into `forget` and `retain`, for the experiments."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from mome.base.errors import InputError
from mome.base.files import digest_text
from mome.datasets.manifest import (
    ImageRecord,
    cameras_of,
    identities_of,
    plain_camera,
    shuffled,
    with_role,
)
from mome.datasets.splits.roles import FULL, kept_images

_MOST_KEPT = 8


def recut(
    roles: Sequence[ImageRecord],
    protocol: str,
    keep: int | Literal["all"],
    identities: int,
    seed: int,
) -> list[ImageRecord]:
    """Redivide `full` into forget and retain sets. Original and the test set stay as they are.

    `unthinned` keeps every image of the survivors. `identity` does too, and forgets `identities`
    people. `camera` forgets the first camera's images, and `imbalanced` all but 1 to 8 images of
    each identity: under those two, nobody leaves.
    """
    full = with_role(roles, *FULL)
    forget = {image.path for image in _forgotten(full, protocol, identities, seed)}
    if not forget or len(forget) == len(full):
        raise InputError(
            f"experiments.skew: the {protocol} skew would forget "
            f"{'every image' if forget else 'no image'} of this data. List the other skews only, "
            "or lower experiments.skew_identities.",
            "degenerate-skew",
        )
    forgotten = {image.sha256 for image in full if image.path in forget}
    survivors = [image for image in full if image.sha256 not in forgotten]
    kept = kept_images(survivors, keep if protocol == "camera" else "all", seed)

    def role(image: ImageRecord) -> str:
        if image.role not in FULL:
            return image.role
        if image.sha256 in forgotten:
            return "forget"
        return "retain" if image.path in kept else "held_out"

    return [image._replace(role=role(image)) for image in roles]


def _forgotten(
    full: Sequence[ImageRecord], protocol: str, identities: int, seed: int
) -> list[ImageRecord]:
    if protocol == "unthinned":
        return with_role(full, "forget")
    if protocol == "identity":
        gone = set(shuffled(identities_of(full), seed, "forget")[:identities])
        return [image for image in full if image.identity in gone]
    if protocol == "camera":
        first = plain_camera(cameras_of(full)[0])
        return [image for image in full if plain_camera(image.camera) == first]
    by_identity = defaultdict(list)
    for image in full:
        by_identity[image.identity].append(image)
    kept: set[str] = set()
    for identity, images in by_identity.items():
        count = 1 + int(digest_text(f"{seed}/imbalance/{identity}"), 16) % _MOST_KEPT
        kept |= kept_images(images, count, seed)
    return [image for image in full if image.path not in kept]

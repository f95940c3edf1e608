"""Queries and a gallery for data that comes without any, by a keyed draw."""

from collections import defaultdict
from collections.abc import Sequence

from mome.base.files import digest_text
from mome.datasets.manifest import ImageRecord, cameras_of
from mome.datasets.splits.roles import ceil_share

_FEWEST = 2  # test identities: with one, any ranking is perfect
_QUERY_SHARE = 4  # one image in this many


def held_out_roles(images: Sequence[ImageRecord], fraction: float, seed: int) -> dict[str, str]:
    """`query` or `gallery`, by path. Pass only images that may be retained.

    Each identity's own hash decides, so a later request moves nobody else, unless that would leave
    too few in the test set or far too many.
    """
    grouped, findable = _grouped(images)
    if not fraction or len(findable) < _FEWEST:
        return {}
    draws = {name: int(digest_text(f"{seed}/test/{name}")[:12], 16) / 16**12 for name in findable}
    drawn = sum(draw < fraction for draw in draws.values())
    count = max(_FEWEST, min(drawn, ceil_share(2 * fraction, len(findable))))

    chosen = sorted(findable, key=draws.__getitem__)[:count]
    return {path: role for name in chosen for path, role in _divided(grouped[name], seed).items()}


def divided_roles(images: Sequence[ImageRecord], seed: int) -> dict[str, str]:
    """The same for a test set that the data names. Whoever cannot be found asks nothing."""
    grouped, findable = _grouped(images)
    roles = {image.path: "gallery" for image in images}
    for identity in findable:
        roles |= _divided(grouped[identity], seed)
    return roles


def _grouped(images: Sequence[ImageRecord]) -> tuple[dict[str, list[ImageRecord]], list[str]]:
    """Each identity's images, and the identities that have two to match."""
    grouped = defaultdict(list)
    for image in images:
        grouped[image.identity].append(image)
    several = len(cameras_of(images)) > 1
    return grouped, [
        identity
        for identity, own in grouped.items()
        if len({image.camera if several else image.sha256 for image in own}) > 1
    ]


def _divided(images: Sequence[ImageRecord], seed: int) -> dict[str, str]:
    own = sorted(images, key=lambda image: digest_text(f"{seed}/query/{image.sha256}"))
    # Queries share a camera, so that the others' images are left to be found.
    asking = [image for image in own if image.camera == own[0].camera]
    roles = {image.path: "gallery" for image in own}
    return roles | {image.path: "query" for image in asking[: max(1, len(own) // _QUERY_SHARE)]}

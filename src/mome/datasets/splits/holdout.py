"""Drawing queries and a gallery for data that comes without them."""

from collections import defaultdict
from collections.abc import Sequence

from mome.base.files import digest_text
from mome.datasets.manifest import ImageRecord, cameras_of
from mome.datasets.splits.roles import ceil_share

_FEWEST = 2  # With one test identity, any ranking is perfect.
_QUERY_SHARE = 4  # One image in this many is a query.


def held_out_roles(images: Sequence[ImageRecord], fraction: float, seed: int) -> dict[str, str]:
    """Map the paths of a new test set to `query` or `gallery`. Pass only retainable images.

    Each identity's own hash decides, so a later request moves nobody else, unless that would leave
    too few in the test set or far too many.
    """
    grouped, matchable = _by_identity(images)
    if not fraction or len(matchable) < _FEWEST:
        return {}
    draws = {name: int(digest_text(f"{seed}/test/{name}")[:12], 16) / 16**12 for name in matchable}
    drawn = sum(draw < fraction for draw in draws.values())
    count = max(_FEWEST, min(drawn, ceil_share(2 * fraction, len(matchable))))

    chosen = sorted(matchable, key=draws.__getitem__)[:count]
    return {
        path: role
        for name in chosen
        for path, role in _query_or_gallery(grouped[name], seed).items()
    }


def divided_roles(images: Sequence[ImageRecord], seed: int) -> dict[str, str]:
    """Divide the data's own test set. Identities with no possible match get no queries."""
    grouped, matchable = _by_identity(images)
    roles = {image.path: "gallery" for image in images}
    for identity in matchable:
        roles |= _query_or_gallery(grouped[identity], seed)
    return roles


def _by_identity(images: Sequence[ImageRecord]) -> tuple[dict[str, list[ImageRecord]], list[str]]:
    """Return each identity's images, and the identities that have two images to match."""
    grouped = defaultdict(list)
    for image in images:
        grouped[image.identity].append(image)
    several = len(cameras_of(images)) > 1
    return grouped, [
        identity
        for identity, shots in grouped.items()
        if len({image.camera if several else image.sha256 for image in shots}) > 1
    ]


def _query_or_gallery(images: Sequence[ImageRecord], seed: int) -> dict[str, str]:
    order = sorted(images, key=lambda image: digest_text(f"{seed}/query/{image.sha256}"))
    # Queries share a camera, so that the other cameras' images are left to match them.
    queries = [image for image in order if image.camera == order[0].camera]
    roles = {image.path: "gallery" for image in order}
    return roles | {image.path: "query" for image in queries[: max(1, len(order) // _QUERY_SHARE)]}

"""The sizes that each dataset's authors published, and how a user's copy differs from them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mome.base.errors import format_list
from mome.base.progress import warn
from mome.datasets.labels import DISTRACTOR
from mome.datasets.manifest import ImageRecord, with_role


class Published(NamedTuple):
    name: str
    sizes: dict[str, tuple[int, int]]  # the numbers of images and identities, by role
    balanced: bool = False  # whether every identity has the same number of images


PUBLISHED = {
    "market": Published(
        "Market-1501", {"train": (12_936, 751), "query": (3_368, 750), "gallery": (15_913, 750)}
    ),
    "msmt17": Published(
        "MSMT17", {"train": (32_621, 1_041), "query": (11_659, 3_060), "gallery": (82_161, 3_060)}
    ),
    "veri": Published(
        "VeRi-776", {"train": (37_778, 576), "query": (1_678, 200), "gallery": (11_579, 200)}
    ),
    "regdb": Published(
        "RegDB", {"train": (4_120, 206), "query": (2_060, 206), "gallery": (2_060, 206)}, True
    ),
    "cifar10": Published("CIFAR-10", {"train": (50_000, 10), "query": (10_000, 10)}, True),
    "cifar100": Published("CIFAR-100", {"train": (50_000, 100), "query": (10_000, 100)}, True),
    "tinyimagenet": Published(
        "TinyImageNet", {"train": (100_000, 200), "query": (10_000, 200)}, True
    ),
}


def resembles(images: Sequence[ImageRecord], published: Published) -> bool:
    """Return whether any role has exactly the published number of images, or of identities."""
    roles = ((_count(images, role), sizes) for role, sizes in published.sizes.items())
    return any(counts.total() == size or len(counts) == people for counts, (size, people) in roles)


def _count(images: Sequence[ImageRecord], role: str) -> Counter[str]:
    return Counter(image.identity for image in with_role(images, role))


def compare_counts(images: Sequence[ImageRecord], published: Published) -> None:
    """Warn of each role whose counts are not the published ones."""
    has_classes = "gallery" not in published.sizes
    noun = "classes" if has_classes else "identities"
    for role, (size, identities) in published.sizes.items():
        counts = _count(images, role)
        total, people = counts.total(), len(counts) - (role == "gallery" and DISTRACTOR in counts)
        gaps = [
            f"{abs(gap):,} {what} {'missing' if gap > 0 else 'extra'}"
            for gap, what in ((size - total, "images"), (identities - people, noun))
            if gap
        ]
        if not gaps:
            continue
        uneven = [
            f"{name} has {n}" for name, n in sorted(counts.items()) if n != size // identities
        ]
        if published.balanced and uneven:
            gaps.append(f"of {size // identities:,} each, {format_list(uneven, 3)}")
        warn(
            f"data.root: {'test' if has_classes and role == 'query' else role} has {total:,} "
            f"images of {people:,} {noun}, where {published.name} has {size:,} of "
            f"{identities:,}: {'; '.join(gaps)}.",
            "unexpected-counts",
        )

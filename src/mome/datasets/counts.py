"""The sizes that each dataset's authors published, and how a copy falls short of them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mome.base.errors import format_list
from mome.base.progress import log
from mome.datasets.labels import DISTRACTOR
from mome.datasets.manifest import ImageRecord, with_role


class Published(NamedTuple):
    name: str
    sizes: dict[str, tuple[int, int]]  # by role: images, and identities
    balanced: bool = False  # every identity has as many images


PUBLISHED = {
    "market": Published(
        "Market-1501", {"train": (12_936, 751), "query": (3_368, 750), "gallery": (15_913, 750)}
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


def departures(images: Sequence[ImageRecord], dataset: str) -> list[str]:
    """A sentence for each role whose counts are not the published ones."""
    return _departures(images, PUBLISHED[dataset]) if dataset in PUBLISHED else []


def warn_of_departures(images: Sequence[ImageRecord], published: Published) -> None:
    for departure in _departures(images, published):
        log.warning(f"data.root: {departure}")


def resembles(images: Sequence[ImageRecord], published: Published) -> bool:
    """Whether any role has exactly the published number of images, or of identities."""
    counted = ((_counted(images, role), sizes) for role, sizes in published.sizes.items())
    return any(each.total() == size or len(each) == people for each, (size, people) in counted)


def _counted(images: Sequence[ImageRecord], role: str) -> Counter[str]:
    return Counter(image.identity for image in with_role(images, role))


def _departures(images: Sequence[ImageRecord], published: Published) -> list[str]:
    classes, found = "gallery" not in published.sizes, []
    for role, (size, identities) in published.sizes.items():
        each = _counted(images, role)
        own, people = each.total(), len(each) - (role == "gallery" and DISTRACTOR in each)
        if (own, people) == (size, identities):
            continue
        noun = "classes" if classes else "identities"
        gaps = [
            f"{abs(gap):,} {what} {'missing' if gap > 0 else 'extra'}"
            for gap, what in ((size - own, "images"), (identities - people, noun))
            if gap
        ]
        short = [f"{name} has {n}" for name, n in sorted(each.items()) if n != size // identities]
        if published.balanced and short:
            gaps.append(f"of {size // identities:,} each, {format_list(short, 3)}")
        found.append(
            f"{'test' if classes and role == 'query' else role} has {own:,} images of {people:,} "
            f"{noun}, where {published.name} has {size:,} of {identities:,}: {'; '.join(gaps)}."
        )
    return found

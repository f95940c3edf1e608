"""Labels that are not a person, and names that the training and the test set both use."""

import re
from collections.abc import Collection, Sequence

from mome.datasets.manifest import ImageRecord, with_role
from mome.datasets.names import APART, normalise

JUNK = "-1"  # a bad detection: counts neither for nor against, so it is dropped
DISTRACTOR = "0000"  # nobody: stays in the gallery as a wrong answer. "0" is a real identity.

TESTED = ("query", "gallery", "test")


def is_junk(label: str) -> bool:
    """MARS pads it, as `00-1`, and pandas may write `-1.0`."""
    return bool(re.fullmatch(r"0*-1(\.0)?", label))


def without_nobody(images: Sequence[ImageRecord], labels: Collection[str]) -> list[ImageRecord]:
    """Only a gallery keeps them, under a name that the audits know to be nobody's."""
    nobody, found = set(map(normalise, labels)), []
    free = JUNK in nobody or all(image.identity != JUNK for image in images)
    for image in images:
        if image.identity not in nobody:
            found.append(image)
        elif image.role in ("gallery", "test") and not is_junk(image.identity):
            name = JUNK if free and image.identity != DISTRACTOR else image.identity
            found.append(image._replace(identity=name, role="gallery"))
    return found


def set_apart(images: Sequence[ImageRecord], nobody: Collection[str] = ()) -> list[ImageRecord]:
    """Every test identity is renamed, so that a purge of its namesake changes nothing."""
    return [
        image._replace(identity=APART + image.identity)
        if image.role in TESTED and image.identity not in nobody
        else image
        for image in images
    ]


def shared_names(images: Sequence[ImageRecord]) -> list[str]:
    """The identities that have both training and test images."""
    trained = {image.identity for image in with_role(images, "train")}
    return sorted(trained.intersection(image.identity for image in with_role(images, *TESTED)))

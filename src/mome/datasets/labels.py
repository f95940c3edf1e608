"""Labels that are not a person, and names that the training set and the test set both use."""

import re
from collections.abc import Collection, Sequence

from mome.datasets.manifest import ImageRecord, with_role
from mome.datasets.names import APART, normalise

JUNK = "-1"  # A bad detection counts neither for nor against a model, so it is dropped.
DISTRACTOR = "0000"  # A distractor stays in the gallery as a wrong answer. "0" is a real identity.

_TEST_ROLES = ("query", "gallery", "test")


def is_junk(label: str) -> bool:
    """Recognise the junk label, which MARS pads as `00-1` and pandas may write as `-1.0`."""
    return bool(re.fullmatch(r"0*-1(\.0)?", label))


def without_nobody(images: Sequence[ImageRecord], labels: Collection[str]) -> list[ImageRecord]:
    """Drop the images with these labels, except in a gallery, where they become distractors."""
    nobody, kept = set(map(normalise, labels)), []
    junk_is_unused = JUNK in nobody or all(image.identity != JUNK for image in images)
    for image in images:
        if image.identity not in nobody:
            kept.append(image)
        elif image.role in ("gallery", "test") and not is_junk(image.identity):
            name = JUNK if junk_is_unused and image.identity != DISTRACTOR else image.identity
            kept.append(image._replace(identity=name, role="gallery"))
    return kept


def prefix_test_names(
    images: Sequence[ImageRecord], nobody: Collection[str] = ()
) -> list[ImageRecord]:
    """Rename every test identity, so that it stays apart from a namesake in the training set."""
    return [
        image._replace(identity=APART + image.identity)
        if image.role in _TEST_ROLES and image.identity not in nobody
        else image
        for image in images
    ]


def shared_names(images: Sequence[ImageRecord]) -> list[str]:
    """Return the identities that have both training and test images."""
    trained = {image.identity for image in with_role(images, "train")}
    return sorted(trained & {image.identity for image in with_role(images, *_TEST_ROLES)})

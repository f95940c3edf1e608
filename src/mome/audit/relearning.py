"""Chooses the images of the relearning test, which `mome.measure.relearning` then runs."""

from collections.abc import Sequence

import numpy as np

from mome.audit.pool import AuditPool
from mome.base.errors import InputError
from mome.config.relearning import Relearning
from mome.datasets.manifest import ImageRecord, identities_of, shuffled, with_role
from mome.datasets.splits.roles import kept_images


def relearning_sets(
    roles: Sequence[ImageRecord], settings: Relearning, seed: int
) -> tuple[list[ImageRecord], list[ImageRecord], AuditPool]:
    """Return the images to train on, the images to retrieve, and the people who are retrieved.

    Half of the forgotten people are trained on. The other half are retrieved beside the controls.
    """
    if not settings.steps:
        raise InputError("relearning.steps is 0.", "relearning-off")
    if not with_role(roles, "gallery"):
        raise InputError(
            "class deletion has no unseen identities to serve as controls.", "too-few-controls"
        )
    forget = with_role(roles, "forget")
    images = [*forget, *(with_role(roles, "control") or with_role(roles, "gallery"))]
    kept = kept_images(images, settings.images, seed)
    images = [image for image in images if image.path in kept]
    everyone = AuditPool.of(np.array([image.identity for image in images]), identities_of(forget))
    forgotten, controls = (
        shuffled(everyone.identities[side].tolist(), seed, "relearning")
        for side in (everyone.forgotten, ~everyone.forgotten)
    )
    if len(forgotten) < 4:
        raise InputError(
            "it needs four forgotten people who have two images or more.", "too-few-forgotten"
        )
    most = settings.identities
    taught, asked = {*forgotten[::2][:most]}, {*forgotten[1::2][:most], *controls[:most]}
    training, tested = ([i for i in images if i.identity in people] for people in (taught, asked))
    return training, tested, AuditPool.of(np.array([i.identity for i in tested]), forgotten)

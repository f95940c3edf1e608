"""Whom the relearning test teaches, and whom it then asks a model to retrieve."""

from collections.abc import Sequence

import numpy as np

from mome.audit.pool import Pool
from mome.base.errors import InputError
from mome.config.relearning import Relearning
from mome.datasets.manifest import Image, having, identities_of, shuffled
from mome.deletion.split import kept_images


def divided(
    roles: Sequence[Image], settings: Relearning, seed: int
) -> tuple[list[Image], list[Image], Pool]:
    """The images to teach; and those to retrieve, of other forgotten people and of controls."""
    if not settings.steps:
        raise InputError("relearning.steps is 0.")
    if not having(roles, "gallery"):
        raise InputError("class deletion has no unseen identities to serve as controls.")
    forget = having(roles, "forget")
    images = [*forget, *(having(roles, "control") or having(roles, "gallery"))]
    kept = kept_images(images, settings.images, seed)
    images = [image for image in images if image.path in kept]
    everyone = Pool.of(np.array([image.identity for image in images]), identities_of(forget))
    forgotten, controls = (
        shuffled(everyone.identities[side].tolist(), seed, "relearning")
        for side in (everyone.forgotten, ~everyone.forgotten)
    )
    if len(forgotten) < 4:
        raise InputError("it needs four forgotten people who have two images or more.")
    most = settings.identities
    taught, asked = {*forgotten[::2][:most]}, {*forgotten[1::2][:most], *controls[:most]}
    lessons, tested = ([i for i in images if i.identity in own] for own in (taught, asked))
    return lessons, tested, Pool.of(np.array([image.identity for image in tested]), forgotten)

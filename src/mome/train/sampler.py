"""Chooses the images that make up each batch."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mome.base.errors import InputError
from mome.config.training import Train


class IdentitySampler:
    """Draws batches of P identities with K images each, as TransReID does."""

    def __init__(self, identities: Sequence[str], per_batch: int, images_each: int) -> None:
        rows = defaultdict(list)
        for row, identity in enumerate(identities):
            rows[identity].append(row)
        if len(rows) < per_batch:
            raise InputError(
                f"train.batch_identities is {per_batch}, but the training set has {len(rows)} "
                "identities. Lower it.",
                "batch-too-large",
            )
        self._rows = [np.array(rows[identity]) for identity in sorted(rows)]
        self._per_batch, self._images_each = per_batch, images_each

    @property
    def batches_per_epoch(self) -> int:
        """Return the nominal length of an epoch. An actual epoch may be a few batches shorter."""
        groups = sum(max(1, len(rows) // self._images_each) for rows in self._rows)
        return -(-groups // self._per_batch)

    def epoch(self, rng: np.random.Generator) -> list[NDArray[np.int64]]:
        """Cut each identity's images into groups, and draw until too few identities have any."""
        k = self._images_each
        groups = []
        for rows in self._rows:
            drawn = rng.choice(rows, k) if len(rows) < k else rng.permutation(rows)
            groups.append(drawn[: len(drawn) // k * k].reshape(-1, k))
        left = np.array(list(map(len, groups)))
        batches = []
        while len(available := np.flatnonzero(left)) >= self._per_batch:
            chosen = rng.choice(available, self._per_batch, replace=False)
            left[chosen] -= 1
            batches.append(np.concatenate([groups[index][left[index]] for index in chosen]))
        return batches


class ImageSampler:
    """Draws shuffled batches of one size. The few images left over are skipped in that epoch."""

    def __init__(self, images: int, size: int) -> None:
        self._images, self._size = images, min(size, images)
        self.batches_per_epoch = images // self._size

    def epoch(self, rng: np.random.Generator) -> list[NDArray[np.int64]]:
        drawn = rng.permutation(self._images)[: self.batches_per_epoch * self._size]
        return list(drawn.reshape(-1, self._size))


def make_sampler(identities: Sequence[str], train: Train) -> IdentitySampler | ImageSampler:
    """Choose the sampler for a training set, given the identity of each of its images."""
    if train.batch_size:
        return ImageSampler(len(identities), train.batch_size)
    return IdentitySampler(identities, train.batch_identities, train.batch_images)

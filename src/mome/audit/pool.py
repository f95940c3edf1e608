"""Pools the forgotten people with the controls, and scores how tightly a model groups each."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mome.audit.cosines import unit_vectors
from mome.audit.scores import SplitScores
from mome.audit.strangers import nearest_strangers
from mome.base.errors import InputError
from mome.config.data import FEWEST_CONTROLS
from mome.datasets.labels import DISTRACTOR, JUNK
from mome.numerics.exact import fine_operand, total
from mome.numerics.functions import log

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_STRANGERS = 10
_FEWEST_LABELLINGS = 40  # the ways to choose who is forgotten, below which no comparison informs


@dataclass(frozen=True)
class AuditPool:
    """The forgotten identities and the controls that an audit compares, in order of name."""

    identities: NDArray[np.str_]
    forgotten: Flags
    single: int  # the number of identities left out because they have only one image

    @classmethod
    def of(cls, identity: NDArray[np.str_], forget: Collection[str]) -> "AuditPool":
        """Build the pool from each image's identity. Whoever is not in `forget` is a control."""
        names, images = np.unique(identity, return_counts=True)
        forgotten = np.isin(names, list(forget))
        people = forgotten | ~np.isin(names, [JUNK, DISTRACTOR])
        usable = people & (images > 1)
        pool = cls(names[usable], forgotten[usable], int((people & ~usable).sum()))
        requested, controls = int(pool.forgotten.sum()), int((~pool.forgotten).sum())
        if not requested:
            raise InputError(
                "no forgotten identity has two images, which the audit needs.", "too-few-forgotten"
            )
        needed = FEWEST_CONTROLS
        while math.comb(requested + needed, needed) < _FEWEST_LABELLINGS:
            needed += 1
        if controls < needed:
            raise InputError(
                f"too few controls: {controls} identities outside the request have two images or "
                f"more, and auditing {requested} needs {needed}. Add people whom no model saw.",
                "too-few-controls",
            )
        return pool

    def members(self, identity: NDArray[np.str_]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the rows that show people of the pool, and each row's place in the pool."""
        places = np.searchsorted(self.identities, identity).clip(max=len(self.identities) - 1)
        rows = np.flatnonzero(self.identities[places] == identity)
        return rows, places[rows]

    def scores(self, embedding: NDArray[np.floating], identity: NDArray[np.str_]) -> Floats:
        """Return the mean looseness of each identity's images."""
        rows, codes = self.members(identity)
        return np.bincount(codes, looseness(embedding[rows], codes)) / np.bincount(codes)

    def equal_counts(self, codes: NDArray[np.int64]) -> NDArray[np.int64]:
        """Select rows so that the forgotten people and the controls have as many photos each.

        `codes` gives each photo's person, and a person's first photos are kept. Each person is cut
        to the count at the same quantile of the other group, so nobody is left out.
        """
        counts = np.bincount(codes)
        allowed = counts.copy()
        for group in (self.forgotten, ~self.forgotten):
            people = np.flatnonzero(group)[np.argsort(counts[group], kind="stable")]
            others = np.sort(counts[~group])
            quantiles = (2 * np.arange(len(people)) + 1) * len(others) // (2 * len(people))
            allowed[people] = np.minimum(counts[people], others[quantiles])
        order = np.argsort(codes, kind="stable")
        place = np.arange(len(codes)) - (np.cumsum(counts) - counts).repeat(counts)
        return np.sort(order[place < allowed.repeat(counts)])


def pool_of(scored: SplitScores) -> AuditPool:
    core = scored.methods["core"]
    if core.classifies:
        raise InputError(
            "class deletion has no unseen identities to serve as controls.", "too-few-controls"
        )
    forgotten = set(core.identity[core.with_role("forget")])
    return AuditPool.of(core.identity[core.embedded()[0]], forgotten)


def looseness(embedding: NDArray[np.floating], identity: NDArray) -> Floats:
    """Return each image's mean log distance to its identity's other images.

    Each distance is divided by the image's mean distance to its ten nearest strangers. Every
    identity must have two images or more.
    """
    codes = np.unique(identity, return_inverse=True)[1]
    order = np.argsort(codes, kind="stable")
    vectors, codes = fine_operand(unit_vectors(embedding[order]), embedding.shape[1]), codes[order]
    counts = np.bincount(codes)
    nearest = nearest_strangers(vectors, codes, _STRANGERS).astype(np.float64)
    exist = np.isfinite(nearest)
    strangers = (1 - total(np.where(exist, nearest, 0), 1) / exist.sum(1)).clip(min=1e-6)
    cosines = [
        (photos @ photos.T).astype(np.float32)[~np.eye(len(photos), dtype=bool)]
        for photos in np.split(vectors, np.cumsum(counts)[:-1])
    ]
    image = np.arange(len(codes)).repeat(counts[codes] - 1)
    ratios = (1 - np.concatenate(cosines).astype(np.float64)).clip(min=1e-6) / strangers[image]
    return (np.bincount(image, log(ratios)) / np.bincount(image))[np.argsort(order)]

"""Pools the forgotten people with the controls, and scores how tightly a model groups each."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mome.audit.cosines import cosine_rows
from mome.audit.rules import LEVEL
from mome.audit.scores import SplitScores
from mome.base.errors import InputError
from mome.config.data import FEWEST_CONTROLS
from mome.datasets.labels import DISTRACTOR, JUNK
from mome.numerics.functions import log

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

SCORE = "margin"
"""Of the attack on embeddings and the relearning test, whatever `audit.score` is."""

_STRANGERS = 10


@dataclass(frozen=True)
class AuditPool:
    """The forgotten identities and the controls that an audit compares, in order of name."""

    identities: NDArray[np.str_]
    forgotten: Flags
    single: int  # identities left out for having one image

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
        if controls < (needed := controls_needed(requested)):
            raise InputError(
                f"too few controls: {controls} identities outside the request have two images or "
                f"more, and auditing {requested} needs {needed}. Add people whom no model saw.",
                "too-few-controls",
            )
        return pool

    def scores(
        self, embedding: NDArray[np.floating], identity: NDArray[np.str_], kind: str = "rank"
    ) -> Floats:
        """Return the mean looseness of each identity's images."""
        inside = np.isin(identity, self.identities)
        codes = np.searchsorted(self.identities, identity[inside])
        return np.bincount(codes, looseness(embedding[inside], codes, kind)) / np.bincount(codes)


def pool_of(scored: SplitScores) -> AuditPool:
    core = scored.methods["core"]
    if core.classifies:
        raise InputError(
            "class deletion has no unseen identities to serve as controls.", "too-few-controls"
        )
    forgotten = set(core.identity[core.with_role("forget")])
    return AuditPool.of(core.identity[core.embedded()[0]], forgotten)


def looseness(embedding: NDArray[np.floating], identity: NDArray, kind: str = SCORE) -> Floats:
    """Per image, a mean logarithm over its identity's other images: low if they lie close.

    No score reads who is forgotten, which is what keeps the permutation test exact.
    """
    ratios_of = {"rank": _ranks, "margin": _margins}[kind]
    names, codes = np.unique(identity, return_inverse=True)
    mates = [np.flatnonzero(codes == code) for code in range(len(names))]
    ratios = []
    for row, cosines in enumerate(cosine_rows(embedding, embedding)):
        cosines[row] = -np.inf
        same_identity = mates[codes[row]]
        ratios.append(ratios_of(cosines, same_identity[same_identity != row]))
    pairs = np.arange(len(ratios)).repeat([len(values) for values in ratios])
    return np.bincount(pairs, log(np.concatenate(ratios))) / np.bincount(pairs)


def _ranks(cosines: NDArray[np.float32], mates: NDArray[np.int64]) -> Floats:
    """Of the identity's other images, in the whole pool. Ties share a rank."""
    similarities = cosines[mates]
    near = np.sort(cosines[cosines >= similarities.min()])
    below = np.searchsorted(near, similarities, "left") + np.searchsorted(
        near, similarities, "right"
    )
    return len(near) - (below - 1) / 2


def _margins(cosines: NDArray[np.float32], mates: NDArray[np.int64]) -> Floats:
    """Their distance over the nearest strangers'. It still moves when every rank is perfect."""
    strangers = np.delete(cosines, mates)
    count = min(_STRANGERS, len(strangers) - 1)  # one of them is the image itself, at -inf
    nearest = math.fsum(np.partition(strangers, -count)[-count:]) / count
    distances = (1 - np.append(cosines[mates].astype(float), nearest)).clip(min=1e-6)
    return distances[:-1] / distances[-1]


def controls_needed(forgotten: int) -> int:
    """Return the fewest controls with which any outcome could reach the audit's level."""
    controls = FEWEST_CONTROLS
    while 2 / math.comb(forgotten + controls, controls) > LEVEL:
        controls += 1
    return controls

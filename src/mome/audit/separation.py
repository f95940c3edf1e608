"""Measures how much further a model sets each person apart than honest models would.

Nothing here reads who is forgotten, which is what keeps the permutation test exact. Every sum is
exact or in a fixed order, so the z-scores are the same bytes on every machine.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from mome.audit.cosines import cosine_rows, unit_vectors
from mome.audit.pool import Floats
from mome.numerics.exact import fine_operand, mean, total, variance
from mome.numerics.functions import log

_NEIGHBOURS = 3
_LEAST_SPREAD = 0.3  # of the mean absolute residual, for any one person
_TINY = 1e-6
_BLOCK = 4_000_000  # the number of distances held at once


def person_features(
    embedding: NDArray[np.floating], codes: NDArray[np.int64], score: str
) -> Floats:
    """Return a row for each person, whose sum is large if the model sets that person apart.

    `codes` numbers each image's person from 0, and every person has two images or more.
    """
    order = np.argsort(codes, kind="stable")
    return {"margin": _margins, "rank": _ranks}[score](embedding[order], np.bincount(codes))


def _margins(embedding: NDArray[np.floating], photos: NDArray[np.int64]) -> Floats:
    """Return minus the log spread within a person, and the log distance to the nearest others."""
    width = embedding.shape[1]
    vectors = fine_operand(unit_vectors(embedding), width)
    vectors -= vectors.sum(0) / len(vectors)
    vectors = fine_operand(unit_vectors(vectors), width)
    centres = np.add.reduceat(vectors, np.cumsum(photos) - photos) / photos[:, None]
    within = (1 - total(centres * centres, 1)) * photos / (photos - 1)

    centres, between = fine_operand(centres, width), []
    block, neighbours = max(1, _BLOCK // len(centres)), min(_NEIGHBOURS, len(centres) - 1)
    for start in range(0, len(centres), block):
        distances = 1 - centres[start : start + block] @ centres.T
        np.fill_diagonal(distances[:, start:], np.inf)
        between.append(mean(np.sort(np.partition(distances, neighbours - 1)[:, :neighbours]), 1))
    logs = log(np.column_stack([within, np.concatenate(between)]).clip(min=_TINY))
    return logs * [-1, 1]


def _ranks(embedding: NDArray[np.floating], photos: NDArray[np.int64]) -> Floats:
    """Return minus the mean log rank at which a person's images retrieve one another."""
    starts, person = np.cumsum(photos) - photos, np.arange(len(photos)).repeat(photos)
    ranks = []
    for row, cosines in enumerate(cosine_rows(embedding, embedding)):
        cosines[row], start = -np.inf, starts[person[row]]
        mates = np.delete(cosines[start : start + photos[person[row]]], row - start)
        near = np.sort(cosines[cosines >= mates.min()])
        below = np.searchsorted(near, mates, "left") + np.searchsorted(near, mates, "right")
        ranks.append(len(near) - (below - 1) / 2)  # ties share a rank
    pairs = np.arange(len(photos)).repeat(photos * (photos - 1))
    return -(np.bincount(pairs, log(np.concatenate(ranks))) / np.bincount(pairs))[:, None]


def z_scores(
    target: Floats, families: Iterable[Sequence[Floats]], photos: NDArray[np.int64] | None = None
) -> Floats:
    """Return how far each person's separation exceeds what the honest families predict.

    The separation is regressed on each family's mean features. The residual is divided by a fit of
    its own size, because hard people and people with few `photos` vary more, and is standardised.
    """
    predictors = [np.ones(len(target))]
    for family in filter(len, families):
        predictors += list(mean(np.stack(family), 0).T)
    residual = _residual(total(target, 1), predictors)
    size = np.abs(residual)
    spread = size - _residual(size, predictors if photos is None else [*predictors, 1 / photos])
    scaled = residual / spread.clip(min=max(_LEAST_SPREAD * float(mean(size)), _TINY))
    sd = float(np.sqrt(variance(scaled)))
    # If the families predict everything, what is left is rounding error and no evidence.
    return (scaled - mean(scaled)) / sd if size.max() > _TINY else np.zeros(len(target))


def _residual(values: Floats, predictors: Sequence[Floats]) -> Floats:
    """Return the least-squares residual, by Gram-Schmidt. LAPACK's depends on the machine."""
    basis: list[Floats] = []

    def without_basis(column: Floats) -> Floats:
        for direction in basis:
            column = column - direction * total(direction * column)
        return column

    for predictor in predictors:
        rest = without_basis(predictor)
        if (squares := total(rest * rest)) > 1e-18 * total(predictor * predictor):
            basis.append(rest / np.sqrt(squares))
    return without_basis(values)

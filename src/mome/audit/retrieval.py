"""mAP and CMC under Market-1501's protocol."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mome.audit.cosines import cosine_rows
from mome.audit.cosines import unit as unit

RANKS = (1, 5, 10)


class Embedded(NamedTuple):
    embedding: NDArray[np.floating]
    identity: NDArray
    camera: NDArray
    image: NDArray  # equal for the same image, so that a query can be kept from finding itself

    def take(self, rows: NDArray) -> "Embedded":
        return Embedded(*(column[rows] for column in self))


class Retrieval(NamedTuple):
    """Scores in percent, over the queries that have a match to find."""

    map: float
    rank1: float
    rank5: float
    rank10: float
    minp: float
    queries: int
    skipped: int
    one_camera: bool


def retrieve(query: Embedded, gallery: Embedded) -> Retrieval | None:
    """Rank the gallery by cosine for each query, ties in gallery order. `None` if none can match.

    Gallery images with both the query's identity and its camera are left out. With a single camera
    that would leave out every match, so then only the query image itself is.
    """
    one_camera = len({*query.camera.tolist(), *gallery.camera.tolist()}) <= 1
    asked, held = (query.image, gallery.image) if one_camera else (query.camera, gallery.camera)
    grouped = defaultdict(list)
    for row, identity in enumerate(gallery.identity.tolist()):
        grouped[identity].append(row)
    mates = {identity: np.array(rows) for identity, rows in grouped.items()}
    if not mates:
        return None

    identities, results = query.identity.tolist(), []
    for row, similarity in enumerate(cosine_rows(query.embedding, gallery.embedding)):
        own = mates.get(identities[row])
        if own is None or (left_out := held[own] == asked[row]).all():
            continue
        ranks = _ranks_of_matches(similarity, own, left_out)
        found = np.arange(1, len(ranks) + 1)
        results.append((math.fsum(found / ranks) / len(ranks), ranks[0], found[-1] / ranks[-1]))
    if not results:
        return None

    precision, first, penalty = np.array(results).T
    rank1, rank5, rank10 = (100 * float(np.mean(first <= k)) for k in RANKS)
    return Retrieval(
        map=100 * math.fsum(precision) / len(results),
        rank1=rank1,
        rank5=rank5,
        rank10=rank10,
        minp=100 * math.fsum(penalty) / len(results),
        queries=len(results),
        skipped=len(identities) - len(results),
        one_camera=one_camera,
    )


def _ranks_of_matches(
    similarity: NDArray[np.float32], own: NDArray[np.int64], left_out: NDArray[np.bool_]
) -> NDArray[np.int64]:
    """Only the identity's own images need a place, so sort values, which beats an argsort."""
    ascending, values = np.sort(similarity), similarity[own]
    upto = np.searchsorted(ascending, values, "right")
    ahead = len(similarity) - upto
    for tied in np.flatnonzero(upto - np.searchsorted(ascending, values, "left") > 1):
        ahead[tied] += np.count_nonzero(similarity[: own[tied]] == values[tied])
    order = np.argsort(ahead)
    left_out = left_out[order]
    return (ahead[order] - np.cumsum(left_out) + 1)[~left_out]

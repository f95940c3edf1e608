"""Computes mAP and CMC under Market-1501's protocol."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mome.audit.cosines import cosine_rows

RANKS = (1, 5, 10)

_ENOUGH_QUERIES, _ENOUGH_PEOPLE = 100, 20


class Embedded(NamedTuple):
    embedding: NDArray[np.floating]
    identity: NDArray
    camera: NDArray
    image: NDArray  # equal for the same image, so that a query can be kept from finding itself

    def take(self, rows: NDArray) -> "Embedded":
        return Embedded(*(column[rows] for column in self))


class Retrieval(NamedTuple):
    """The retrieval metrics in percent, over the queries that have a match to find."""

    map: float
    rank1: float
    rank5: float
    rank10: float
    minp: float
    queries: int
    skipped: int
    one_camera: bool


class Ranked(NamedTuple):
    """The result of one query."""

    precision: float  # its average precision
    first: int  # the rank of its first match
    penalty: float  # its matches, over the rank of the last


def few_queries(queries: int, people: int) -> str | None:
    """Return a warning if a test set is too small for its metrics to mean much."""
    if queries >= _ENOUGH_QUERIES and people >= _ENOUGH_PEOPLE:
        return None
    return (
        f"Few queries: with {queries}, of {people} people, one query moves Rank-1 by "
        f"{100 / queries:.2g} points, and other people could give quite another figure. Aim for "
        f"{_ENOUGH_QUERIES} of {_ENOUGH_PEOPLE} people: add data, or raise split.test_fraction."
    )


def _has_one_camera(query: Embedded, gallery: Embedded) -> bool:
    return len({*query.camera.tolist(), *gallery.camera.tolist()}) <= 1


def per_query(query: Embedded, gallery: Embedded) -> dict[int, Ranked]:
    """Return the result of each query that has a match, by its row.

    The gallery is ranked by cosine, with ties in gallery order. The query's own image is always
    left out. So are the other images with its identity and its camera, unless there is only one
    camera, since that would leave out every match.
    """
    by_camera = not _has_one_camera(query, gallery)
    grouped = defaultdict(list)
    for row, identity in enumerate(gallery.identity.tolist()):
        grouped[identity].append(row)
    mates = {identity: np.array(rows) for identity, rows in grouped.items()}
    if not mates:
        return {}

    identities, results = query.identity.tolist(), {}
    for row, similarity in enumerate(cosine_rows(query.embedding, gallery.embedding)):
        same_identity = mates.get(identities[row])
        if same_identity is None:
            continue
        left_out = gallery.image[same_identity] == query.image[row]
        if by_camera:
            left_out |= gallery.camera[same_identity] == query.camera[row]
        if left_out.all():
            continue
        ranks = _ranks_of_matches(similarity, same_identity, left_out)
        matches = np.arange(1, len(ranks) + 1)
        precision = math.fsum(matches / ranks) / len(ranks)
        results[row] = Ranked(precision, ranks[0], matches[-1] / ranks[-1])
    return results


def retrieve(query: Embedded, gallery: Embedded) -> Retrieval | None:
    """Average the results of `per_query`. Return `None` if no query has a match."""
    if not (results := list(per_query(query, gallery).values())):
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
        skipped=len(query.identity) - len(results),
        one_camera=_has_one_camera(query, gallery),
    )


def _ranks_of_matches(
    similarity: NDArray[np.float32], same_identity: NDArray[np.int64], left_out: NDArray[np.bool_]
) -> NDArray[np.int64]:
    """Rank only the identity's images. Sorting the values is faster than a full argsort."""
    ascending, values = np.sort(similarity), similarity[same_identity]
    upto = np.searchsorted(ascending, values, "right")
    ahead = len(similarity) - upto
    for tied in np.flatnonzero(upto - np.searchsorted(ascending, values, "left") > 1):
        ahead[tied] += np.count_nonzero(similarity[: same_identity[tied]] == values[tied])
    order = np.argsort(ahead)
    left_out = left_out[order]
    return (ahead[order] - np.cumsum(left_out) + 1)[~left_out]

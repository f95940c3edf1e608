"""mAP and CMC at Market-1501's size."""

import tracemalloc
from collections.abc import Iterator

import numpy as np

from mome.audit.cosines import unit_vectors
from mome.audit.retrieval import Embedded, retrieve
from timing import Result, faster, medians

_COPIES = 2000  # ties, between different identities


def plain(query: Embedded, gallery: Embedded, kind: str, copies: int = 0) -> list[float]:
    """The whole matrix, a full argsort, and a loop over the queries."""
    distances = -(unit_vectors(query.embedding) @ unit_vectors(gallery.embedding).T)
    if copies:  # some kernels round a column by its position, and so break the ties
        distances[:, -copies:] = distances[:, :copies]
    order = np.argsort(distances, axis=1, kind=kind)
    precisions, firsts = [], []
    for ranked, identity, camera in zip(order, query.identity, query.camera, strict=True):
        same = gallery.identity[ranked] == identity
        places = np.flatnonzero(same[~(same & (gallery.camera[ranked] == camera))]) + 1
        if len(places):
            precisions.append(np.mean(np.arange(1, len(places) + 1) / places))
            firsts.append(places[0])
    return [100 * np.mean(precisions), *(100 * np.mean(np.array(firsts) <= k) for k in (1, 5, 10))]


def measure() -> Iterator[Result]:
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((750, 256), np.float32)

    def images(count: int) -> Embedded:
        identity = rng.integers(750, size=count)
        embedding = centres[identity] + 2 * rng.standard_normal((count, 256), np.float32)
        return Embedded(
            embedding, identity, rng.integers(6, size=count), np.arange(count) + count**2
        )

    query, gallery = images(3368), images(15913)
    gallery.embedding[-_COPIES:] = gallery.embedding[:_COPIES]
    ours, stable, default = medians(
        lambda: retrieve(query, gallery),
        lambda: plain(query, gallery, "stable"),
        lambda: plain(query, gallery, "quicksort"),
        repeats=2,
    )
    tracemalloc.start()
    result = retrieve(query, gallery)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    np.testing.assert_allclose(result[:4], plain(query, gallery, "stable", _COPIES), rtol=1e-9)
    yield faster("Retrieval metrics, 3,368 x 15,913 x 256; equal results", ours, stable)
    yield faster("The same, against the default argsort", ours, default)
    yield Result("Its memory above the inputs", f"{peak:.0f} MB", "", "")

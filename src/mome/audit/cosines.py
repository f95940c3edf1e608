"""Cosine similarities, without a whole query-by-gallery matrix."""

import hashlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

_BLOCK = 4_000_000  # similarities held at once


def unit(vectors: NDArray[np.floating]) -> NDArray[np.float32]:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    scaled = np.empty(vectors.shape, np.float32)
    return np.divide(vectors, np.where(lengths > 0, lengths, 1)[:, None], out=scaled)


def cosine_rows(
    queries: NDArray[np.floating], gallery: NDArray[np.floating]
) -> Iterator[NDArray[np.float32]]:
    """Each query's cosine with every vector of the gallery. Equal vectors tie exactly.

    The product alone would not tie them: OpenBLAS's AVX2 kernel rounds a column by its position.
    """
    candidates = unit(gallery)
    copies, originals = _copies(candidates)
    block = max(1, _BLOCK // len(candidates))
    for start in range(0, len(queries), block):
        for cosines in unit(queries[start : start + block]) @ candidates.T:
            cosines[copies] = cosines[originals]
            yield cosines


def _copies(vectors: NDArray[np.float32]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows that repeat an earlier one, and the rows that they repeat."""
    seen: dict[bytes, int] = {}
    digests = (hashlib.sha256(vector.data).digest() for vector in vectors)
    first = np.array([seen.setdefault(digest, row) for row, digest in enumerate(digests)])
    copies = np.flatnonzero(first != np.arange(len(first)))
    return copies, first[copies]

"""Computes cosine similarities without holding a whole query-by-gallery matrix."""

import hashlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mome.audit.finite import require_finite
from mome.numerics.arithmetic import is_portable
from mome.numerics.exact import fine_operand, total

_BLOCK = 4_000_000  # similarities held at once


def unit_vectors(vectors: NDArray[np.floating]) -> NDArray[np.float32]:
    blocks = np.array_split(vectors, 1 + vectors.size // _BLOCK)
    lengths = np.sqrt(np.concatenate([total(np.square(b, dtype=np.float64), 1) for b in blocks]))
    require_finite(lengths, "the embeddings")
    scaled = np.empty(vectors.shape, np.float32)
    return np.divide(vectors, np.where(lengths > 0, lengths, 1)[:, None], out=scaled)


def cosine_rows(
    queries: NDArray[np.floating], gallery: NDArray[np.floating]
) -> Iterator[NDArray[np.float32]]:
    """Yield each query's cosine with every vector of the gallery. Equal vectors tie exactly.

    A plain product would not tie them: OpenBLAS's AVX2 kernel rounds a column by its position.
    """

    def operand(vectors: NDArray[np.float32]) -> NDArray:
        return fine_operand(vectors, vectors.shape[1]) if is_portable() else vectors

    candidates = operand(unit_vectors(gallery))
    copies, originals = _copies(candidates)
    block = max(1, _BLOCK // len(candidates))
    for start in range(0, len(queries), block):
        products = operand(unit_vectors(queries[start : start + block])) @ candidates.T
        for cosines in products.astype(np.float32, copy=False):
            cosines[copies] = cosines[originals]
            yield cosines


def _copies(vectors: NDArray[np.float32]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the rows that repeat an earlier row, and the rows that they repeat."""
    seen: dict[bytes, int] = {}
    digests = (hashlib.sha256(vector.data).digest() for vector in vectors)
    first = np.array([seen.setdefault(digest, row) for row, digest in enumerate(digests)])
    copies = np.flatnonzero(first != np.arange(len(first)))
    return copies, first[copies]

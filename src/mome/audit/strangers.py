"""Finds each image's most similar images of other people, exactly and without an fp64 matrix.

A first pass in fp32 notes each image's largest cosine within each small group of images. Only the
few groups that can hold one of the nearest strangers are then multiplied exactly. The fp32 pass
decides how much work is done but never the result, which is the same on every machine.
"""

import numpy as np
from numpy.typing import NDArray

_TILE = 1024  # the side of the squares in which the fp32 products are made
_MOST_GROUPS = 1024


def nearest_strangers(
    vectors: NDArray[np.float64], codes: NDArray[np.int64], count: int
) -> NDArray[np.float32]:
    """Return each row's `count` largest cosines with rows of another code, in ascending order.

    `vectors` are unit vectors from `fine_operand`, sorted by code. A missing cosine is -inf.
    """
    size = min(_TILE, 32 << (len(vectors) // (32 * _MOST_GROUPS)).bit_length())
    stride = _TILE // size  # a group takes every `stride`th row of a tile
    maxima = _group_maxima(vectors.astype(np.float32), codes, size)
    last = -min(count, len(maxima))
    tiles = (maxima[:, start : start + _TILE].T.copy() for start in range(0, len(vectors), _TILE))
    needed = np.concatenate([np.partition(tile, last)[:, last] for tile in tiles])
    if len(maxima) < count:
        needed[:] = -np.inf
    needed -= (vectors.shape[1] + 2) * 2.0**-22  # twice what fp32 can be off by, on either side

    nearest = np.full((len(vectors), count), -np.inf, np.float32)
    for group, largest in enumerate(maxima):
        start = group // stride * _TILE
        members = slice(start + group % stride, start + _TILE, stride)
        rows = np.flatnonzero((largest >= needed) & (largest > -np.inf))
        cosines = (vectors[rows] @ np.ascontiguousarray(vectors[members]).T).astype(np.float32)
        cosines[codes[rows, None] == codes[members]] = -np.inf
        nearest[rows] = np.sort(np.hstack([nearest[rows], cosines]))[:, -count:]
    return nearest


def _group_maxima(
    vectors: NDArray[np.float32], codes: NDArray[np.int64], size: int
) -> NDArray[np.float32]:
    """Return the largest cosine of each group (rows) with each image (columns), or -inf."""
    images, stride = len(vectors), _TILE // size
    tiles = -(-images // _TILE)
    padded = np.pad(vectors, ((0, tiles * _TILE - images), (0, 0))).reshape(tiles, _TILE, -1)
    people = np.split(codes, range(_TILE, images, _TILE))
    maxima = np.empty((tiles, stride, tiles, _TILE), np.float32)
    for first in range(tiles):
        for second in range(first, tiles):
            cosines = padded[first] @ padded[second].T
            left, right = people[first], people[second]
            cosines[len(left) :] = cosines[:, len(right) :] = -np.inf
            if left[-1] >= right[0]:
                cosines[: len(left), : len(right)][left[:, None] == right] = -np.inf
            maxima[first, :, second] = cosines.reshape(size, stride, _TILE).max(0)
            maxima[second, :, first] = cosines.reshape(_TILE, size, stride).max(1).T
    return maxima.reshape(tiles * stride, -1)

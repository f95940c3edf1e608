"""Resizes images in whole numbers with Keys's bicubic filter, which widens to shrink an image."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_ONE = 1 << 14  # a weight of 1; with 8-bit pixels, no sum reaches the 2^24 at which fp32 rounds
_BAND = 32  # outputs computed at once


def cubic(distances: NDArray[np.float64], slope: float = -0.5) -> NDArray[np.float64]:
    """Return the filter's weights at these distances. `slope` is its slope at distance 1."""
    near = ((slope + 2) * distances - (slope + 3)) * distances * distances + 1
    far = (((distances - 5) * distances + 8) * distances - 4) * slope
    return np.where(distances < 1, near, far * (distances < 2))


@lru_cache(256)
def _bands(old: int, new: int) -> list[tuple[slice, NDArray[np.float32]]]:
    """Return, for each band of outputs, the inputs that it reads and their weights."""
    bands, widest = [], max(old, new)
    for first in range(0, new, _BAND):
        centres = (2 * np.arange(first, min(first + _BAND, new)) + 1) * old
        start = max(0, (int(centres[0]) - 4 * widest) // (2 * new))
        stop = min(old, (int(centres[-1]) + 4 * widest) // (2 * new) + 1)
        distances = abs((2 * np.arange(start, stop) + 1) * new - centres[:, None]) * (0.5 / widest)
        running = np.cumsum(cubic(distances), axis=1)
        # Rounding the running sums leaves weights that add up to exactly one.
        weights = np.diff(np.rint(running / running[:, -1:] * _ONE), axis=1, prepend=0)
        bands.append((slice(start, stop), weights.astype(np.float32)))
    return bands


def _resize_rows(pixels: NDArray[np.uint8], count: int) -> NDArray[np.uint8]:
    flat = pixels.reshape(len(pixels), -1)
    sums = np.concatenate([weights @ flat[rows] for rows, weights in _bands(len(flat), count)])
    levels = np.rint(sums * (1 / _ONE)).clip(0, 255).astype(np.uint8)
    return levels.reshape(count, *pixels.shape[1:])


def resized(pixels: NDArray[np.uint8], height: int, width: int) -> NDArray[np.uint8]:
    """Resize an array that is height x width x channel, one axis at a time."""
    columns = _resize_rows(pixels, height).swapaxes(0, 1)
    return np.ascontiguousarray(_resize_rows(columns, width).swapaxes(0, 1))

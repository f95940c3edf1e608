"""Random numbers made from a bit generator's raw words, which numpy promises never to change."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mome.numerics.arithmetic import is_portable
from mome.numerics.functions import normal_quantile

Shape = int | Sequence[int]

_LEVELS = 1 << 16


def generator(seed: int | Sequence[int], *, portable: bool | None = None) -> np.random.Generator:
    """Return numpy's generator, or `Draws` if the arithmetic is portable."""
    if is_portable() if portable is None else portable:
        return cast(np.random.Generator, Draws(seed))
    return np.random.default_rng(seed)


@cache
def _gaussians() -> NDArray[np.float32]:
    lower = normal_quantile((np.arange(_LEVELS // 2) + 0.5) * (1 / _LEVELS))
    return np.concatenate([lower, -lower]).astype(np.float32)


class Draws:
    """A portable version of the methods of `np.random.Generator` that mome uses."""

    def __init__(self, seed: int | Sequence[int]) -> None:
        self.bit_generator = np.random.PCG64(seed)

    def _words(self, size: Shape) -> NDArray[np.uint64]:
        return self.bit_generator.random_raw(size)

    def random(self, size: Shape = ()) -> NDArray[np.float64]:
        return (self._words(size) >> 11) * (1 / (1 << 53))

    def uniform(self, low: float, high: float, size: Shape = ()) -> NDArray[np.float64]:
        return self.random(size) * (high - low) + low

    def integers(self, low: Any, high: Any = None, size: Shape | None = None) -> NDArray[np.int64]:
        low, span = (0, low) if high is None else (low, high - low)
        words = self._words(np.shape(span) if size is None else size)
        return (words >> 1).astype(np.int64) % span + low

    def standard_normal(self, size: Shape) -> NDArray[np.float32]:
        """Draw from 65,536 equally likely values, the largest of which is 4.3."""
        count = size if isinstance(size, int) else math.prod(size)
        levels = self._words(-(-count // 4)).view(np.uint16)[:count]
        return _gaussians().take(levels, mode="clip").reshape(size)

    def normal(self, mean: float, std: float, size: Shape) -> NDArray[np.float32]:
        return self.standard_normal(size) * std + mean

    def permuted(self, x: NDArray, axis: int) -> NDArray:
        """Shuffle by sorting random keys. Each key ends in its index, so that no two are equal."""
        x = np.moveaxis(x, axis, -1)
        bits = x.shape[-1].bit_length()
        keys = self._words(x.shape) >> bits << bits | np.arange(x.shape[-1], dtype=np.uint64)
        order = (np.sort(keys) & ((1 << bits) - 1)).astype(np.int64)
        return np.moveaxis(np.take_along_axis(x, order, -1), -1, axis)

    def permutation(self, x: int | NDArray) -> NDArray:
        items = x if isinstance(x, np.ndarray) else np.arange(x)
        return items[np.argsort(self._words(len(items)), kind="stable")]

    def choice(self, x: NDArray, size: int, replace: bool = True) -> NDArray:
        return x[self.integers(0, len(x), size)] if replace else self.permutation(x)[:size]

    def multinomial(self, trials: int, probabilities: NDArray, size: int) -> NDArray[np.int64]:
        ends = np.cumsum(probabilities)[:-1]
        drawn = np.searchsorted(ends, self.random((size, trials)), "right")
        return np.stack([np.bincount(row, minlength=len(probabilities)) for row in drawn])

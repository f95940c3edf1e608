"""Sums and products whose bytes are the same on every machine, for numpy arrays and tensors alike.

They use only single IEEE operations, in a fixed order, and sums that never round. Code written
on them must not divide an array by a number or a number by an array, since torch multiplies by
a reciprocal there and numpy does not. The sign of a zero is no part of a result.
"""

import math
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

Array = Any
"""A numpy array or a tensor."""
Axes = int | Sequence[int] | None

FINE_BITS = 22
FP64_LIMIT = 1 << 25
"""A tensor product of up to this many multiplications is computed by `product`, in fp64."""
FEW = 1 << 17
"""Up to this many values numpy is faster than torch, because its calls cost less."""

_TINY = 1e-30
_NUMPY = (np.ndarray, np.generic)


def library_of(x: Array) -> Any:
    return np if isinstance(x, _NUMPY) else sys.modules["torch"]


def cast(x: Array, dtype: Any) -> Array:
    """Convert `x` to a dtype of its own library, or to the dtype with that name."""
    if (library := library_of(x)) is np:
        return x.astype(dtype, copy=False)
    return x.to(getattr(library, dtype) if isinstance(dtype, str) else dtype)


class _Tree(NamedTuple):
    axes: tuple[int, ...]
    terms: int
    remaining: tuple[int, ...]  # the shape without the summed axes
    levels: list[list[tuple[slice, ...]]]  # the two halves; both ends too, if the length is odd


@lru_cache(4096)
def _plan_tree(shape: tuple[int, ...], given: Any) -> _Tree:
    given = range(len(shape)) if given is None or not shape else given
    axes = sorted(axis % len(shape) for axis in ([given] if isinstance(given, int) else given))
    levels = []
    for axis in axes:
        length = shape[axis]
        while half := length // 2:
            ends = [slice(1), slice(-1, None)] if length % 2 else []
            parts = [slice(half), slice(half, 2 * half), *ends]
            levels.append([(*[slice(None)] * axis, part) for part in parts])
            length = half
    remaining = tuple(length for axis, length in enumerate(shape) if axis not in axes)
    return _Tree(tuple(axes), math.prod(shape[axis] for axis in axes), remaining, levels)


def _tree(x: Array, axes: Axes) -> _Tree:
    return _plan_tree(x.shape, axes if axes is None or isinstance(axes, int) else tuple(axes))


def count(x: Array, axes: Axes) -> int:
    return _tree(x, axes).terms


def total(x: Array, axes: Axes = None, keep: bool = False) -> Array:
    """Sum in a fixed order: on each axis, add the second half to the first until one term is left.

    If the number of terms is odd, the last term is then added to the first.
    """
    tree, library = _tree(x, axes), library_of(x)
    for low, high, *ends in tree.levels:
        if not isinstance(x, _NUMPY) and x.is_cpu and x.numel() <= FEW:
            x = x.numpy(force=True)
        folded = x[low] + x[high]
        if ends:
            first = folded[ends[0]]
            first += x[ends[1]]
        x = folded
    if tree.terms < 2:  # There is nothing to add, but the result must still be a new array.
        x = x.sum(tree.axes, keepdims=True) if tree.axes else x * 1
    x = x if keep else x.reshape(tree.remaining)
    return x if library_of(x) is library else library.from_numpy(x)


def mean(x: Array, axes: Axes = None, keep: bool = False) -> Array:
    return total(x, axes, keep) * (1 / (count(x, axes) or math.nan))


def variance(x: Array, axes: Axes = None, keep: bool = False, correction: float = 0) -> Array:
    gaps = x - mean(x, axes, True)
    return total(gaps * gaps, axes, keep) * (1 / (max(0, count(x, axes) - correction) or math.nan))


def sqrt(x: Array) -> Array:
    """Return the correctly rounded square root. torch's is not, where it calls MKL."""
    if (library := library_of(x)) is np:
        return np.sqrt(x)
    if x.is_cpu:
        return library.from_numpy(np.asarray(np.sqrt(x.numpy(force=True))))
    return x.double().sqrt().to(x.dtype)


def reciprocal(x: Array) -> Array:
    return library_of(x).reciprocal(x)


def power_above(x: Array) -> Array:
    """Return the least power of two above a positive `x`, or NaN if `x` is not finite."""
    return x / library_of(x).frexp(x)[0]


def on_grid(x: Array, step: Array) -> Array:
    """Round to multiples of `step`, a power of two above 2^-22 of the largest magnitude."""
    shift = step * (3 << (51 if x.itemsize == 8 else 22))  # the sum's last bit is worth a step
    x = x + shift
    x -= shift
    return x


def gridded(x: Array, bits: int, finite: Array = None) -> Array:
    """Round all of `x` to one grid of at most 2^bits steps each way, so that its sums are exact.

    A value that is not finite makes all of them NaN, unless `finite` gives `x` without it.
    """
    if 0 in x.shape:
        return x
    largest = abs(x if finite is None else finite).max()
    return on_grid(x, power_above(largest + _TINY) * (1 / (1 << bits)))


def operand_bits(terms: int) -> int:
    """Return how many bits two factors may keep if a sum of `terms` products is to fit fp64."""
    return min(FINE_BITS, (53 - terms.bit_length()) // 2)


def fine_operand(x: Array, terms: int) -> Array:
    """Return `x` in fp64, rounded so that a sum of `terms` products of such values is exact."""
    return cast(gridded(x, operand_bits(terms)), "float64")


def product(a: Array, b: Array) -> Array:
    """Multiply matrices about as accurately as fp32 does, relative to the largest entries."""
    terms = a.shape[-1]
    return cast(fine_operand(a, terms) @ fine_operand(b, terms), a.dtype)

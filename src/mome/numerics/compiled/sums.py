"""Compiled kernels for sums, means and norms."""

import math
from functools import lru_cache
from typing import Any

from torch import Tensor

from mome.numerics.compiled.arguments import as_blocks, memory_order, workspace
from mome.numerics.compiled.cache import Loops


@lru_cache(4096)
def sum_sizes(shape: Any, strides: Any, axes: tuple[int, ...]) -> tuple[int, ...] | None:
    """Return the sizes outer, n0, n1, n2 and width with which the loops sum over these axes.

    They can do so if up to three axes are summed, and both those and the rest are in order.
    """
    if (blocks := as_blocks(shape, strides, axes)) is None:
        return None
    outer, summed, width = blocks
    others = [axis for axis in memory_order(shape, strides) or () if axis not in summed]
    if len(summed) > 3 or list(summed) != sorted(summed) or others != sorted(others):
        return None
    return outer, *(*(shape[axis] for axis in summed), 1, 1)[:3], width


@lru_cache(4096)
def _plan_sum(shape: Any, strides: Any, axes: tuple[int, ...], keep: bool) -> Any:
    if not all(-len(shape) <= axis < len(shape) for axis in axes):
        return None
    axes = tuple(axis % len(shape) for axis in axes) or tuple(range(len(shape)))
    if (sizes := sum_sizes(shape, strides, axes)) is None:
        return None
    kept = tuple(1 if at in axes else n for at, n in enumerate(shape) if keep or at not in axes)
    return kept, sizes, math.prod(sizes[1:]) // 2, 1 / math.prod(sizes[1:4])


def total(
    loops: Loops,
    x: Tensor,
    dims: list[int] | None = None,
    keepdim: bool = False,
    dtype: Any = None,
    *,
    average: bool = False,
) -> Any:
    if dtype or (plan := _plan_sum(x.shape, x.stride(), tuple(dims or ()), keepdim)) is None:
        return NotImplemented
    shape, sizes, floats, share = plan
    out = x.new_empty(shape)
    loops.total(x.data_ptr(), out.data_ptr(), workspace(floats), *sizes, share if average else 1)
    return out


def vector_norm(
    loops: Loops,
    x: Tensor,
    order: float = 2,
    dims: Any = None,
    keepdim: bool = False,
    **others: Any,
) -> Any:
    if order != 2 or dims or keepdim or any(others.values()) or x.stride() != (1,):
        return NotImplemented
    out, length = x.new_empty(()), x.numel()
    loops.vector_norm(x.data_ptr(), out.data_ptr(), workspace(length), length)
    return out

"""Compiled kernels for sums, means, norms and the loss on labels."""

import math
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from mome.numerics.compiled.arguments import FLOAT, are_packed, as_blocks, memory_order, workspace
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


def vector_norms(loops: Loops, *vectors: Tensor) -> Any:
    lengths = [x.numel() for x in vectors if x.dtype is FLOAT and x.is_cpu and x.stride() == (1,)]
    if len(lengths) < len(vectors) or 0 in lengths:
        return NotImplemented
    out = vectors[0].new_empty(len(vectors))
    address, work = out.data_ptr(), workspace(max(lengths))
    for number, (x, length) in enumerate(zip(vectors, lengths, strict=True)):
        loops.vector_norm(x.data_ptr(), address + 4 * number, work, length)
    return [*out.unbind()]


def index_add(
    loops: Loops, x: Tensor, dim: int, index: Tensor, values: Tensor, alpha: float = 1
) -> Any:
    is_list = index.dtype is torch.int64 and index.is_cpu and index.stride() == (1,)
    if alpha != 1 or not is_list or not 0 <= dim < x.ndim:
        return NotImplemented
    before, after = x.shape[:dim], x.shape[dim + 1 :]
    if not are_packed(x.shape, x) or not are_packed((*before, len(index), *after), values):
        return NotImplemented
    out, sizes = torch.empty_like(x), (math.prod(before), x.shape[dim], math.prod(after))
    addresses = map(Tensor.data_ptr, (x, index, values, out))
    failed = loops.index_add(*addresses, workspace(2 * sizes[1] * sizes[2]), len(index), *sizes)
    return NotImplemented if failed else out


def _has_plain_labels(x: Tensor, labels: Tensor, classes: Tensor | None, reduction: int) -> bool:
    """Return whether a loss has one label for each row, and neither weighs nor reduces them."""
    is_packed = labels.dtype is torch.int64 and labels.is_cpu and labels.stride() == (1,)
    is_plain = classes is None and not reduction and x.ndim == 2 and labels.shape == x.shape[:1]
    return is_packed and is_plain and are_packed(x.shape, x)


def nll_loss(loops: Loops, x: Tensor, labels: Tensor, *options: Any) -> Any:
    classes, reduction, ignored = options
    if not _has_plain_labels(x, labels, classes, reduction):
        return NotImplemented
    results = x.new_empty(labels.shape), x.new_empty(())
    failed = loops.nll_loss(*map(Tensor.data_ptr, (x, labels, *results)), *x.shape, ignored)
    return NotImplemented if failed else results


def nll_loss_backward(loops: Loops, gradient: Tensor, x: Tensor, labels: Tensor, *rest: Any) -> Any:
    classes, reduction, ignored, _ = rest
    if not _has_plain_labels(x, labels, classes, reduction) or gradient.shape != labels.shape:
        return NotImplemented
    tensors = gradient.contiguous(), labels, (out := torch.empty_like(x))
    loops.nll_loss_backward(*map(Tensor.data_ptr, tensors), *x.shape, ignored)
    return out

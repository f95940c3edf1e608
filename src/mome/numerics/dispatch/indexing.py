"""Indexed writes and additions, in which an index may name the same element several times."""

from typing import Any

import torch
from torch import Tensor

from mome.numerics.compiled import sums as compiled
from mome.numerics.compiled.arguments import compiled_as
from mome.numerics.dispatch.registry import Kernel, NoKernel, portable_kernel
from mome.numerics.exact import FINE_BITS, gridded

aten = torch.ops.aten


def _adding(operation: Any) -> Kernel:
    """Values on one grid add up in fp64 without rounding, in whatever order they arrive."""

    def add(x: Tensor, *args: Any, alpha: float = 1) -> Tensor:
        indices, values = args[:-1], args[-1] * alpha
        if not x.is_floating_point():
            return operation(x.clone(), *indices, values)
        values = gridded(values, FINE_BITS, values.nan_to_num(0, 0, 0)).double()
        return x + operation(torch.zeros_like(x, dtype=torch.float64), *indices, values).to(x.dtype)

    return add


_index_add = compiled_as(compiled.index_add)(_adding(Tensor.index_add_))
portable_kernel("index_add")(_index_add)
_put_add = _adding(lambda x, indices, values: aten.index_put_(x, indices, values, True))
portable_kernel("scatter_add")(_adding(Tensor.scatter_add_))


def _numbered(x: Tensor) -> Tensor:
    return torch.arange(x.numel(), device=x.device).view(x.shape)


def _written(x: Tensor, cells: Tensor, values: Tensor) -> Tensor:
    """Write values so that the last for each cell stays. torch would let its threads race."""
    if not cells.numel():
        return x.clone()
    last = torch.full((x.numel(),), -1, device=x.device)
    last.scatter_reduce_(0, cells.flatten(), _numbered(cells).flatten(), "amax")
    values = values.to(x).flatten()[last].view(x.shape)
    return torch.where(last.view(x.shape) < 0, x, values)


@portable_kernel("index_put", "_index_put_impl")
def put(x: Tensor, indices: Any, values: Tensor, accumulate: bool = False, *_: Any) -> Tensor:
    if accumulate:
        return _put_add(x, indices, values)
    cells = aten.index(_numbered(x), indices)
    return _written(x, cells, values.expand(cells.shape))


@portable_kernel("scatter")
def scatter(x: Tensor, dim: int, index: Tensor, values: Any, reduce: str | None = None) -> Tensor:
    if reduce:
        raise NoKernel(f"with reduce={reduce}")
    if not isinstance(values, Tensor):
        return x.scatter(dim, index, values)
    return _written(x, _numbered(x).gather(dim, index), values[*map(slice, index.shape)])


@portable_kernel("embedding_dense_backward")
def embedding_backward(
    gradient: Tensor, rows: Tensor, count: int, padding: int, by_frequency: bool
) -> Tensor:
    if by_frequency:
        raise NoKernel("with scale_grad_by_freq")
    zeros, used = gradient.new_zeros(count, gradient.shape[-1]), (rows != padding)[..., None]
    return _index_add(zeros, 0, rows.flatten(), (gradient * used).reshape(-1, zeros.shape[1]))

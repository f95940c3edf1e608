"""Compiled kernels for activations, softmax and the functions that losses are made of."""

from typing import Any

import torch
from torch import Tensor

from mome.numerics.compiled.arguments import FLOAT, are_packed, memory_order, workspace
from mome.numerics.compiled.cache import Loops


def looked_up_times(loops: Loops, x: Tensor, table: Tensor, factor: Tensor) -> Any:
    shape, strides = x.shape, x.stride()
    if factor.dtype is not FLOAT or not factor.is_cpu or factor.shape != shape:
        return NotImplemented
    if (order := memory_order(shape, strides)) is None:
        return NotImplemented
    if memory_order(shape, factor.stride()) != order:
        factor = torch.empty_like(x).copy_(factor)
    out = torch.empty_like(x)
    addresses = map(Tensor.data_ptr, (table, x, factor, out))
    loops.looked_up_times(*addresses, workspace(1024), x.numel())
    return out


def _row_width(x: Tensor, dim: int) -> int:
    """Return the length of the last axis if that is `dim` and has something to sum, or else 0."""
    return x.shape[-1] if x.ndim and dim in (-1, x.ndim - 1) and x.shape[-1] > 1 else 0


def softmax(loops: Loops, x: Tensor, dim: int, table: Tensor, least: float) -> Any:
    if not (width := _row_width(x, dim)):
        return NotImplemented
    x = x.contiguous()
    out, work = torch.empty_like(x), workspace(width + x.numel())
    addresses = table.data_ptr(), x.data_ptr(), out.data_ptr(), work + 4 * width, work
    loops.softmax(*addresses, x.numel() // width, width, least)
    return out


def log_softmax(loops: Loops, x: Tensor, dim: int, _: object) -> Any:
    if not (width := _row_width(x, dim)):
        return NotImplemented
    x = x.contiguous()
    out = torch.empty_like(x)
    loops.log_softmax(x.data_ptr(), out.data_ptr(), workspace(2 * width), x.numel() // width, width)
    return out


def _backward_by_rows(loop: Any, gradient: Tensor, y: Tensor, dim: int) -> Any:
    if not (width := _row_width(y, dim)) or not are_packed(y.shape, y, gradient):
        return NotImplemented
    out = torch.empty_like(y)
    addresses = gradient.data_ptr(), y.data_ptr(), out.data_ptr()
    loop(*addresses, workspace(2 * width), y.numel() // width, width)
    return out


def softmax_backward(loops: Loops, gradient: Tensor, y: Tensor, dim: int, _: object) -> Any:
    return _backward_by_rows(loops.softmax_backward, gradient, y, dim)


def log_softmax_backward(loops: Loops, gradient: Tensor, y: Tensor, dim: int, _: object) -> Any:
    return _backward_by_rows(loops.log_softmax_backward, gradient, y, dim)


def softplus(loops: Loops, x: Tensor, beta: float = 1, threshold: float = 20) -> Any:
    if beta != 1 or threshold != 20 or not x.is_contiguous():
        return NotImplemented
    out = torch.empty_like(x)
    loops.softplus(x.data_ptr(), out.data_ptr(), workspace(2 * x.numel()), x.numel())
    return out


def softplus_backward(loops: Loops, gradient: Tensor, x: Tensor, beta: float, limit: float) -> Any:
    if beta != 1 or limit != 20 or not are_packed(x.shape, x, gradient):
        return NotImplemented
    out = torch.empty_like(x)
    addresses = gradient.data_ptr(), x.data_ptr(), out.data_ptr()
    loops.softplus_backward(*addresses, workspace(2 * x.numel()), x.numel())
    return out

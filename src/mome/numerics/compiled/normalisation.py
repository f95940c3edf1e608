"""Compiled kernels for layer and batch normalisation. They take the arguments of aten's."""

from typing import Any

import torch
from torch import Tensor

from mome.numerics.compiled.arguments import FLOAT, are_packed, identity_affine, workspace
from mome.numerics.compiled.cache import Loops
from mome.numerics.compiled.sums import sum_sizes


def _affine(width: int, weight: Tensor | None, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
    ones, zeros = identity_affine(width)
    return ones if weight is None else weight, zeros if bias is None else bias


def _asked(gradients: tuple[Tensor, ...], wanted: list[bool]) -> tuple[Tensor | None, ...]:
    return tuple([part if asked else None for part, asked in zip(gradients, wanted, strict=True)])


def layer_norm(
    loops: Loops, x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float
) -> Any:
    if len(shape) != 1 or (width := x.shape[-1]) < 2:
        return NotImplemented
    if not are_packed((width,), *(affine := _affine(width, weight, bias))):
        return NotImplemented
    x, per_row = x.contiguous(), (*x.shape[:-1], 1)
    results = torch.empty_like(x), x.new_empty(per_row), x.new_empty(per_row)
    addresses = map(Tensor.data_ptr, (x, *affine, *results))
    loops.layer_norm(*addresses, workspace(width), x.numel() // width, width, eps)
    return results


def layer_norm_backward(loops: Loops, gradient: Tensor, x: Tensor, shape: Any, *args: Any) -> Any:
    means, inverses, weight, _, wanted = args
    if len(shape) != 1 or (width := x.shape[-1]) < 2:
        return NotImplemented
    gradient, x, weight = gradient.contiguous(), x.contiguous(), _affine(width, weight)[0]
    if not (
        (sizes := sum_sizes(x.shape, x.stride(), tuple(range(x.ndim - 1))))
        and are_packed(gradient.shape, x)
        and are_packed((*x.shape[:-1], 1), means, inverses)
        and are_packed((width,), weight)
    ):
        return NotImplemented
    results = torch.empty_like(x), torch.empty_like(weight), torch.empty_like(weight)
    addresses = map(Tensor.data_ptr, (gradient, x, means, inverses, weight, *results))
    loops.layer_norm_backward(*addresses, workspace(3 * x.numel() // 2), *sizes[1:])
    return _asked(results, wanted)


def _by_channel(x: Tensor) -> tuple[Tensor, tuple[int, ...] | None]:
    """Return `x` without gaps, and its sizes for the loops if its channels are innermost."""
    if x.ndim == 2 and x.stride(1) == 1:
        x = x.contiguous()
    sizes = sum_sizes(x.shape, x.stride(), (0, *range(2, x.ndim)))
    return x, sizes[1:] if sizes and sizes[0] == 1 and x.dtype is FLOAT and x.is_cpu else None


def batch_norm(loops: Loops, x: Tensor, weight: Any, bias: Any, *args: Any) -> Any:
    *running, training, momentum, eps = args
    x, sizes = _by_channel(x)
    if not training or not sizes or running[0] is None or running[1] is None:
        return NotImplemented
    width = sizes[-1]
    if not are_packed((width,), *(vectors := (*_affine(width, weight, bias), *running))):
        return NotImplemented
    results = torch.empty_like(x), x.new_empty(width), x.new_empty(width)
    addresses = map(Tensor.data_ptr, (x, *vectors, *results))
    loops.batch_norm(*addresses, workspace(x.numel() // 2), *sizes, momentum, 1 - momentum, eps)
    return results


def batch_norm_backward(loops: Loops, gradient: Tensor, x: Tensor, weight: Any, *args: Any) -> Any:
    _, _, means, inverses, training, _, wanted = args
    x, sizes = _by_channel(x)
    if not training or not sizes or gradient.shape != x.shape:
        return NotImplemented
    width = sizes[-1]
    if not are_packed((width,), *(vectors := (means, inverses, _affine(width, weight)[0]))):
        return NotImplemented
    if gradient.stride() != x.stride():
        gradient = torch.empty_like(x).copy_(gradient)
    results = torch.empty_like(x), x.new_empty(width), x.new_empty(width)
    addresses = map(Tensor.data_ptr, (gradient, x, *vectors, *results))
    loops.batch_norm_backward(*addresses, workspace(x.numel() // 2 + 3 * width), *sizes)
    return _asked(results, wanted)

"""Sums along one fixed tree, losses on labels, and sorting with ties kept in order."""

import math
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from mome.numerics import exact
from mome.numerics.compiled import sums as compiled
from mome.numerics.compiled.arguments import compiled_as
from mome.numerics.dispatch.registry import NoKernel, on_numpy, portable_kernel
from mome.numerics.exact import Array

Dims = list[int] | None

_total, _mean, _variance = map(on_numpy, (exact.total, exact.mean, exact.variance))


@portable_kernel("sum")
@compiled_as(compiled.total)
def summed(x: Tensor, dims: Dims = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    x = x.to(dtype) if dtype else x
    if not x.is_floating_point():
        return torch.sum(x, dims, keepdim, dtype=dtype)
    return _total(x, dims or None, keepdim).contiguous()


@portable_kernel("mean")
@compiled_as(partial(compiled.total, average=True))
def mean(x: Tensor, dims: Dims = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    return _mean(x.to(dtype) if dtype else x, dims or None, keepdim).contiguous()


@portable_kernel("var")
def variance(x: Tensor, dims: Dims = None, correction: Any = None, keepdim: bool = False) -> Tensor:
    return _variance(x, dims or None, keepdim, 1 if correction is None else correction).contiguous()


@portable_kernel("var_mean")
def moments(x: Tensor, dims: Dims = None, **options: Any) -> tuple[Tensor, Tensor]:
    return variance(x, dims, **options), mean(x, dims, options.get("keepdim", False))


portable_kernel("std")(lambda *args, **kwargs: exact.sqrt(variance(*args, **kwargs)))
portable_kernel("trace")(lambda x: _total(x.diagonal()))
portable_kernel("dot")(lambda a, b: _total(a * b))


@on_numpy
def _length(x: Array, dims: Dims, keepdim: bool) -> Array:
    return exact.sqrt(exact.total(x * x, dims, keepdim))


@portable_kernel("linalg_vector_norm")
def norm(
    x: Tensor, order: float = 2, dims: Dims = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    x = x.to(dtype) if dtype else x
    if order == 2 and x.ndim == 1 and not keepdim:
        return _lengths(x)[0]
    if order == 2:
        return _length(x, dims or None, keepdim).contiguous()
    if order == 1:
        return summed(x.abs(), dims, keepdim)
    if order == math.inf:
        return x.abs().amax(tuple(dims or ()), keepdim)
    raise NoKernel(f"of order {order}")


@compiled_as(compiled.vector_norms)
def _lengths(*tensors: Tensor) -> list[Tensor]:
    return [_length(x, None, False) for x in tensors]


@portable_kernel("_foreach_norm")
def norms(tensors: list[Tensor], order: float = 2, dtype: Any = None) -> list[Tensor]:
    return _lengths(*tensors) if order == 2 else [norm(x, order) for x in tensors]


@portable_kernel("cumsum")
def running_sums(x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    x = x.to(dtype) if dtype else x
    if not x.is_floating_point():
        return x.cumsum(dim, dtype=dtype)
    return torch.stack([*accumulate(x.unbind(dim))], dim)


@portable_kernel("sort")
def stable_sort(x: Tensor, dim: int = -1, descending: bool = False, **options: Any) -> Any:
    return torch.sort(x, **{"dim": dim, "descending": descending, **options, "stable": True})


@portable_kernel("topk")
def topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, _: bool = True) -> Any:
    return tuple(part.narrow(dim, 0, k).contiguous() for part in stable_sort(x, dim, largest))


def _weights(x: Tensor, labels: Tensor, classes: Tensor | None, ignored: int) -> Tensor:
    counted = labels != ignored
    return counted.to(x.dtype) if classes is None else classes[labels * counted] * counted


@portable_kernel("nll_loss_forward")
@compiled_as(compiled.nll_loss)
def nll_loss(
    x: Tensor, labels: Tensor, classes: Tensor | None, reduction: int, ignored: int
) -> tuple[Tensor, Tensor]:
    """Return the NLL loss. `reduction` is 0 for none, 1 for the mean and 2 for the sum."""
    weights = _weights(x, labels, classes, ignored)
    chosen = x.gather(-1, (labels * (labels != ignored))[..., None])[..., 0]
    losses, weight = torch.where(weights != 0, -chosen * weights, 0), summed(weights)
    if reduction:
        losses = summed(losses) / weight if reduction == 1 else summed(losses)
    return losses, weight


@portable_kernel("nll_loss_backward")
@compiled_as(compiled.nll_loss_backward)
def nll_loss_backward(
    gradient: Tensor, x: Tensor, labels: Tensor, classes: Any, reduction: int, *rest: Any
) -> Tensor:
    ignored, weight = rest
    each = _weights(x, labels, classes, ignored) * (
        gradient / weight if reduction == 1 else gradient
    )
    is_label = labels[..., None] == torch.arange(x.shape[-1], device=x.device)
    return torch.where(is_label, -each[..., None], 0)

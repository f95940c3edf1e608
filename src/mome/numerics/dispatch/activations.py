"""Activations and softmax. The smooth ones are tables with an entry for every fp16 number.

That keeps 11 bits of the argument, where bf16 keeps 8, and costs one pass where a series costs 30.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from mome.numerics import functions
from mome.numerics.compiled import activations as compiled
from mome.numerics.compiled.arguments import compiled_as
from mome.numerics.dispatch.elementwise import in_fp64
from mome.numerics.dispatch.registry import as_float, on_numpy, portable_kernel
from mome.numerics.exact import Array, library_of, reciprocal, total

Curve = Callable[[Array], Array]

_LARGEST = 65504
_CUBIC, _SLOPE = 0.044715, 2 * math.sqrt(2 / math.pi)  # of GELU's approximation by tanh


@cache
def _table(curve: Curve, device: torch.device) -> Tensor:
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float64)
    with np.errstate(all="ignore"):
        values = curve(every.clip(-_LARGEST, _LARGEST)).astype(np.float32)
    return torch.from_numpy(values).to(device)


def _looked_up(table: Tensor, x: Tensor) -> Tensor:
    """Look `x` up in a table. The result has the memory layout of `x`."""
    x = as_float(x)
    halves = x.to(torch.float16, copy=True)
    indices = halves.as_strided((x.numel(),), (1,)).view(torch.uint16).int()
    result = table.index_select(0, indices)
    return result.as_strided(x.shape, halves.stride()).to(x.dtype)


@compiled_as(compiled.looked_up_times)
def _looked_up_times(x: Tensor, table: Tensor, factor: Tensor) -> Tensor:
    return _looked_up(table, x).mul_(factor)


def _logistic_density(x: Array) -> Array:
    return functions.sigmoid(x) * functions.sigmoid(-x)


def _cubic(x: Array) -> Array:
    return (x * x * _CUBIC + 1) * x * _SLOPE


def _with_derivative(factor: Curve, density: Curve) -> tuple[Curve, Curve]:
    return factor, lambda x: factor(x) + x * density(x)


# Each activation is x times a factor. Its entry holds that factor and the activation's derivative.
_GATED = {
    "none": _with_derivative(functions.normal_cdf, functions.normal_density),
    "tanh": _with_derivative(
        lambda x: functions.sigmoid(_cubic(x)),
        lambda x: _logistic_density(_cubic(x)) * (x * x * (3 * _CUBIC) + 1) * _SLOPE,
    ),
    "silu": _with_derivative(functions.sigmoid, _logistic_density),
}


@portable_kernel("gelu")
def gated(x: Tensor, approximate: str = "none") -> Tensor:
    return _looked_up_times(x, _table(_GATED[approximate][0], x.device), x)


@portable_kernel("gelu_backward")
def gated_backward(gradient: Tensor, x: Tensor, approximate: str = "none") -> Tensor:
    return _looked_up_times(x, _table(_GATED[approximate][1], x.device), gradient)


portable_kernel("silu")(lambda x: gated(x, "silu"))
portable_kernel("silu_backward")(lambda gradient, x: gated_backward(gradient, x, "silu"))
portable_kernel("sigmoid")(lambda x: _looked_up(_table(functions.sigmoid, x.device), x))
portable_kernel("sigmoid_backward")(lambda gradient, y: (1 - y).mul_(y).mul_(gradient))


@portable_kernel("hardsigmoid")
def hard_sigmoid(x: Tensor) -> Tensor:
    return (x + 3).clamp_(0, 6).mul_(1 / 6)


portable_kernel("hardsigmoid_backward")(lambda gradient, x: gradient * (x.abs() < 3) * (1 / 6))
portable_kernel("hardswish")(lambda x: hard_sigmoid(x).mul_(x))
portable_kernel("hardswish_backward")(
    lambda gradient, x: (x * (x.abs() < 3) * (1 / 6) + hard_sigmoid(x)) * gradient
)


def _largest(x: Array, dim: int | tuple[int, ...]) -> Array:
    """Return the maximum, or zero where it is not finite, so that subtracting it is harmless."""
    xp = library_of(x)
    largest = xp.amax(x, dim, keepdims=True)
    return xp.where(xp.isfinite(largest), largest, 0.0)


@on_numpy
def _normalised(weights: Array, dim: int, least: float) -> Array:
    weights *= reciprocal(total(weights, dim, True) + least)
    return weights


@compiled_as(compiled.softmax)
def _softmax(x: Tensor, dim: int, exp_table: Tensor, least: float) -> Tensor:
    x = x.contiguous()
    return _normalised(_looked_up(exp_table, x - _largest(x, dim)), dim, least)


@portable_kernel("_softmax")
def softmax(x: Tensor, dim: int, _: object = None, least: float = 0.0) -> Tensor:
    return _softmax(x, dim, _table(functions.exp, x.device), least)


@portable_kernel("_safe_softmax")
def masked_softmax(x: Tensor, dim: int, _: object = None) -> Tensor:
    """Give zeros for a fully masked row. Any other row sums to 1 or more, which absorbs 1e-30."""
    return softmax(x, dim, least=1e-30)


@portable_kernel("_softmax_backward_data")
@compiled_as(compiled.softmax_backward)
@on_numpy
def softmax_backward(gradient: Array, y: Array, dim: int, _: object) -> Array:
    result = y * gradient
    result -= y * total(result, dim, True)
    return result


def _log_total(x: Array, dim: int | tuple[int, ...]) -> Array:
    return functions.log(total(functions.exp(x), dim, True))


def _log_softmax(x: Array, dim: int) -> Array:
    x = x - _largest(x, dim)
    return x - _log_total(x, dim)


def _log_softmax_backward(gradient: Array, y: Array, dim: int, _: object) -> Array:
    return gradient - functions.exp(y) * total(gradient, dim, True)


def _logsumexp(x: Array, dims: list[int], keepdim: bool = False) -> Array:
    largest = _largest(x, tuple(dims))
    return total(_log_total(x - largest, tuple(dims)) + largest, dims, keepdim)


# Losses and scores come from these operations, so they use the accurate series and no table.
_wide_log_softmax = in_fp64(_log_softmax)
portable_kernel("logsumexp")(in_fp64(_logsumexp))
portable_kernel("_log_softmax_backward_data")(
    compiled_as(compiled.log_softmax_backward)(in_fp64(_log_softmax_backward))
)


@portable_kernel("_log_softmax")
@compiled_as(compiled.log_softmax)
def log_softmax(x: Tensor, dim: int, _: object) -> Tensor:
    return _wide_log_softmax(x.contiguous(), dim)

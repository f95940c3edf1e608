"""Arithmetic that some machines fuse, and functions that each approximates in its own way."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mome.numerics import exact, functions
from mome.numerics.compiled import activations as compiled
from mome.numerics.compiled.arguments import compiled_as
from mome.numerics.dispatch.registry import Kernel, NoKernel, as_float, on_numpy, portable_kernel
from mome.numerics.exact import Array

aten = torch.ops.aten


def _scaling(operation: Any) -> Kernel:
    def unfused(a: Tensor, b: Any, alpha: float = 1) -> Tensor:
        return operation(a, b if alpha == 1 else b * alpha)

    return unfused


for _name in ("add", "sub"):
    portable_kernel(_name)(_scaling(getattr(torch, _name)))
    portable_kernel(f"{_name}_")(_scaling(getattr(Tensor, f"{_name}_")))


def _scaling_lists(operation: Any) -> Kernel:
    def unfused(tensors: list[Tensor], others: Any, alpha: float = 1) -> None:
        operation(tensors, others if alpha == 1 else _times(others, alpha))

    return unfused


def _times(others: Any, alpha: float) -> Any:
    return others * alpha if isinstance(others, Tensor) else [other * alpha for other in others]


# An optimiser counts each parameter's updates with these.
portable_kernel("_foreach_add_")(_scaling_lists(torch._foreach_add_))
portable_kernel("_foreach_sub_")(_scaling_lists(torch._foreach_sub_))


@portable_kernel("rsub")
def rsub(a: Tensor, b: Any, alpha: float = 1) -> Tensor:
    return torch.rsub(a if alpha == 1 else a * alpha, b)


@portable_kernel("div")
def divide(a: Any, b: Any, rounding_mode: str | None = None) -> Tensor:
    """Divide by a number by multiplying by its reciprocal, because a GPU always does so."""
    if rounding_mode:
        if torch.result_type(a, b).is_floating_point:
            raise NoKernel("with a rounding_mode")
        return torch.div(a, b, rounding_mode=rounding_mode)
    if isinstance(b, Tensor):
        return torch.div(a, b.to(a.device) if isinstance(a, Tensor) and b.is_cpu else b)
    return a * (1 / b if b else math.inf)


@portable_kernel("addcmul")
def addcmul(x: Tensor, a: Tensor, b: Tensor, value: float = 1) -> Tensor:
    return x + a * b * value


@portable_kernel("addcdiv")
def addcdiv(x: Tensor, a: Tensor, b: Tensor, value: float = 1) -> Tensor:
    return x + divide(a, b) * value


@portable_kernel("lerp")
def lerp(start: Tensor, end: Tensor, weight: Any) -> Tensor:
    return start + (end - start) * weight


@portable_kernel("round")
def rounded(x: Tensor, decimals: int = 0) -> Tensor:
    scale = float(f"1e{decimals}")
    return (x * scale).round() / x.new_tensor(scale) if decimals else x.round()


@portable_kernel("arange")
def arange(*bounds: float, dtype: torch.dtype | None = None, **options: Any) -> Tensor:
    usual = torch.arange(*bounds, dtype=dtype, **options)
    if not usual.is_floating_point():
        return usual
    start, _, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return (torch.arange(len(usual), device=usual.device).double() * step + start).to(usual.dtype)


@portable_kernel("linspace")
def linspace(start: float, end: float, count: int, **options: Any) -> Tensor:
    shares = np.arange(count) / max(1, count - 1)
    values = torch.from_numpy(np.where(shares < 1, shares * (end - start) + start, end))
    return torch.empty(count, **options).copy_(values)


def in_fp64(function: Callable[..., Array]) -> Kernel:
    """Make a kernel from a formula, which is given its tensors in fp64."""

    @on_numpy
    def widened(x: Array, *others: Any) -> Array:
        wide = (exact.cast(a, "float64") if hasattr(a, "dtype") else a for a in (x, *others))
        return exact.cast(function(*wide), x.dtype)

    return lambda x, *others: widened(as_float(x), *others)


def _softplus(x: Array, beta: float = 1, threshold: float = 20) -> Array:
    smooth = functions.softplus(x * beta) * (1 / beta)
    return exact.library_of(x).where(x * beta > threshold, x, smooth)


def _softplus_backward(gradient: Array, x: Array, beta: float, threshold: float) -> Array:
    smooth = functions.sigmoid(x * beta) * gradient
    return exact.library_of(x).where(x * beta > threshold, gradient, smooth)


_FORMULAS: dict[str, Callable[..., Array]] = {
    "cos": functions.cos,
    "erf": lambda x: functions.normal_cdf(x * math.sqrt(2)) * 2 - 1,
    "erfinv": lambda x: functions.normal_quantile((x + 1) * 0.5) * math.sqrt(0.5),
    "exp": functions.exp,
    "log": functions.log,
    "log1p": functions.log1p,
    "rsqrt": lambda x: exact.reciprocal(exact.sqrt(x)),
    "sin": lambda x: functions.cos(x - math.pi / 2),
    "tanh": functions.tanh,
    "xlogy": lambda x, y: exact.library_of(x).where(x == 0, 0.0, x * functions.log(y)),
}
for _name, _formula in _FORMULAS.items():
    portable_kernel(_name)(in_fp64(_formula))
portable_kernel("softplus")(compiled_as(compiled.softplus)(in_fp64(_softplus)))
portable_kernel("softplus_backward")(
    compiled_as(compiled.softplus_backward)(in_fp64(_softplus_backward))
)
portable_kernel("sqrt")(lambda x: exact.sqrt(as_float(x)))
portable_kernel("tanh_backward")(lambda gradient, y: gradient * (1 - y * y))

_power = in_fp64(functions.power)


@portable_kernel("pow")
def power(x: Any, exponent: Any) -> Tensor:
    dtype = torch.result_type(x, exponent)
    if not dtype.is_floating_point:
        return aten.pow(x, exponent)
    if not isinstance(exponent, Tensor):
        x = x.to(dtype)
        if exponent in (1, 2, 3):
            return x.clone() if exponent == 1 else functions.whole_power(x, int(exponent))
        if exponent == 0.5:
            return exact.sqrt(x)
    device = (x if isinstance(x, Tensor) else exponent).device
    both = (torch.as_tensor(side, dtype=torch.float64, device=device) for side in (x, exponent))
    return _power(*both).to(dtype)


@portable_kernel("mse_loss")
def squared_error(x: Tensor, target: Tensor, reduction: int = 1) -> Tensor:
    errors = x - target
    return (lambda squares: squares, exact.mean, exact.total)[reduction](errors * errors)


@portable_kernel("mse_loss_backward")
def squared_error_backward(gradient: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return (x - target) * (2 / x.numel() if reduction == 1 else 2) * gradient

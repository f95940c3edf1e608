"""Matrix products and convolutions, computed exactly by the vendor's libraries.

Each vector that is summed over is rounded to a grid of its own, on which its norm is under 4,096
steps. By Cauchy-Schwarz no partial sum can then pass 2^24 steps, so fp32 adds them without
rounding, in any order. A step is a power of two, so nothing is scaled back. Operands and results
keep 8 significant bits, on which the bf16 and the fp32 backends agree.
"""

import math
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from mome.numerics import exact
from mome.numerics.compiled import products as compiled
from mome.numerics.compiled.arguments import compiled_as
from mome.numerics.dispatch.native import MAX_NORM, Product, exact_product
from mome.numerics.dispatch.reductions import summed
from mome.numerics.dispatch.registry import NoKernel, on_numpy, portable_kernel
from mome.numerics.exact import Array, total

aten = torch.ops.aten

_MAX_TERMS = 4096  # A longer sum is split, since each of its terms would keep too few bits.

_fp64_product = on_numpy(exact.product)


def _step_scale(terms: int) -> float:
    """Return 1/4 over the largest norm, in steps, that leaves room for both roundings."""
    return 0.25 / (MAX_NORM * 0.995 - math.sqrt(terms) / 2)


def _step(squares: Array, scale: float) -> Array:
    """Return the grid step for a vector with this sum of squares.

    The step is 2^-59 or more, so that no product of two values is subnormal.
    """
    return exact.power_above(exact.sqrt(squares * 16) * scale + 1e-18)


@compiled_as(compiled.round_vectors)
def _round_vectors(x: Tensor, dims: tuple[int, ...], window: int, scale: float) -> Tensor:
    """Return values of 8 significant bits: as bf16 here, and as fp32 from the compiled kernel."""
    squares = total(x * x, dims, True)
    if window:
        squares = squares.amax((-2, -1), True) * window
    return exact.on_grid(x, _step(squares, scale)).bfloat16()


def _round_along(x: Tensor, dims: tuple[int, ...], window: int = 0) -> Tensor:
    """Round each vector along `dims` to its grid or, given a `window`, to its image's grid."""
    return _round_vectors(x, dims, window, _step_scale(exact.count(x, dims) * (window or 1)))


@compiled_as(compiled.rounded_product)
def _rounded_product(a: Tensor, b: Tensor, bias: Tensor | None, scale: float) -> Tensor:
    operands = _round_vectors(a, (-1,), 0, scale), _round_vectors(b, (-2,), 0, scale)
    result = exact_product(Product("matmul"), *operands)
    return result if bias is None else result.add_(bias)


@portable_kernel("mm", "bmm")
@compiled_as(compiled.small_product)
def product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    if not a.is_floating_point():
        result = a @ b
    elif a.numel() * b.shape[-1] <= exact.FP64_LIMIT or a.dtype == torch.float64:
        result = _fp64_product(a, b)
    elif a.shape[-1] <= _MAX_TERMS and a.dtype == b.dtype == torch.float32:
        return _rounded_product(a, b, bias, _step_scale(a.shape[-1]))
    else:
        count = -(-a.shape[-1] // _MAX_TERMS)
        pairs = zip(a.float().chunk(count, -1), b.float().chunk(count, -2), strict=True)
        pieces = (_rounded_product(a, b, None, _step_scale(a.shape[-1])) for a, b in pairs)
        result = reduce(Tensor.add_, pieces).to(a.dtype)
    return result if bias is None else result.add_(bias)


@portable_kernel("addmm", "baddbmm")
def plus_product(x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    bias = x if beta == 1 else x * beta if beta else None
    if alpha == 1:
        return product(a, b, bias)
    result = product(a, b).mul_(alpha)
    return result if bias is None else result.add_(bias)


portable_kernel("mv")(lambda a, b: product(a, b[:, None])[:, 0])


def _round_images(x: Tensor, groups: int, window: int) -> Tensor:
    """Round each image and group of channels to one grid, which fits its largest window."""
    return _round_along(x.unflatten(1, (groups, -1)), (2,), window).flatten(1, 2)


def _as_channels_last(x: Tensor) -> Tensor:
    x = x.float() if x.ndim == 4 else x.float()[:, :, None]
    return x.contiguous(memory_format=torch.channels_last)


def _geometry(x: Tensor, stride: Any, padding: Any, dilation: Any, *args: Any) -> tuple:
    transposed, _, groups = args
    if transposed or x.ndim > 4:
        raise NoKernel("when transposed" if transposed else "in three dimensions")
    pairs = ((1, stride), (0, padding), (1, dilation))
    return *((sizes[0] if x.ndim == 4 else none, sizes[-1]) for none, sizes in pairs), groups


def _with_layout_of(result: Tensor, x: Tensor) -> Tensor:
    """Fix the result's layout, since backends differ and torch picks later operations by it."""
    if x.ndim == 3:
        return result[:, :, 0].to(x.dtype).contiguous()
    return result.to(x.dtype).contiguous(memory_format=torch.channels_last)


@portable_kernel("convolution")
def convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *args: Any) -> Tensor:
    geometry, filters = _geometry(x, *args), _as_channels_last(weight)
    images = _round_images(_as_channels_last(x), geometry[-1], filters.shape[2:].numel())
    filters = _round_along(filters, (1, 2, 3))
    result = exact_product(Product("convolution", geometry), images, filters)
    return _with_layout_of(result if bias is None else result.add_(bias.view(-1, 1, 1)), x)


@portable_kernel("convolution_backward")
def convolution_backward(gradient: Tensor, x: Tensor, weight: Tensor, _: Any, *args: Any) -> Any:
    geometry, wanted = _geometry(x, *args[:-1]), args[-1]
    gradient, images, filters = map(_as_channels_last, (gradient, x, weight))
    d_input = d_weight = None
    if wanted[0]:
        outputs = _round_images(gradient, geometry[-1], filters.shape[2:].numel())
        channels = _round_along(filters.unflatten(0, (geometry[-1], -1)), (1, 3, 4)).flatten(0, 1)
        to_input = Product("to_input", geometry, images.shape)
        d_input = _with_layout_of(exact_product(to_input, outputs, channels), x)
    if wanted[1]:
        size = max(1, _MAX_TERMS // gradient.shape[2:].numel())
        pairs = zip(gradient.split(size), images.split(size), strict=True)
        operands = ([_round_along(part, (0, 2, 3)) for part in pair] for pair in pairs)
        to_weight = Product("to_weight", geometry, filters.shape)
        pieces = (exact_product(to_weight, *pair) for pair in operands)
        d_weight = _with_layout_of(reduce(Tensor.add_, pieces), weight)
    return d_input, d_weight, summed(gradient, [0, 2, 3]) if wanted[2] else None

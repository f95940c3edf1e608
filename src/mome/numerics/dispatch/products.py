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
from mome.numerics.dispatch.native import MAX_NORM, Product, exact_product
from mome.numerics.dispatch.registry import NoKernel, on_numpy, portable_kernel
from mome.numerics.exact import Array, total

aten = torch.ops.aten

_FP64_LIMIT = 1 << 25  # A product of up to this many multiplications is computed in fp64.
_MAX_TERMS = 4096  # A longer sum is split, since each of its terms would keep too few bits.

_total, _fp64_product = on_numpy(total), on_numpy(exact.product)


def _step(squares: Array, terms: int) -> Array:
    """Return the grid step for a vector with this sum of squares, with room for both roundings.

    The step is 2^-59 or more, so that no product of two values is subnormal.
    """
    room = MAX_NORM * 0.995 - math.sqrt(terms) / 2
    return exact.power_above(exact.sqrt(squares * 16) * (0.25 / room) + 1e-18)


@on_numpy
def _step_if_certain(squares: Array, terms: int, max_error: float) -> Array | None:
    low, high = (_step(squares * (1 + error), terms) for error in (-max_error, max_error))
    return low if (low == high).all() else None


def _round_vectors(x: Tensor, squares: Tensor, dims: tuple[int, ...], window: int = 0) -> Tensor:
    """Round each vector along `dims` to its grid; with a `window`, to that of its image's largest.

    `total` defines the step. torch's faster sum replaces it unless its error could change the step.
    """

    def bound(sums: Tensor) -> Tensor:
        return sums.amax((-2, -1), True) * window if window else sums

    count = exact.count(x, dims)
    terms, max_error = count * (window or 1), (count + 64) / (1 << 24)
    step = _step_if_certain(bound(squares.sum(dims, True)), terms, max_error) if x.is_cpu else None
    if step is None:
        step = _step(bound(total(squares, dims, True)), terms)
    return exact.on_grid(x, step).bfloat16()


def _round_along(x: Tensor, dims: tuple[int, ...]) -> Tensor:
    return _round_vectors(x, x * x, dims)


@portable_kernel("mm", "bmm")
def product(a: Tensor, b: Tensor) -> Tensor:
    if not a.is_floating_point():
        return a @ b
    if a.numel() * b.shape[-1] <= _FP64_LIMIT or a.dtype == torch.float64:
        return _fp64_product(a, b)
    count = -(-a.shape[-1] // _MAX_TERMS)
    pairs = zip(a.float().chunk(count, -1), b.float().chunk(count, -2), strict=True)
    pieces = (
        exact_product(Product("matmul"), _round_along(a, (-1,)), _round_along(b, (-2,)))
        for a, b in pairs
    )
    return reduce(Tensor.add_, pieces).to(a.dtype)


@portable_kernel("addmm", "baddbmm")
def plus_product(x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    result = product(a, b) if alpha == 1 else product(a, b).mul_(alpha)
    return result.add_(x if beta == 1 else x * beta) if beta else result


portable_kernel("mv")(lambda a, b: product(a, b[:, None])[:, 0])


def _round_images(x: Tensor, squares: Tensor, groups: int, window: int) -> Tensor:
    """Round each image and group of channels to one grid, which fits its largest window."""
    x, squares = (tensor.unflatten(1, (groups, -1)) for tensor in (x, squares))
    return _round_vectors(x, squares, (2,), window).flatten(1, 2)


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
    geometry, images, filters = _geometry(x, *args), _as_channels_last(x), _as_channels_last(weight)
    images = _round_images(images, images * images, geometry[-1], filters[0, 0].numel())
    result = exact_product(
        Product("convolution", geometry), images, _round_along(filters, (1, 2, 3))
    )
    return _with_layout_of(result if bias is None else result.add_(bias.view(-1, 1, 1)), x)


@portable_kernel("convolution_backward")
def convolution_backward(gradient: Tensor, x: Tensor, weight: Tensor, _: Any, *args: Any) -> Any:
    *args, wanted = args  # type: ignore[assignment]
    geometry, (gradient, images, filters) = (
        _geometry(x, *args),
        map(_as_channels_last, (gradient, x, weight)),
    )
    groups, squares = geometry[-1], gradient * gradient
    results: list[Tensor | None] = [None, None, _total(gradient, (0, 2, 3)) if wanted[2] else None]
    if wanted[0]:
        outputs = _round_images(gradient, squares, groups, filters[0, 0].numel())
        channels = _round_along(filters.unflatten(0, (groups, -1)), (1, 3, 4)).flatten(0, 1)
        results[0] = _with_layout_of(
            exact_product(Product("to_input", geometry, images.shape), outputs, channels), x
        )
    if wanted[1]:
        size, kind = max(1, _MAX_TERMS // gradient[0, 0].numel()), "to_weight"
        parts = zip(*(tensor.split(size) for tensor in (gradient, squares, images)), strict=True)
        operands = (
            (_round_vectors(g, s, (0, 2, 3)), _round_along(i, (0, 2, 3))) for g, s, i in parts
        )
        pieces = (exact_product(Product(kind, geometry, filters.shape), *pair) for pair in operands)
        results[1] = _with_layout_of(reduce(Tensor.add_, pieces), weight)
    return tuple(results)

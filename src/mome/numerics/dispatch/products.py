"""Matrix products and convolutions, on the vendor's kernels.

Each vector that is summed over is rounded to a grid of its own, on which its norm is under 4,096
steps. By Cauchy and Schwarz no partial sum can then pass 2^24 steps, so fp32 adds them without
rounding, in any order. A step is a power of two, so nothing is scaled back. Operands and results
keep 8 significant bits, on which kernels for bf16 and for fp32 agree.
"""

import math
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from mome.numerics import exact
from mome.numerics.dispatch.native import ROOM, Product, exactly
from mome.numerics.dispatch.registry import NoForm, hosted, portable_kernel
from mome.numerics.exact import Array, total

aten = torch.ops.aten

_FINE = 1 << 25  # multiplications, up to which a product is taken in fp64
_PIECE = 4096  # terms; each term of a longer sum would keep too few bits

_total, _fine = hosted(total), hosted(exact.product)


def _step(squares: Array, terms: int) -> Array:
    """Leaves room for both roundings. It is 2^-59 or more, so no product of two is subnormal."""
    room = ROOM * 0.995 - math.sqrt(terms) / 2
    return exact.power_above(exact.sqrt(squares * 16) * (0.25 / room) + 1e-18)


@hosted
def _step_if_sure(squares: Array, terms: int, doubt: float) -> Array | None:
    low, high = (_step(squares * (1 + error), terms) for error in (-doubt, doubt))
    return low if (low == high).all() else None


def _coarse(x: Tensor, squares: Tensor, dims: tuple[int, ...], window: int = 0) -> Tensor:
    """`x` on the grids of its vectors along `dims`; with a `window`, of an image's largest one.

    The tree's sum sets the step. torch's own is faster, and serves unless its error could matter.
    """

    def bound(sums: Tensor) -> Tensor:
        return sums.amax((-2, -1), True) * window if window else sums

    count = exact.count(x, dims)
    terms, doubt = count * (window or 1), (count + 64) / (1 << 24)
    step = _step_if_sure(bound(squares.sum(dims, True)), terms, doubt) if x.is_cpu else None
    if step is None:
        step = _step(bound(total(squares, dims, True)), terms)
    return exact.on_grid(x, step).bfloat16()


def _along(x: Tensor, dims: tuple[int, ...]) -> Tensor:
    return _coarse(x, x * x, dims)


@portable_kernel("mm", "bmm")
def product(a: Tensor, b: Tensor) -> Tensor:
    if not a.is_floating_point():
        return a @ b
    if a.numel() * b.shape[-1] <= _FINE or a.dtype == torch.float64:
        return _fine(a, b)
    count = -(-a.shape[-1] // _PIECE)
    pairs = zip(a.float().chunk(count, -1), b.float().chunk(count, -2), strict=True)
    pieces = (exactly(Product("matmul"), _along(a, (-1,)), _along(b, (-2,))) for a, b in pairs)
    return reduce(Tensor.add_, pieces).to(a.dtype)


@portable_kernel("addmm", "baddbmm")
def plus_product(x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    found = product(a, b) if alpha == 1 else product(a, b).mul_(alpha)
    return found.add_(x if beta == 1 else x * beta) if beta else found


portable_kernel("mv")(lambda a, b: product(a, b[:, None])[:, 0])


def _by_image(x: Tensor, squares: Tensor, groups: int, window: int) -> Tensor:
    """One grid for each image and group of channels, fit for its largest window."""
    x, squares = (one.unflatten(1, (groups, -1)) for one in (x, squares))
    return _coarse(x, squares, (2,), window).flatten(1, 2)


def _planar(x: Tensor) -> Tensor:
    x = x.float() if x.ndim == 4 else x.float()[:, :, None]
    return x.contiguous(memory_format=torch.channels_last)


def _geometry(x: Tensor, stride: Any, padding: Any, dilation: Any, *args: Any) -> tuple:
    transposed, _, groups = args
    if transposed or x.ndim > 4:
        raise NoForm("when transposed" if transposed else "in three dimensions")
    pairs = ((1, stride), (0, padding), (1, dilation))
    return *((own[0] if x.ndim == 4 else none, own[-1]) for none, own in pairs), groups


def _like(found: Tensor, x: Tensor) -> Tensor:
    """A kernel chooses its result's layout, and torch chooses later operations by it."""
    if x.ndim == 3:
        return found[:, :, 0].to(x.dtype).contiguous()
    return found.to(x.dtype).contiguous(memory_format=torch.channels_last)


@portable_kernel("convolution")
def convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *args: Any) -> Tensor:
    geometry, images, filters = _geometry(x, *args), _planar(x), _planar(weight)
    images = _by_image(images, images * images, geometry[-1], filters[0, 0].numel())
    found = exactly(Product("convolution", geometry), images, _along(filters, (1, 2, 3)))
    return _like(found if bias is None else found.add_(bias.view(-1, 1, 1)), x)


@portable_kernel("convolution_backward")
def convolution_backward(gradient: Tensor, x: Tensor, weight: Tensor, _: Any, *args: Any) -> Any:
    *args, wanted = args  # type: ignore[assignment]
    geometry, (gradient, images, filters) = _geometry(x, *args), map(_planar, (gradient, x, weight))
    groups, squares = geometry[-1], gradient * gradient
    found: list[Tensor | None] = [None, None, _total(gradient, (0, 2, 3)) if wanted[2] else None]
    if wanted[0]:
        outputs = _by_image(gradient, squares, groups, filters[0, 0].numel())
        channels = _along(filters.unflatten(0, (groups, -1)), (1, 3, 4)).flatten(0, 1)
        found[0] = _like(exactly(Product("to_input", geometry, images.shape), outputs, channels), x)
    if wanted[1]:
        size, kind = max(1, _PIECE // gradient[0, 0].numel()), "to_weight"
        parts = zip(*(one.split(size) for one in (gradient, squares, images)), strict=True)
        operands = ((_coarse(g, s, (0, 2, 3)), _along(i, (0, 2, 3))) for g, s, i in parts)
        pieces = (exactly(Product(kind, geometry, filters.shape), *pair) for pair in operands)
        found[1] = _like(reduce(Tensor.add_, pieces), weight)
    return tuple(found)

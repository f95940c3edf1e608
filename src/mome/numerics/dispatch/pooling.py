"""Pooling. A window's sum is exact, because its terms lie on one grid."""

from typing import Any

import torch
from torch import Tensor

from mome.numerics.dispatch.registry import portable_kernel
from mome.numerics.exact import FINE_BITS, gridded

aten = torch.ops.aten


def _for_window(x: Tensor, kernel: list[int]) -> Tensor:
    terms = kernel[0] * kernel[-1]
    return gridded(x, min(FINE_BITS, 24 - terms.bit_length()), x.nan_to_num(0, 0, 0))


@portable_kernel("max_pool2d_with_indices_backward")
def max_pool_backward(gradient: Tensor, x: Tensor, kernel: list[int], *args: Any) -> Tensor:
    return aten.max_pool2d_with_indices_backward(_for_window(gradient, kernel), x, kernel, *args)


def _window_sizes(x: Tensor, *settings: Any) -> Tensor:
    """Return what torch divides each window's sum by, as a whole number."""
    ones = torch.ones(1, *x.shape[-2:], dtype=torch.float64, device=x.device)
    sizes = aten.avg_pool2d(ones, *settings[:-1], 1) / aten.avg_pool2d(ones, *settings)
    return sizes.round().to(x.dtype)


@portable_kernel("avg_pool2d")
def average_pool(x: Tensor, kernel: list[int], *args: Any) -> Tensor:
    settings = (kernel, *args, *([], [0], False, True, None)[len(args) :])
    return aten.avg_pool2d(_for_window(x, kernel), *settings[:-1], 1) / _window_sizes(x, *settings)


@portable_kernel("avg_pool2d_backward")
def average_pool_backward(gradient: Tensor, x: Tensor, *settings: Any) -> Tensor:
    shares = _for_window(gradient / _window_sizes(x, *settings), settings[0])
    return aten.avg_pool2d_backward(shares, x, *settings[:-1], 1)

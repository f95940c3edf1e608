"""Interpolation and adaptive pooling. Along each axis it is a matrix, which we build ourselves."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mome.numerics.dispatch.registry import portable_kernel
from mome.numerics.exact import product, total
from mome.numerics.resize import cubic

Matrix = NDArray[np.float64]
"""A matrix with a row for each output and a column for each input."""


def _tent(distances: Matrix) -> Matrix:
    return (1 - distances).clip(0)


def _interpolating(
    weight_at: Callable[[Matrix], Matrix],
    smooth: bool,
    old: int,
    new: int,
    corners: bool,
    scale: Any,
) -> Matrix:
    """Build the matrix. `smooth` antialiases and ignores the outside; otherwise edges repeat."""
    if corners:
        ratio = (old - 1) / max(1, new - 1)
        centres = np.arange(new) * ratio
    else:
        ratio = 1 / scale if scale else old / new
        centres = (np.arange(new) + 0.5) * ratio - 0.5
    if smooth:
        weights = weight_at(abs(np.arange(old) - centres[:, None]) * (1 / max(1, ratio)))
        return weights / total(weights, 1, True)
    weights = weight_at(abs(np.arange(-3, old + 3) - centres[:, None]))
    weights[:, 3] += total(weights[:, :3], 1)
    weights[:, -4] += total(weights[:, -3:], 1)
    return weights[:, 3:-3]


def _nearest(old: int, new: int, _: bool, scale: Any) -> Matrix:
    places = np.arange(new) * (1 / scale) if scale else np.arange(new) * old // new
    return np.eye(old)[places.astype(np.int64).clip(max=old - 1)]


def _averaging(old: int, new: int, *_: Any) -> Matrix:
    edges, places = np.arange(new + 1)[:, None] * old, np.arange(old)
    inside = (places >= edges[:-1] // new) & (places < -(-edges[1:] // new))
    return inside / inside.sum(1, keepdims=True)


def _resampled(
    matrix: Callable[..., Matrix], back: bool, x: Tensor, small: Any, large: Any, *options: Any
) -> Tensor:
    """Resample from the size `small` to the size `large`, or with `back` take the gradient."""
    corners = bool(options) and options[0] is True
    scales = [*(option for option in options if not isinstance(option, bool)), None, None]
    for side in (-1, -2):
        weights = torch.from_numpy(matrix(small[side], large[side], corners, scales[side + 2])).to(
            x
        )
        x = product(x, weights if back else weights.T).mT
    return x.contiguous()


def _register(name: str, matrix: Callable[..., Matrix]) -> None:
    forward, backward = (partial(_resampled, matrix, back) for back in (False, True))
    portable_kernel(name)(lambda x, size, *options: forward(x, x.shape, size, *options))
    portable_kernel(f"{name}_backward")(
        lambda x, size, shape, *options: backward(x, shape, size, *options)
    )


_register("upsample_nearest2d", _nearest)
_register("upsample_bilinear2d", partial(_interpolating, _tent, False))
_register("_upsample_bilinear2d_aa", partial(_interpolating, _tent, True))
_register("upsample_bicubic2d", partial(_interpolating, partial(cubic, slope=-0.75), False))
_register("_upsample_bicubic2d_aa", partial(_interpolating, cubic, True))
portable_kernel("_adaptive_avg_pool2d")(
    lambda x, size: _resampled(_averaging, False, x, x.shape, size)
)
portable_kernel("_adaptive_avg_pool2d_backward")(
    lambda y, x: _resampled(_averaging, True, y, x.shape, y.shape)
)

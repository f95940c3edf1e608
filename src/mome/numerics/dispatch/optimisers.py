"""Portable kernels for torch's fused optimisers, which work on pieces that fit a CPU's cache."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mome.numerics.dispatch.registry import NoKernel, array_of, portable_kernel
from mome.numerics.exact import Array, sqrt
from mome.numerics.functions import whole_power

_PIECE = 1 << 15


def _pieces(*tensors: Tensor) -> Iterator[list[Array]]:
    """Yield matching pieces of tensors that have the same memory layout."""
    if not (tensors[0].is_cpu and tensors[0].ndim == 1):
        yield list(tensors)
        return
    arrays = [array_of(tensor) for tensor in tensors]
    for start in range(0, len(arrays[0]), _PIECE):
        yield [array[start : start + _PIECE] for array in arrays]


def _gradient_factor(
    maximize: bool, grad_scale: Tensor | None = None, found_inf: Tensor | None = None, **others: Any
) -> float | None:
    """Return what the gradients are multiplied by, or `None` if the update is to be skipped."""
    if unsupported := [name for name, value in others.items() if value]:
        raise NoKernel(f"with {unsupported[0]}")
    if found_inf is not None and found_inf.item():
        return None
    return (-1 if maximize else 1) / (1 if grad_scale is None else grad_scale.item())


def _adam(
    decoupled: bool,
    *state: list[Tensor],
    lr: float,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    **options: Any,
) -> None:
    if (factor := _gradient_factor(**options)) is None:
        return
    counts = torch.stack(state[5]).int().tolist()
    unbiased = {n: (1 - whole_power(beta1, n), 1 - whole_power(beta2, n)) for n in set(counts)}
    for *tensors, updates in zip(*state[:4], counts, strict=True):
        first, root = unbiased[updates][0], math.sqrt(unbiased[updates][1])
        for weights, gradient, momentum, squares in _pieces(*tensors):
            gradient = gradient * factor if factor != 1 else gradient
            if weight_decay and decoupled:
                weights *= 1 - float(lr) * weight_decay
            elif weight_decay:
                gradient = gradient + weights * weight_decay
            share = gradient * (1 - beta1)
            momentum *= beta1
            momentum += share
            share *= gradient
            share *= (1 - beta2) / (1 - beta1)
            squares *= beta2
            squares += share
            denominator = sqrt(squares)
            denominator += eps * root
            share = momentum / denominator
            share *= float(lr) * root / first
            weights -= share


portable_kernel("_fused_adam_")(partial(_adam, False))
portable_kernel("_fused_adamw_")(partial(_adam, True))


@portable_kernel("_fused_sgd_")
def sgd(
    *state: list[Tensor],
    weight_decay: float,
    momentum: float,
    lr: float,
    is_first_step: bool,
    **options: Any,
) -> None:
    if (factor := _gradient_factor(**options)) is None:
        return
    for tensors in zip(*state[: 3 if momentum else 2], strict=True):
        if is_first_step and momentum:
            tensors[2].zero_()
        for weights, gradient, *velocities in _pieces(*tensors):
            gradient = gradient * factor + weights * weight_decay
            for velocity in velocities:
                velocity *= momentum
                velocity += gradient
                gradient = velocity
            weights -= gradient * float(lr)

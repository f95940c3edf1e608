"""Portable kernels for torch's fused optimisers."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mome.numerics.compiled import optimisers as compiled
from mome.numerics.compiled.arguments import compiled_as
from mome.numerics.dispatch.registry import NoKernel, portable_kernel
from mome.numerics.exact import sqrt
from mome.numerics.functions import whole_power


def _gradient_factor(
    maximize: bool, grad_scale: Tensor | None = None, found_inf: Tensor | None = None, **others: Any
) -> float | None:
    """Return what the gradients are multiplied by, or `None` if the update is to be skipped."""
    if unsupported := [name for name, value in others.items() if value]:
        raise NoKernel(f"with {unsupported[0]}")
    if found_inf is not None and found_inf.item():
        return None
    return (-1 if maximize else 1) / (1 if grad_scale is None else grad_scale.item())


@compiled_as(compiled.adam)
def _adam_update(weights: Tensor, state: list[Tensor], numbers: tuple) -> None:
    gradient, momentum, squares = state
    factor, shrink, is_coupled, decay, beta1, rest1, beta2, ratio, eps, lr = numbers
    gradient = gradient * factor if factor != 1 else gradient
    if is_coupled:
        gradient = gradient + weights * decay
    elif shrink != 1:
        weights *= shrink
    share = gradient * rest1
    momentum.mul_(beta1).add_(share)
    squares.mul_(beta2).add_(share.mul_(gradient).mul_(ratio))
    weights -= (momentum / sqrt(squares).add_(eps)).mul_(lr)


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
    shrink = 1 - float(lr) * weight_decay if decoupled else 1
    decay = shrink, bool(weight_decay) and not decoupled, weight_decay
    averaging = beta1, 1 - beta1, beta2, (1 - beta2) / (1 - beta1)
    counts, numbers = torch.stack(state[5]).int().tolist(), {}
    for count in set(counts):  # The bias corrections go into eps and the learning rate.
        first, root = 1 - whole_power(beta1, count), math.sqrt(1 - whole_power(beta2, count))
        numbers[count] = factor, *decay, *averaging, eps * root, float(lr) * root / first
    for weights, *others, count in zip(*state[:4], counts, strict=True):
        _adam_update(weights, others, numbers[count])


portable_kernel("_fused_adam_")(partial(_adam, False))
portable_kernel("_fused_adamw_")(partial(_adam, True))


@compiled_as(compiled.sgd)
def _sgd_update(weights: Tensor, state: list[Tensor], numbers: tuple) -> None:
    """Update weights from their gradient and, with momentum, their velocity."""
    factor, decay, momentum, lr = numbers
    step = state[0] * factor + weights * decay
    if momentum:
        step = state[1].mul_(momentum).add_(step)
    weights -= step * lr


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
    for weights, *others in zip(*state[: 3 if momentum else 2], strict=True):
        if is_first_step and momentum:
            others[1].zero_()
        _sgd_update(weights, others, (factor, weight_decay, momentum, float(lr)))

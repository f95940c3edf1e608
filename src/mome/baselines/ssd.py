"""Selective Synaptic Dampening (Foster et al., AAAI 2024) shrinks the weights that matter far more
to the forget set than to the rest. It takes no optimiser step."""

from typing import Literal

import torch
from torch import Tensor

from mome.baselines.losses import gradients_over
from mome.baselines.task import Unlearning
from mome.config.section import Positive
from mome.train.batches import BatchLoader


def dampening(
    forget: Tensor, other: Tensor, threshold: float, strength: float, exponent: float
) -> Tensor:
    """Return the factor for each weight, from its importance to each of the two sets."""
    factor = (strength * other / forget).pow(exponent).clamp(max=1)
    return torch.where(forget > threshold * other, factor, 1)


def importance(task: Unlearning, loader: BatchLoader) -> list[Tensor]:
    """Return each weight's squared gradient, averaged over the batches."""
    totals, batches = [torch.zeros_like(p) for p in task.parameters], 0
    for gradients in gradients_over(task, loader):
        batches += 1
        for total, gradient in zip(totals, gradients, strict=True):
            total.addcmul_(gradient, gradient)
    return [total / batches for total in totals]


def unlearn(
    task: Unlearning,
    *,
    threshold: Positive = 10.0,
    strength: Positive = 1.0,
    exponent: Positive = 1.0,
    against: Literal["full", "retain"] = "full",
) -> None:
    reference = task.retain if against == "retain" else task.mixture(1.0)[0]
    pairs = zip(importance(task, task.forget), importance(task, reference), strict=True)
    touched = 0
    with torch.no_grad():
        for parameter, (forget, other) in zip(task.parameters, pairs, strict=True):
            factor = dampening(forget, other, threshold, strength, exponent)
            touched += int((factor < 1).sum())
            parameter.mul_(factor)
    # With much of the data deleted it may select nothing, which its metrics would not show.
    task.notes["weights dampened"] = touched

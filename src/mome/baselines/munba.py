"""MUNBa (Wu and Harandi, ICCV 2025) weighs the retain and forget gradients by Nash bargaining."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mome.baselines.losses import gradients, random_label_loss
from mome.baselines.task import Unlearning, constant_lr_recipe
from mome.config.recipe import Recipe

RECIPE = constant_lr_recipe(epochs=10, lr=0.01)

_FALLBACK = (1.0, 0.1)


def _dot(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
    return torch.stack([(a * b).sum() for a, b in zip(first, second, strict=True)]).sum()


def bargain(retain: Sequence[Tensor], forget: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Solve G a = 1 / a for the weights a, where G holds the gradients' inner products."""
    norms = torch.stack([_dot(retain, retain), _dot(forget, forget)]).sqrt()
    weights = 1 / (norms * (1 + _dot(retain, forget) / (norms[0] * norms[1])).sqrt())
    solved = weights.isfinite().all()  # It fails for opposite gradients, or a zero one.
    return weights[0].where(solved, _FALLBACK[0]), weights[1].where(solved, _FALLBACK[1])


def unlearn(task: Unlearning, recipe: Recipe = RECIPE) -> None:
    parameters = task.parameters

    def objective(step: int) -> Tensor:
        retain_loss = task.loss(task.retain.batch(step), recipe.label_smoothing)
        retain = gradients(retain_loss, parameters)
        forget_loss = random_label_loss(task, task.forget.batch(step))
        forget = gradients(forget_loss, parameters)
        first, second = bargain(retain, forget)
        direction = [first * r + second * f for r, f in zip(retain, forget, strict=True)]
        along = _dot(parameters, direction)
        # The value is the sum of the two losses, and the gradient is the bargained direction.
        return (retain_loss + forget_loss).detach() + (along - along.detach())

    longer = max(task.retain.per_epoch, task.forget.per_epoch)
    task.train(objective, recipe, longer, clip_norm=1.0)

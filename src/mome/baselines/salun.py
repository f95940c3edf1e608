"""SalUn (Fan et al., ICLR 2024) trains only the salient weights, on random forget labels."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from mome.baselines.losses import gradients_over, random_label_loss
from mome.baselines.task import Unlearning, constant_lr_recipe
from mome.config.recipe import Recipe
from mome.config.section import NonNegative, Portion

RECIPE = constant_lr_recipe(epochs=10, lr=0.013)


def saliency_mask(batches: Iterable[Sequence[Tensor]], share: float) -> list[Tensor]:
    """Select the `share` of all weights whose gradient, summed over the batches, is largest."""
    totals: Sequence[Tensor] = ()
    for gradients in batches:
        totals = [a + b for a, b in zip(totals, gradients, strict=True)] if totals else gradients
    saliency = torch.cat([total.abs().flatten() for total in totals]).cpu()
    mask = torch.zeros_like(saliency, dtype=torch.bool)
    mask[saliency.argsort(descending=True, stable=True)[: int(share * len(mask))]] = True
    pieces = mask.to(totals[0].device).split([total.numel() for total in totals])
    return [piece.view(total.shape) for piece, total in zip(pieces, totals, strict=True)]


def unlearn(
    task: Unlearning,
    recipe: Recipe = RECIPE,
    *,
    mask: Portion = 0.5,
    forget_weight: NonNegative = 1.0,
) -> None:
    salient = saliency_mask(gradients_over(task, task.forget), mask)
    parameters = task.parameters
    originals = [parameter.detach().clone() for parameter in parameters]
    for parameter, selected in zip(parameters, salient, strict=True):
        parameter.register_hook(selected.mul)

    def objective(step: int) -> Tensor:
        kept = task.loss(task.retain.batch(step), recipe.label_smoothing)
        return kept + forget_weight * random_label_loss(task, task.forget.batch(step))

    @torch.no_grad()
    def restore(_: int) -> None:  # Weight decay moves even a weight with no gradient.
        for parameter, selected, original in zip(parameters, salient, originals, strict=True):
            parameter.copy_(torch.where(selected, parameter, original))

    longer = max(task.retain.per_epoch, task.forget.per_epoch)
    task.train(objective, recipe, longer, after_step=restore)

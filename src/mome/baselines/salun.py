"""SalUn (Fan et al., ICLR 2024): random labels for the forget set, on its salient weights only."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from mome.baselines.losses import gradients_over, random_label_loss
from mome.baselines.task import Unlearning, constant_lr_recipe
from mome.config.recipe import Recipe
from mome.config.section import NonNegative, Portion

RECIPE = constant_lr_recipe(epochs=10, lr=0.013)


def saliency_mask(batches: Iterable[Sequence[Tensor]], share: float) -> list[Tensor]:
    """The `share` of all scalars with the largest gradient, summed over batches with its sign."""
    totals: Sequence[Tensor] = ()
    for found in batches:
        totals = (
            [total + one for total, one in zip(totals, found, strict=True)] if totals else found
        )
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
    starts = [parameter.detach().clone() for parameter in parameters]
    for parameter, own in zip(parameters, salient, strict=True):
        parameter.register_hook(own.mul)

    def objective(step: int) -> Tensor:
        kept = task.loss(task.retain.batch(step), recipe.label_smoothing)
        return kept + forget_weight * random_label_loss(task, task.forget.batch(step))

    @torch.no_grad()
    def restore(_: int) -> None:  # weight decay moves a weight that has no gradient
        for parameter, own, start in zip(parameters, salient, starts, strict=True):
            parameter.copy_(torch.where(own, parameter, start))

    longer = max(task.retain.per_epoch, task.forget.per_epoch)
    task.train(objective, recipe, longer, after_step=restore)

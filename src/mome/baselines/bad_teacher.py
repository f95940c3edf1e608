"""Bad Teacher (Chundawat et al., AAAI 2023) imitates a random network on the forget set, and
Original on the retain set."""

import torch
from torch import Tensor

from mome.baselines.losses import divergence
from mome.baselines.task import Unlearning, constant_lr_recipe
from mome.config.recipe import Recipe
from mome.config.section import NonNegative, Portion, Positive
from mome.train.losses import combine_branches, identity_losses

RECIPE = constant_lr_recipe(epochs=1, optimizer="adam", lr=1e-4, weight_decay=0)


def unlearn(
    task: Unlearning,
    recipe: Recipe = RECIPE,
    *,
    temperature: Positive = 1.0,
    retain_share: Portion = 0.3,
    label_weight: NonNegative = 0.0,
) -> None:
    loader, forgotten = task.mixture(retain_share)
    teachers = task.untrained(), task.original

    def objective(step: int) -> Tensor:
        batch = loader.batch(step)
        is_forgotten, student = forgotten[batch.rows], task.run(batch).logits
        bad, good = (torch.stack(task.run(batch, teacher).logits) for teacher in teachers)
        targets = torch.where(is_forgotten[:, None], bad, good).unbind()
        labelled = combine_branches(identity_losses(student, batch.labels, recipe.label_smoothing))
        on_retain = (labelled * ~is_forgotten).sum() / (~is_forgotten).sum().clamp(min=1)
        return divergence(targets, student, temperature) + label_weight * on_retain

    task.train(objective, recipe, loader.per_epoch)

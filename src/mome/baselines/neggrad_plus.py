"""NegGrad+ (Kurmanji et al., NeurIPS 2023) descends on retain while it ascends on forget."""

from torch import Tensor

from mome.baselines.losses import cross_entropy
from mome.baselines.task import Unlearning, constant_lr_recipe
from mome.config.recipe import Recipe
from mome.config.section import NonNegative

RECIPE = constant_lr_recipe(epochs=10, lr=0.01)


def unlearn(
    task: Unlearning,
    recipe: Recipe = RECIPE,
    *,
    retain_weight: NonNegative = 0.95,
    forget_weight: NonNegative = 0.05,
) -> None:
    def objective(step: int) -> Tensor:
        kept = task.loss(task.retain.batch(step), recipe.label_smoothing)
        return retain_weight * kept - forget_weight * cross_entropy(task, task.forget.batch(step))

    task.train(objective, recipe, task.retain.per_epoch)

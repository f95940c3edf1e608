"""Fine-tuning continues Original's training on the retain set alone."""

from torch import Tensor

from mome.baselines.task import Unlearning, constant_lr_recipe
from mome.config.recipe import Recipe

RECIPE = constant_lr_recipe(epochs=10, lr=0.01)


def unlearn(task: Unlearning, recipe: Recipe = RECIPE) -> None:
    def objective(step: int) -> Tensor:
        return task.loss(task.retain.batch(step), recipe.label_smoothing)

    task.train(objective, recipe, task.retain.per_epoch)

"""GA ascends the forget set's loss, and can then fine-tune on retain, as the MoME paper does."""

from mome.baselines import finetune
from mome.baselines.losses import cross_entropy
from mome.baselines.task import Unlearning, constant_lr_recipe
from mome.config.recipe import Recipe
from mome.config.section import NonNegative

RECIPE = constant_lr_recipe(epochs=5, lr=1e-4)


def unlearn(task: Unlearning, recipe: Recipe = RECIPE, *, repair_epochs: NonNegative = 0) -> None:
    forget = task.forget
    task.train(lambda step: -cross_entropy(task, forget.batch(step)), recipe, forget.per_epoch)
    if steps := round(repair_epochs * task.retain.per_epoch):
        finetune.unlearn(task, recipe.model_copy(update={"steps": steps, "epochs": None}))

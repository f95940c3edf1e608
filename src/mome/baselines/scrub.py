"""SCRUB (Kurmanji et al., NeurIPS 2023) leaves Original on forget, and returns to it on retain."""

from itertools import accumulate

from torch import Tensor

from mome.baselines.losses import divergence
from mome.baselines.task import Unlearning, constant_lr_recipe
from mome.config.recipe import Recipe
from mome.config.section import Natural, NonNegative, Positive

RECIPE = constant_lr_recipe(epochs=3, lr=5e-4)


def schedule(recipe: Recipe, away: int, back: int, max_rounds: int | None) -> list[bool]:
    """Say of each update whether it is a max step. An epoch of the recipe is one round."""
    plan: list[bool] = []
    for number in range(recipe.length(1)):
        plan += [True] * (away if max_rounds is None or number < max_rounds else 0) + [False] * back
    return plan[: recipe.steps]


def unlearn(
    task: Unlearning,
    recipe: Recipe = RECIPE,
    *,
    max_epochs: NonNegative = 1.0,
    min_epochs: Positive = 1.0,
    max_rounds: Natural | None = 2,
    temperature: Positive = 4.0,
    label_weight: NonNegative = 0.99,
    distill_weight: NonNegative = 0.001,
) -> None:
    away, back = max_epochs * task.forget.per_epoch, min_epochs * task.retain.per_epoch
    plan = schedule(recipe, round(away), max(1, round(back)), max_rounds)
    max_steps_before = [0, *accumulate(plan)]

    def objective(step: int) -> Tensor:
        before = max_steps_before[step]
        batch = task.forget.batch(before) if plan[step] else task.retain.batch(step - before)
        output, teacher = task.run(batch), task.run(batch, task.original)
        gap = temperature * temperature * divergence(teacher.logits, output.logits, temperature)
        if plan[step]:
            return -gap
        labelled = task.criterion(recipe.label_smoothing)(output, batch.labels)
        return label_weight * labelled + distill_weight * gap

    # This is one run, so that both kinds of step share the optimiser's momentum.
    task.train(objective, recipe.model_copy(update={"steps": len(plan), "epochs": None}), len(plan))

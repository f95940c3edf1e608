"""LoTUS (Spartalis et al., CVPR 2025) softens Original's predictions on the forget set, the more
so the better the student still classifies it.

An identity that was never seen has no class, so the accuracy to aim at is 0, as in class
deletion. The published early stop can then never fire.
"""

import math

import torch
from torch import Tensor

from mome.baselines.task import Unlearning, constant_lr_recipe
from mome.config.recipe import Recipe
from mome.config.section import NonNegative, Portion
from mome.numerics.arithmetic import is_portable
from mome.numerics.functions import exp, number
from mome.train.losses import combine_branches

RECIPE = constant_lr_recipe(epochs=10, optimizer="adamw", lr=1e-4)


def temperature_at(accuracy: float, alpha: float) -> float:
    power = min(alpha * round(accuracy, 2), 80)  # fp32 overflows beyond this.
    return float(exp(number(power))) if is_portable() else math.exp(power)


def targets(logits: Tensor, forgotten: Tensor, temperature: float, *, noise: bool = True) -> Tensor:
    """Return a Gumbel-softmax for forgotten images, and a sampled label for the others."""
    if noise:
        logits = logits - (-torch.rand_like(logits).clamp(min=1e-20).log()).log()
    classes = torch.arange(logits.shape[-1], device=logits.device)
    sampled = logits.argmax(-1, keepdim=True) == classes
    return torch.where(forgotten[:, None], (logits / temperature).softmax(-1), sampled)


def unlearn(
    task: Unlearning,
    recipe: Recipe = RECIPE,
    *,
    alpha: NonNegative = 2.0,
    retain_share: Portion = 0.3,
    noise: bool = True,
) -> None:
    loader, forgotten = task.mixture(retain_share)
    state = task.carry({"temperature": 1.0})

    @torch.no_grad()
    def forget_accuracy() -> float:
        passes = task.passing_over(task.forget)
        hits = [output.logits[0].argmax(1) == batch.labels for batch, output in passes]
        return torch.cat(hits).float().mean().item()

    def objective(step: int) -> Tensor:
        if step % loader.per_epoch == 0:
            state["temperature"] = temperature_at(forget_accuracy(), alpha)
        batch = loader.batch(step)
        student, teacher = (torch.stack(task.run(batch, m).logits) for m in (None, task.original))
        wanted = targets(teacher, forgotten[batch.rows], state["temperature"], noise=noise)
        return combine_branches(-(wanted * student.log_softmax(-1)).sum(-1).mean(-1))

    task.train(objective, recipe, loader.per_epoch)

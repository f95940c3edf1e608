"""Tries a user's objectives for a few steps, to find their faults before a long run does."""

import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from mome.base.errors import InputError
from mome.base.progress import log, quietly
from mome.config.training import Core, Cotrain
from mome.config.values import overridden
from mome.datasets.pack import Pack
from mome.models.weights import digest_module
from mome.numerics.dispatch import Unportable
from mome.train.cotrain import Cotraining
from mome.train.objective import BatchObjective, Step
from mome.train.run import Setup, core_run, plain_run

_STEPS = 3


def try_objectives(
    retain: Pack, full: Pack, setup: Setup, core: Core, cotrain: Cotrain, teacher_count: int
) -> None:
    """Refuse an objective that fails, that no replay could repeat, or that breaks isolation."""
    recipe = core.recipe.model_copy(update={"steps": _STEPS, "epochs": None})
    core = core.model_copy(update={"recipe": recipe})
    prompts = {"clipreid.prompts.recipe.steps": 1, "clipreid.prompts.recipe.epochs": None}
    setup = replace(setup, model=overridden(setup.model, prompts))
    cotrain = Cotrain(rank=cotrain.rank, objective=cotrain.objective)
    with quietly(), tempfile.TemporaryDirectory() as folder:
        teachers = [Path(folder, "teacher.safetensors")] * teacher_count
        if teachers:  # An untrained teacher's features have the right shape.
            plain_run(retain, setup, recipe, 1).save(teachers[0])
        trial = Cotraining(retain, full, setup, core, cotrain, teachers, 0)
        with setup.runtime.computing():
            for key, objective in ("core", trial.core_run.objective), ("cotrain", trial.objective):
                _try_alone(f"{key}.objective", objective)
        if core.objective and cotrain.objective:
            alone = core_run(retain, setup, core, teachers, 0).train()
            both = Cotraining(retain, full, setup, core, cotrain, teachers, 0).train()
            if digest_module(both.core_run.network) != digest_module(alone.network):
                raise InputError(
                    "cotrain.objective lets Step 2 affect Core, through a variable that it shares "
                    "with core.objective. Compute each loss from its step alone.",
                    "objective-leaks",
                )
    names = " and ".join(
        section.objective.function for section in (core, cotrain) if section.objective
    )
    settings = core.objective and core.objective.model_extra
    point = f" with {settings}" if settings else ""
    log.info(f"{names}{point}: {_STEPS} trial steps give a finite, repeatable loss.")


def _try_alone(key: str, objective: BatchObjective) -> None:
    if not (user_loss := objective.user_loss):
        return

    def seeded_loss(step: Step) -> Tensor:
        torch.manual_seed(step.number)
        return user_loss(step)

    try:
        for step in map(objective.step, range(_STEPS)):
            loss, again = seeded_loss(step), seeded_loss(step)
            trained = [p for p in objective.module.parameters() if p.requires_grad]
            gradients = torch.autograd.grad(
                loss, trained, allow_unused=True, materialize_grads=True
            )
            if not all(tensor.isfinite().all() for tensor in (loss, *gradients)):
                raise InputError(
                    f"{key}: the loss or its gradient is NaN or infinite on batch {step.number}. "
                    "Correct the code.",
                    "objective-not-finite",
                )
            if not torch.equal(loss, again):
                raise InputError(
                    f"{key} gives two different losses for one step, so a resumed job or a replay "
                    "would give another model. Keep nothing between calls, leave the step's "
                    "tensors unchanged, and draw random numbers from torch's global generator.",
                    "objective-not-repeatable",
                )
    except Unportable as refusal:
        raise InputError(f"{key}: {refusal}", *refusal.codes) from None

"""LoRA (Hu et al., ICLR 2022), as the MoME paper uses it, fits only adapters to the retain set."""

import torch
from torch import Tensor, nn

from mome.base.errors import InputError
from mome.baselines.task import Unlearning, constant_lr_recipe
from mome.config.recipe import Recipe
from mome.config.section import Count, Positive
from mome.switch.attach import copy_buffers, low_rank
from mome.switch.switch import Payload, Switch

RECIPE = constant_lr_recipe(epochs=20, lr=0.008)

_MLP = ("fc1", "fc2", "c_fc", "c_proj")


def adapted_weights(trunk: nn.Module) -> list[str]:
    """Name both projections of every MLP, or every matrix and kernel if there is no MLP."""
    layers = [n for n, layer in trunk.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    mlp = [name for name in layers if name.rpartition(".")[2] in _MLP]
    return [f"trunk.{name}.weight" for name in mlp or layers]


def unlearn(
    task: Unlearning, recipe: Recipe = RECIPE, *, rank: Count = 4, scale: Positive = 8.0
) -> None:
    network, generator = task.network, torch.Generator().manual_seed(task.retain.key("adapters"))
    if not (names := adapted_weights(network.trunk)):
        raise InputError("baselines.lora: the backbone has no Linear or Conv2d layer. Remove it.")
    adapters = [low_rank(n, network.get_parameter(n), rank, scale, generator) for n in names]
    switch = Switch(network, Payload([*adapters, *copy_buffers(network)]))
    switch.mode = "full"

    def objective(step: int) -> Tensor:
        return task.loss(task.retain.batch(step), recipe.label_smoothing, switch)

    task.train(objective, recipe, task.retain.per_epoch, module=switch.payload)
    network.load_state_dict(switch.merge().state_dict())

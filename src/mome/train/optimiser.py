"""Updates one group of parameters: clip the gradient, skip it if not finite, step, and clamp.

This calls torch's fused kernels through their functional form, which takes the decision to skip as
a tensor. A step therefore never waits for the device.
"""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from mome.config.recipe import Recipe
from mome.numerics.arithmetic import is_portable
from mome.numerics.functions import cos, number


def lr_multiplier(
    step: int, steps: int, warmup: float, drops: Sequence[float] | None = None
) -> float:
    """Return the schedule's factor: a linear warm-up, and then a cosine decay towards zero.

    With `drops`, the factor stays level instead and falls tenfold at each of those fractions.
    """
    warmup_steps = round(warmup * steps)
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    if drops is not None:
        passed = sum(step >= round(drop * steps) for drop in drops)
        return 1 / 10**passed if is_portable() else 0.1**passed
    angle = math.pi * (step - warmup_steps) / (steps - warmup_steps)
    return (1 + (float(cos(number(angle))) if is_portable() else math.cos(angle))) / 2


def _flat(tensor: Tensor) -> Tensor:
    """Return a view in memory order, since the fused kernels would copy a channels-last tensor."""
    return tensor.as_strided((tensor.numel(),), (1,))


def _gradients(parameters: Iterable[Tensor]) -> list[Tensor]:
    # Autograd lays a gradient out as its parameter is laid out, so the flat views line up.
    return [_flat(p.grad) for p in parameters if p.grad is not None]


def _biases(module: nn.Module) -> list[Tensor]:
    """Return a module's biases and normalisation shifts, or a payload's terms for them."""
    return [
        parameter
        for layer in module.modules()
        for name, parameter in layer.named_parameters(recurse=False)
        if getattr(layer, "target", name).endswith("bias")
    ]


class Optimiser:
    def __init__(
        self,
        trained: nn.Module | Iterable[nn.Parameter],
        recipe: Recipe,
        clip_norm: float,
        lr_factor: float = 1.0,
        clamp: float | None = None,
    ) -> None:
        """`recipe.bias_factor` applies only when `trained` is a module, which names its biases."""
        module = trained if isinstance(trained, nn.Module) else nn.ParameterList(trained)
        self.parameters: list[Tensor] = [p for p in module.parameters() if p.requires_grad]
        self._recipe, self._clip_norm, self._clamp = recipe, clip_norm, clamp
        biases, self._peak_lr = set(map(id, _biases(module))), recipe.lr * lr_factor
        self._by_peak_lr: dict[float, list[int]] = {}
        for index, parameter in enumerate(self.parameters):
            factor = recipe.bias_factor if id(parameter) in biases else 1.0
            self._by_peak_lr.setdefault(self._peak_lr * factor, []).append(index)
        self._flat = [_flat(parameter.detach()) for parameter in self.parameters]
        self._state = [self._fresh_state(parameter) for parameter in self._flat]

    def _fresh_state(self, parameter: Tensor) -> tuple[Tensor, ...]:
        if self._recipe.optimizer == "sgd":
            return (torch.zeros_like(parameter),)
        updates = torch.zeros((), device=parameter.device)
        return torch.zeros_like(parameter), torch.zeros_like(parameter), updates

    @property
    def state(self) -> list[Tensor]:
        return [tensor for tensors in self._state for tensor in tensors]

    def lr(self, step: int, steps: int) -> float:
        """Return the learning rate of the weights at this step."""
        return self._peak_lr * lr_multiplier(step, steps, self._recipe.warmup, self._recipe.drops)

    def gradient_norm(self) -> Tensor:
        return nn.utils.get_total_norm(_gradients(self.parameters))

    @torch.no_grad()
    def step(self, step: int, steps: int, norm: Tensor, finite: Tensor) -> None:
        """Apply the gradients, whose norm is `norm`, if `finite` is true. Then clear them."""
        factor = lr_multiplier(step, steps, self._recipe.warmup, self._recipe.drops)
        common: dict = {
            "weight_decay": self._recipe.weight_decay,
            "grad_scale": (norm / self._clip_norm).clamp(min=1),  # The kernel divides by this.
            "found_inf": (~finite).float(),
            "maximize": False,
            "fused": True,
        }
        for peak_lr, group in self._by_peak_lr.items():
            if indices := [i for i in group if self.parameters[i].grad is not None]:
                self._apply(indices, {"lr": peak_lr * factor, **common})
        for parameter in self.parameters:
            parameter.grad = None
        if self._clamp is not None:
            torch._foreach_clamp_min_(self._flat, -self._clamp)
            torch._foreach_clamp_max_(self._flat, self._clamp)

    def _apply(self, indices: list[int], common: dict) -> None:
        recipe, parameters = self._recipe, [self._flat[i] for i in indices]
        gradients = _gradients(self.parameters[i] for i in indices)
        state: list = [list(part) for part in zip(*(self._state[i] for i in indices), strict=True)]
        if recipe.optimizer == "sgd":
            momenta = state[0] if recipe.momentum else [None] * len(indices)
            options: dict = {"momentum": recipe.momentum, "dampening": 0.0, "nesterov": False}
            sgd(parameters, gradients, momenta, **options, **common)
        else:
            options = {"beta1": recipe.momentum, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}
            update = adamw if recipe.optimizer == "adamw" else adam
            update(parameters, gradients, state[0], state[1], [], state[2], **options, **common)

"""One group of parameters' update: clip, skip if not finite, step, clamp.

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
    """A linear rise over the first `warmup` share of the steps, then a cosine fall towards zero.

    With `drops` it stays level instead, and falls tenfold at each of those shares.
    """
    rise = round(warmup * steps)
    if step < rise:
        return (step + 1) / rise
    if drops is not None:
        passed = sum(step >= round(drop * steps) for drop in drops)
        return 1 / 10**passed if is_portable() else 0.1**passed
    angle = math.pi * (step - rise) / (steps - rise)
    return (1 + (float(cos(number(angle))) if is_portable() else math.cos(angle))) / 2


def _flat(tensor: Tensor) -> Tensor:
    """A view in memory order. The fused kernels would copy a channels-last tensor in and out."""
    return tensor.as_strided((tensor.numel(),), (1,))


def _gradients(parameters: Iterable[Tensor]) -> list[Tensor]:
    # Autograd lays a gradient out as its parameter is laid out, so the flat views line up.
    return [_flat(p.grad) for p in parameters if p.grad is not None]


def bias_parameters(module: nn.Module) -> list[Tensor]:
    """Its biases and normalisation shifts; of a payload, the terms for those."""
    return [
        parameter
        for layer in module.modules()
        for name, parameter in layer.named_parameters(recurse=False)
        if getattr(layer, "target", name).endswith("bias")
    ]


class Optimiser:
    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        recipe: Recipe,
        clip_norm: float,
        *,
        lr_factor: float = 1.0,
        clamp: float | None = None,
        biases: Iterable[Tensor] = (),
    ) -> None:
        """`biases` are those of the parameters whose rate `recipe.bias_factor` multiplies."""
        self.parameters: list[Tensor] = [p for p in parameters if p.requires_grad]
        self._recipe, self._clip_norm, self._clamp = recipe, clip_norm, clamp
        faster, peak = set(map(id, biases)), recipe.lr * lr_factor
        self._by_peak: dict[float, list[int]] = {}
        for index, parameter in enumerate(self.parameters):
            factor = recipe.bias_factor if id(parameter) in faster else 1.0
            self._by_peak.setdefault(peak * factor, []).append(index)
        self._flat = [_flat(parameter.detach()) for parameter in self.parameters]
        self._state = [self._fresh_state(parameter) for parameter in self._flat]

    def _fresh_state(self, parameter: Tensor) -> tuple[Tensor, ...]:
        if self._recipe.optimizer == "sgd":
            return (torch.zeros_like(parameter),)
        updates = torch.zeros((), device=parameter.device)
        return torch.zeros_like(parameter), torch.zeros_like(parameter), updates

    @property
    def state(self) -> list[Tensor]:
        return [tensor for own in self._state for tensor in own]

    def gradient_norm(self) -> Tensor:
        return nn.utils.get_total_norm(_gradients(self.parameters))

    @torch.no_grad()
    def step(self, step: int, steps: int, norm: Tensor, finite: Tensor) -> None:
        """Apply and clear the gradients, whose norm is `norm`; only clear them unless `finite`."""
        factor = lr_multiplier(step, steps, self._recipe.warmup, self._recipe.drops)
        common: dict = {
            "weight_decay": self._recipe.weight_decay,
            "grad_scale": (norm / self._clip_norm).clamp(min=1),  # gradients are divided by it
            "found_inf": (~finite).float(),
            "maximize": False,
            "fused": True,
        }
        for peak, group in self._by_peak.items():
            if live := [i for i in group if self.parameters[i].grad is not None]:
                self._apply(live, {"lr": peak * factor, **common})
        for parameter in self.parameters:
            parameter.grad = None
        if self._clamp is not None:
            torch._foreach_clamp_min_(self._flat, -self._clamp)
            torch._foreach_clamp_max_(self._flat, self._clamp)

    def _apply(self, live: list[int], common: dict) -> None:
        recipe, parameters = self._recipe, [self._flat[i] for i in live]
        gradients = _gradients(self.parameters[i] for i in live)
        state: list = [list(part) for part in zip(*(self._state[i] for i in live), strict=True)]
        if recipe.optimizer == "sgd":
            momenta = state[0] if recipe.momentum else [None] * len(live)
            options: dict = {"momentum": recipe.momentum, "dampening": 0.0, "nesterov": False}
            sgd(parameters, gradients, momenta, **options, **common)
        else:
            options = {"beta1": recipe.momentum, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}
            update = adamw if recipe.optimizer == "adamw" else adam
            update(parameters, gradients, state[0], state[1], [], state[2], **options, **common)

"""One group of parameters' update: clip, skip if not finite, step, clamp.

This calls torch's fused kernels through their functional form, which takes the decision to skip as
a tensor. A step therefore never waits for the device.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from mome.config.schema import Recipe


def rate_factor(step: int, steps: int, warmup: float) -> float:
    """A linear rise over the first `warmup` share of the steps, then a cosine fall towards zero."""
    rise = round(warmup * steps)
    if step < rise:
        return (step + 1) / rise
    return (1 + math.cos(math.pi * (step - rise) / (steps - rise))) / 2


def _flat(tensor: Tensor) -> Tensor:
    """A view in memory order. The fused kernels would copy a channels-last tensor in and out."""
    return tensor.detach().as_strided((tensor.numel(),), (1,))


class Optimiser:
    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        recipe: Recipe,
        clip_norm: float,
        *,
        lr_factor: float = 1.0,
        clamp: float | None = None,
    ) -> None:
        self.parameters: list[Tensor] = [p for p in parameters if p.requires_grad]
        self._recipe, self._clip_norm, self._clamp = recipe, clip_norm, clamp
        self._peak = recipe.lr * lr_factor
        self._flat = [_flat(parameter) for parameter in self.parameters]
        self._state = [self._fresh_state(parameter) for parameter in self._flat]

    def _fresh_state(self, parameter: Tensor) -> tuple[Tensor, ...]:
        if self._recipe.optimizer == "sgd":
            return (torch.zeros_like(parameter),)
        updates = torch.zeros((), device=parameter.device)
        return torch.zeros_like(parameter), torch.zeros_like(parameter), updates

    def gradient_norm(self) -> Tensor:
        return nn.utils.get_total_norm(self._gradients())

    def _gradients(self) -> list[Tensor]:
        # Autograd lays a gradient out as its parameter is laid out, so the flat views line up.
        return [_flat(p.grad) for p in self.parameters if p.grad is not None]

    @torch.no_grad()
    def step(self, step: int, steps: int, norm: Tensor, finite: Tensor) -> None:
        """Apply and clear the gradients, whose norm is `norm`; only clear them unless `finite`."""
        recipe = self._recipe
        live = [i for i, parameter in enumerate(self.parameters) if parameter.grad is not None]
        parameters, gradients = [self._flat[i] for i in live], self._gradients()
        state: list = [list(part) for part in zip(*(self._state[i] for i in live), strict=True)]
        common: dict = {
            "lr": self._peak * rate_factor(step, steps, recipe.warmup),
            "weight_decay": recipe.weight_decay,
            "grad_scale": (norm / self._clip_norm).clamp(min=1),  # gradients are divided by it
            "found_inf": (~finite).float(),
            "maximize": False,
            "fused": True,
        }
        if recipe.optimizer == "sgd":
            momenta = state[0] if recipe.momentum else [None] * len(live)
            options: dict = {"momentum": recipe.momentum, "dampening": 0.0, "nesterov": False}
            sgd(parameters, gradients, momenta, **options, **common)
        else:
            options = {"beta1": recipe.momentum, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}
            adamw(parameters, gradients, state[0], state[1], [], state[2], **options, **common)
        for parameter in self.parameters:
            parameter.grad = None
            if self._clamp is not None:
                parameter.clamp_(-self._clamp, self._clamp)

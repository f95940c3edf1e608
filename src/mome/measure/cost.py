"""Counts the floating-point operations of a model's training, alike on every machine."""

from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from mome.base.files import Json
from mome.config.training import Train
from mome.models.network import Network
from mome.numerics.dispatch.registry import temporarily_set

PASSES_PER_UPDATE = 3
"""The cost of training on one image, in forward passes. The backward pass counts as two."""

_RIGHT_FACTOR = {"mm": 1, "bmm": 1, "addmm": 2, "baddbmm": 2}


class _FlopCounter(TorchDispatchMode):
    """Counts products. torch's counter is slow to import, and its count depends on the kernels."""

    flops = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        output, name = func(*args, **kwargs or {}), func.overloadpacket.__name__
        if name in _RIGHT_FACTOR:
            self.flops += 2 * output.numel() * args[_RIGHT_FACTOR[name]].shape[-2]
        elif name == "convolution":
            transposed = args[6]
            self.flops += (
                2 * (args[0] if transposed else output).numel() * args[1].shape[1:].numel()
            )
        return output


@torch.no_grad()
def forward_flops(network: Network) -> int:
    """Count the operations in the matrix products and convolutions of one image."""
    spec, device = network.spec, next(network.parameters()).device
    image = torch.zeros(1, 3, spec.height, spec.width, device=device)
    camera = torch.zeros(1, dtype=torch.int64, device=device)
    unfused = temporarily_set(torch.backends.mha, "_is_fastpath_enabled", False)
    with unfused, sdpa_kernel(SDPBackend.MATH), _FlopCounter() as counter:
        network.eval()(image, camera)
    return counter.flops


def passes_of(training: Json, core: Json, retained: int) -> int | None:
    """Count a run's forward passes from its record. A payload's batches are its Core's size."""
    if "passes" in training or "train" not in core:
        return training.get("passes")
    images = training["steps"] * Train(**core["train"]).images_per_batch
    if not (teachers := len(training.get("teachers", ()))):
        return PASSES_PER_UPDATE * images
    if training["distill"]["targets"] == "cached":
        return PASSES_PER_UPDATE * images + teachers * retained
    return (2 * PASSES_PER_UPDATE + teachers) * images  # the student also runs in evaluation mode

"""What a model's own run cost, in floating-point operations that no machine counts differently."""

from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from mome.base.files import Json
from mome.config.training import Train
from mome.models.network import Network
from mome.numerics.dispatch.registry import temporarily_set

TRAINED = 3
"""The passes of one image that is learnt from: its backward pass counts as two forward ones."""

_RIGHT_FACTOR = {"mm": 1, "bmm": 1, "addmm": 2, "baddbmm": 2}


class _Products(TorchDispatchMode):
    """torch's own counter takes seconds to import, and its count depends on the kernels chosen."""

    flops = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        found, name = func(*args, **kwargs or {}), func.overloadpacket.__name__
        if name in _RIGHT_FACTOR:
            self.flops += 2 * found.numel() * args[_RIGHT_FACTOR[name]].shape[-2]
        elif name == "convolution":
            transposed = args[6]
            self.flops += 2 * (args[0] if transposed else found).numel() * args[1].shape[1:].numel()
        return found


@torch.no_grad()
def forward_flops(network: Network) -> int:
    """Of the matrix products and convolutions of one image."""
    own, device = network.spec, next(network.parameters()).device
    image = torch.zeros(1, 3, own.height, own.width, device=device)
    camera = torch.zeros(1, dtype=torch.int64, device=device)
    unfused = temporarily_set(torch.backends.mha, "_is_fastpath_enabled", False)
    with unfused, sdpa_kernel(SDPBackend.MATH), _Products() as counter:
        network.eval()(image, camera)
    return counter.flops


def passes_of(training: Json, core: Json, retained: int) -> int | None:
    """Images through a network, from a run's record. A payload's batches are its Core's size."""
    if "passes" in training or "train" not in core:
        return training.get("passes")
    images = training["steps"] * Train(**core["train"]).images_per_batch
    if not (teachers := len(training.get("teachers", ()))):
        return TRAINED * images
    if training["distill"]["targets"] == "cached":
        return TRAINED * images + teachers * retained
    return (2 * TRAINED + teachers) * images  # the student runs again, in evaluation mode

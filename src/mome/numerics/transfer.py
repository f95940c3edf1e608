"""Moves the few arrays that a step computes on the host to the training device."""

import torch
from numpy.typing import NDArray
from torch import Tensor


def to_device(array: NDArray, device: torch.device | str) -> Tensor:
    """Copy an array without waiting for a GPU, which is only possible from pinned memory."""
    tensor = torch.from_numpy(array)
    if torch.device(device).type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)

"""Moving a step's few host-made numbers to the training device."""

import torch
from numpy.typing import NDArray
from torch import Tensor


def to_device(array: NDArray, device: torch.device | str) -> Tensor:
    """Does not wait for a GPU: only a copy from pinned memory is queued behind its work."""
    tensor = torch.from_numpy(array)
    if torch.device(device).type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)

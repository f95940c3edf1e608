"""bf16 autocast, with a way round a faulty kernel.

On a CPU with bf16 instructions, torch 2.14 gives wrong gradients for a strided convolution on a map
that is one pixel wide. Such convolutions run in fp64 here, which that kernel does not handle.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

_CONVOLUTIONS = {
    getattr(torch, f"conv{kind}{axes}d") for kind in ("", "_transpose") for axes in (1, 2, 3)
}


class _AvoidNarrowStrided(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        result = func(*args, **(kwargs := kwargs or {}))
        if func in _CONVOLUTIONS and _is_at_risk(result, *args, **kwargs):
            args, kwargs = tree_map_only(Tensor, Tensor.double, (args, kwargs))
            return func(*args, **kwargs).to(result.dtype)
        return result


def _is_at_risk(
    result: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    *_: Any,
    **__: Any,
) -> bool:
    """Return whether a bf16 convolution is strided, trains, and reads or writes a side of 1."""
    sides = 2 - weight.ndim
    is_narrow = 1 in (*input.shape[sides:], *result.shape[sides:])
    is_strided = (stride if isinstance(stride, int) else max(stride)) > 1
    return is_narrow and is_strided and result.requires_grad and result.dtype == torch.bfloat16


@contextmanager
def autocast(device: str, enabled: bool) -> Iterator[None]:
    guard = _AvoidNarrowStrided() if enabled and device == "cpu" else nullcontext()
    # The cache is off because its keys are tensors, and a switch makes new ones at every call.
    with torch.autocast(device, torch.bfloat16, enabled=enabled, cache_enabled=False), guard:
        yield

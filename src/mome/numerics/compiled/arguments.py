"""How a compiled kernel stands in for a tensor kernel, and what the compiled kernels share.

The loops take bare addresses, so a compiled kernel must check every tensor's dtype, size and
layout. It returns `NotImplemented` for any case that it does not cover.
"""

import math
import threading
from collections.abc import Callable
from functools import lru_cache, wraps
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mome.numerics.compiled import cache

FLOAT = torch.float32


def compiled_as(compiled: Callable) -> Callable[[Callable], Callable]:
    """Try a compiled kernel before the decorated one, if the first tensor is fp32 on the CPU."""

    def decorate(reference: Callable) -> Callable:
        @wraps(reference)
        def kernel(x: Tensor, *args: Any, **kwargs: Any) -> Any:
            if x.dtype is FLOAT and x.is_cpu and x.numel() and (loops := cache.load_loops()):
                result = compiled(loops, x, *args, **kwargs)
                if result is not NotImplemented:
                    return result
            return reference(x, *args, **kwargs)

        return kernel

    return decorate


def are_packed(shape: tuple[int, ...], *tensors: Tensor) -> bool:
    """Return whether every tensor is fp32, on the CPU, contiguous and of this shape."""
    for x in tensors:
        if not (x.dtype is FLOAT and x.is_cpu and x.shape == shape and x.is_contiguous()):
            return False
    return True


@lru_cache(4096)
def memory_order(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, ...] | None:
    """Return the axes longer than 1, outermost first, or `None` if memory has gaps or overlaps."""
    order = sorted((axis for axis, n in enumerate(shape) if n > 1), key=lambda axis: -strides[axis])
    inner = (math.prod(shape[axis] for axis in order[at + 1 :]) for at in range(len(order)))
    return tuple(order) if [strides[axis] for axis in order] == [*inner] else None


@lru_cache(4096)
def as_blocks(
    shape: tuple[int, ...], strides: tuple[int, ...], axes: tuple[int, ...]
) -> tuple[int, tuple[int, ...], int] | None:
    """View memory as outer x these axes x inner, if the axes lie next to each other in it.

    Return the outer size, the axes that are longer than 1 in memory order, and the inner size.
    """
    if (order := memory_order(shape, strides)) is None:
        return None
    places = [at for at, axis in enumerate(order) if axis in axes or axis - len(shape) in axes]
    if not places or places[-1] - places[0] >= len(places):
        return None
    sizes, start, stop = [shape[axis] for axis in order], places[0], places[-1] + 1
    return math.prod(sizes[:start]), order[start:stop], math.prod(sizes[stop:])


class _Workspace(threading.local):
    size = 0


_workspace: Any = _Workspace()


def workspace(floats: int) -> int:
    """Return the address of this thread's scratch memory, which is valid until the next call."""
    if floats > _workspace.size:
        _workspace.memory = np.empty(floats + 16, np.float32)
        _workspace.size, _workspace.address = floats, -(-_workspace.memory.ctypes.data // 64) * 64
    return _workspace.address


def workspaces(*floats: int) -> list[int]:
    """Divide the scratch memory into parts of these sizes, each of which starts a cache line."""
    *starts, size = accumulate((-(-part // 16) * 16 for part in floats), initial=0)
    address = workspace(size)
    return [address + 4 * start for start in starts]


@lru_cache(256)
def identity_affine(width: int) -> tuple[Tensor, Tensor]:
    """Return the weight and bias that change nothing. Adding -0.0 keeps even a zero's sign."""
    ones, zeros = np.ones(width, np.float32), np.full(width, -0.0, np.float32)
    return torch.from_numpy(ones), torch.from_numpy(zeros)

"""The operations that are exact as torch computes them, and portable kernels for the others."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mome.numerics.exact import FEW

Kernel = Callable[..., Any]

_MOVING = """_local_scalar_dense _pin_memory _reshape_alias _to_copy _unsafe_index _unsafe_view
alias as_strided cat clone constant_pad_nd copy detach diag_embed diagonal diagonal_backward
embedding empty empty_like empty_strided equal expand eye fill flip full full_like gather im2col
index index_fill index_select is_pinned is_same_size lift_fresh masked_fill masked_scatter
masked_select narrow new_empty new_empty_strided new_full new_ones new_zeros nonzero ones ones_like
permute pixel_shuffle pixel_unshuffle record_stream reflection_pad2d repeat replication_pad2d resize
roll scalar_tensor select select_backward set slice slice_backward split split_with_sizes squeeze
stack t transpose tril triu unbind unfold unsafe_split unsqueeze view where zero zeros zeros_like
_efficientzerotensor"""
# Among equal values, torch promises to pick the first.
_COMPARING = """all amax amin aminmax any argmax argmin bitwise_and bitwise_not bitwise_or clamp
clamp_max clamp_min count_nonzero eq ge gt hardtanh hardtanh_backward isinf isnan isneginf isposinf
le logical_and logical_not logical_or lt max max_pool2d_with_indices maximum min minimum nan_to_num
ne relu sgn sign threshold threshold_backward"""
_ONE_OPERATION = """abs ceil floor leaky_relu leaky_relu_backward mul neg reciprocal trunc"""
EXACT = frozenset(f"{_MOVING} {_COMPARING} {_ONE_OPERATION}".split())
KERNELS: dict[str, Kernel] = {}


class NoKernel(Exception):
    """This use of an operation has no portable kernel. The message, if any, says which use."""


def portable_kernel(*names: str) -> Callable[[Kernel], Kernel]:
    """Register a kernel for these aten operations and their in-place, `out` and list variants."""

    def register(function: Kernel) -> Kernel:
        KERNELS.update(dict.fromkeys(names, function))
        return function

    return register


def on_numpy(function: Kernel) -> Kernel:
    """Run a function on numpy's views of its tensors, if the first is small and on the CPU."""

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        if not args[0].is_cpu or args[0].numel() > FEW:
            return function(*args, **kwargs)
        views = [array_of(arg) if isinstance(arg, Tensor) else arg for arg in args]
        result = function(*views, **kwargs)
        return tuple(map(_tensor, result)) if isinstance(result, tuple) else _tensor(result)

    return run


def array_of(x: Tensor) -> Any:
    return (x.detach() if x.requires_grad else x).numpy()


def _tensor(x: Any) -> Tensor | None:
    return None if x is None else torch.from_numpy(np.asarray(x))


def as_float(x: Tensor) -> Tensor:
    """Promote integers to fp32, as torch does for a function whose results are fractions."""
    return x if x.is_floating_point() else x.float()


@contextmanager
def temporarily_set(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)

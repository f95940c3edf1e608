"""Compiled kernels for small matrix products, and for the rounding around large ones."""

import ctypes
import math
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from mome.numerics.compiled.arguments import (
    FLOAT,
    are_packed,
    as_blocks,
    identity_affine,
    memory_order,
    workspace,
)
from mome.numerics.compiled.cache import Loops
from mome.numerics.exact import operand_bits


@lru_cache(4096)
def _plan_product(a_shape: Any, a_strides: Any, b_shape: Any, b_strides: Any) -> Any:
    """Return what `fp64_product` needs for these layouts: `None` if invalid, `()` if not dense."""
    if len(a_shape) not in (2, 3) or b_shape[:-1] != (*a_shape[:-2], a_shape[-1]) or 0 in b_shape:
        return None
    if memory_order(a_shape, a_strides) is None or memory_order(b_shape, b_strides) is None:
        return ()
    terms, columns = b_shape[-2:]
    sizes = *(1, *a_shape)[-3:], columns, *(0, *a_strides)[-3:], *(0, *b_strides)[-3:]
    padded = -(-columns // 8) * 8
    panels, step_share = 2 * terms * (padded + 8), 1 / (1 << operand_bits(terms))
    shape = (*a_shape[:-1], columns)
    return shape, (ctypes.c_int64 * 10)(*sizes), panels, panels + 6 * padded, step_share


def fp64_product(loops: Loops, a: Tensor, b: Tensor, bias: Tensor | None = None) -> Any:
    plan = _plan_product(a.shape, a.stride(), b.shape, b.stride())
    if plan is None or b.dtype is not FLOAT or not b.is_cpu:
        return NotImplemented
    if not plan:
        return fp64_product(loops, a.contiguous(), b.contiguous(), bias)
    shape, sizes, panels, floats, step_share = plan
    if bias is None:
        bias = identity_affine(shape[-1])[1]
    elif not are_packed(shape[-1:], bias):
        return NotImplemented
    out, work = a.new_empty(shape), workspace(floats)
    tensors = a.data_ptr(), b.data_ptr(), bias.data_ptr(), out.data_ptr()
    loops.product(*tensors, work, work + 4 * panels, sizes, step_share)
    return out


def round_vectors(loops: Loops, x: Tensor, dims: tuple[int, ...], window: int, scale: float) -> Any:
    """With a `window`, `x` is image x group x channel x height x width."""
    if memory_order(x.shape, x.stride()) is None:
        x = x.clone()
    if (blocks := as_blocks(x.shape, x.stride(), dims)) is None:
        return NotImplemented
    outer, axes, inner = blocks
    length, out = math.prod(x.shape[axis] for axis in axes), torch.empty_like(x)
    # Each level of the tree of `exact.total` rounds at most twice.
    tensors, max_error = (x.data_ptr(), out.data_ptr()), (2 * length.bit_length() + 8) / (1 << 24)
    if window:
        if not x.permute(0, 3, 4, 1, 2).is_contiguous():
            return NotImplemented
        sizes = len(x), x.shape[3] * x.shape[4], x.shape[1], length
        in_doubt = loops.round_rows(*tensors, *sizes, window, scale, max_error)
    elif inner == 1:
        in_doubt = loops.round_rows(*tensors, outer, 1, 1, length, 1, scale, max_error)
    else:
        work, sizes = workspace(3 * inner), (outer, length, inner)  # type: ignore[assignment]
        in_doubt = loops.round_columns(*tensors, work, work + 8 * inner, *sizes, scale, max_error)
    return NotImplemented if in_doubt else out


def round_to_bf16(loops: Loops, x: Tensor) -> Any:
    if memory_order(x.shape, x.stride()) is None:
        return NotImplemented
    loops.round_to_bf16(x.data_ptr(), x.numel())
    return x

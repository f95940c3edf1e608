"""Compiled kernels for matrix products, and for the rounding around the vendor's."""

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
    workspaces,
)
from mome.numerics.compiled.cache import Loops
from mome.numerics.exact import FP64_LIMIT, operand_bits


def _can_multiply(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return len(a) in (2, 3) and b[:-1] == (*a[:-2], a[-1]) and b[-1] > 0


@lru_cache(4096)
def _plan_product(a_shape: Any, a_strides: Any, b_shape: Any, b_strides: Any) -> Any:
    """Return the arguments for these layouts: `()` if they have gaps, `None` if they do not fit."""
    if not _can_multiply(a_shape, b_shape) or math.prod(a_shape) * b_shape[-1] > FP64_LIMIT:
        return None
    if memory_order(a_shape, a_strides) is None or memory_order(b_shape, b_strides) is None:
        return ()
    terms, columns = b_shape[-2:]
    sizes = *(1, *a_shape)[-3:], columns, *(0, *a_strides)[-3:], *(0, *b_strides)[-3:]
    floats = (2 * terms + 6) * (columns + 16)
    packed = (ctypes.c_int64 * 11)(*sizes, operand_bits(terms))
    return (*a_shape[:-1], columns), identity_affine(columns)[1], floats, packed


def small_product(loops: Loops, a: Tensor, b: Tensor, bias: Tensor | None = None) -> Any:
    plan = _plan_product(a.shape, a.stride(), b.shape, b.stride())
    if plan is None or b.dtype is not FLOAT or not b.is_cpu:
        return NotImplemented
    if not plan:
        return small_product(loops, a.contiguous(), b.contiguous(), bias)
    shape, no_bias, floats, sizes = plan
    if bias is None:
        bias = no_bias
    elif not are_packed(shape[-1:], bias):
        return NotImplemented
    out, work = a.new_empty(shape), workspace(floats)
    loops.small_product(a.data_ptr(), b.data_ptr(), bias.data_ptr(), out.data_ptr(), work, sizes)
    return out


def _max_error(terms: int) -> float:
    """Bound the relative error of `exact.total`, each of whose levels rounds at most twice."""
    return (2 * terms.bit_length() + 8) / (1 << 24)


def _integers_are_faster() -> bool:
    """The vendor's products win if they have more threads, wider vectors or bf16 instructions."""
    return torch.get_num_threads() == 1 and torch.backends.cpu.get_cpu_capability() == "AVX2"


def rounded_product(loops: Loops, a: Tensor, b: Tensor, bias: Tensor | None, scale: float) -> Any:
    if not _integers_are_faster() or b.dtype is not FLOAT or not b.is_cpu:
        return NotImplemented
    if not _can_multiply(a.shape, b.shape) or 1 not in a.stride()[-2:] or 1 not in b.stride()[-2:]:
        return NotImplemented
    (rows, terms), columns = a.shape[-2:], b.shape[-1]
    bias = identity_affine(columns)[1] if bias is None else bias
    if not are_packed((columns,), bias):
        return NotImplemented
    pairs, longest = (terms + 1) // 2, max(rows, terms, columns) + 16
    sizes = (rows + 6) * pairs, (columns + 16) * pairs, longest, longest, longest, 6 * longest
    a_panels, b_panels, a_shifts, b_shifts, *spare = workspaces(*sizes)
    out, limits = a.new_empty((*a.shape[:-1], columns)), (scale, _max_error(terms))
    for left, right, result in zip(a, b, out, strict=True) if a.ndim == 3 else [(a, b, out)]:
        if loops.pack_operand(
            left.data_ptr(), a_panels, a_shifts, *spare, rows, terms, *left.stride(), 6, *limits
        ) or loops.pack_operand(
            right.data_ptr(),
            b_panels,
            b_shifts,
            *spare,
            columns,
            terms,
            *right.stride()[::-1],
            16,
            *limits,
        ):
            return NotImplemented
        operands = a_panels, a_shifts, b_panels, b_shifts, bias.data_ptr()
        loops.large_product(*operands, result.data_ptr(), spare[1], rows, terms, columns)
    return out


def round_vectors(loops: Loops, x: Tensor, dims: tuple[int, ...], window: int, scale: float) -> Any:
    """With a `window`, `x` is image x group x channel x height x width."""
    if memory_order(x.shape, x.stride()) is None:
        x = x.clone()
    if (blocks := as_blocks(x.shape, x.stride(), dims)) is None:
        return NotImplemented
    outer, axes, inner = blocks
    length, out = math.prod(x.shape[axis] for axis in axes), torch.empty_like(x)
    tensors, max_error = (x.data_ptr(), out.data_ptr()), _max_error(length)
    if window:
        if not x.permute(0, 3, 4, 1, 2).is_contiguous():
            return NotImplemented
        sizes = len(x), x.shape[3] * x.shape[4], x.shape[1], length
        in_doubt = loops.round_rows(*tensors, *sizes, window, scale, max_error)
    elif inner == 1:
        in_doubt = loops.round_rows(*tensors, outer, 1, 1, length, 1, scale, max_error)
    else:
        work = workspaces(2 * inner, inner)
        in_doubt = loops.round_columns(*tensors, *work, outer, length, inner, scale, max_error)
    return NotImplemented if in_doubt else out


def round_to_bf16(loops: Loops, x: Tensor) -> Any:
    if memory_order(x.shape, x.stride()) is None:
        return NotImplemented
    loops.round_to_bf16(x.data_ptr(), x.numel())
    return x

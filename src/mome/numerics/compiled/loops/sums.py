"""Sums in the order of `exact.total`, and sums of values on one grid, whose order is free."""

import math

from mome.numerics.compiled.loops.primitives import (
    Doubles,
    Floats,
    Longs,
    Number,
    at,
    exported,
    float32,
    helper,
    inlined,
    sqrt,
)
from mome.numerics.compiled.loops.small_products import common_shift

_FINE_STEP = 1 / (1 << 22)  # This is the share of the largest value that `exact.FINE_BITS` gives.


@inlined
def sum_in_place(x: Floats, length: int) -> Number:
    """Return the sum of an fp32 or fp64 vector, which is overwritten."""
    while length > 1:
        half = length >> 1
        upper = at(x, half)
        for i in range(half):
            x[i] += upper[i]
        if length & 1:
            x[0] += x[length - 1]
        length = half
    return x[0]


@helper
def _add(x: Floats, y: Floats, count: int) -> None:
    for i in range(count):
        x[i] += y[i]


@helper
def _sum_rows_in_place(x: Floats, rows: int, width: int) -> None:
    while rows > 1:
        half = rows >> 1
        _add(x, at(x, half * width), half * width)
        if rows & 1:
            _add(x, at(x, (rows - 1) * width), width)
        rows = half


@helper
def sum_rows(x: Floats, out: Floats, work: Floats, n0: int, n1: int, n2: int, width: int) -> None:
    """Sum an array of n0 x n1 x n2 x width over its first three axes. n0 must be 2 or more.

    `work` has room for half of `x`.
    """
    half, size = n0 >> 1, n1 * n2 * width
    upper = at(x, half * size)
    for i in range(half * size):
        work[i] = x[i] + upper[i]
    if n0 & 1:
        _add(work, at(x, (n0 - 1) * size), size)
    _sum_rows_in_place(work, half, size)
    _sum_rows_in_place(work, n1, n2 * width)
    _sum_rows_in_place(work, n2, width)
    for i in range(width):
        out[i] = work[i]


@exported
def total(
    x: Floats,
    out: Floats,
    work: Floats,
    outer: int,
    n0: int,
    n1: int,
    n2: int,
    width: int,
    factor: float,
) -> int:
    """Sum an array of outer x n0 x n1 x n2 x width over its three middle axes, times `factor`."""
    for block in range(outer):
        sum_rows(
            at(x, block * n0 * n1 * n2 * width), at(out, block * width), work, n0, n1, n2, width
        )
    for i in range(outer * width):
        out[i] *= factor
    return 0


@exported
def vector_norm(x: Floats, out: Floats, work: Floats, length: int) -> int:
    for i in range(length):
        work[i] = x[i] * x[i]
    out[0] = sqrt(sum_in_place(work, length))
    return 0


@exported
def index_add(
    x: Floats,
    index: Longs,
    values: Floats,
    out: Floats,
    sums: Doubles,
    count: int,
    outer: int,
    rows: int,
    width: int,
) -> int:
    """Add outer x count x width values to the rows that `index` names, of outer x rows x width."""
    shift = common_shift(values, outer * count * width, float32(_FINE_STEP))
    for n in range(count):
        if not (0 <= index[n] < rows and shift < math.inf):
            return 1
    for block in range(outer):
        for i in range(rows * width):
            sums[i] = 0
        for n in range(count):
            row, added = at(sums, index[n] * width), at(values, (block * count + n) * width)
            for i in range(width):
                row[i] += added[i] + shift - shift
        given, result = at(x, block * rows * width), at(out, block * rows * width)
        for i in range(rows * width):
            result[i] = given[i] + float32(sums[i])
    return 0

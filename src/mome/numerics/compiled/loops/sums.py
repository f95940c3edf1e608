"""Sums in the order of `exact.total`."""

from mome.numerics.compiled.loops.primitives import (
    Floats,
    Number,
    at,
    exported,
    helper,
    inlined,
    sqrt,
)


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

"""Rounds the operands and results of large products, as `dispatch.products` defines it.

A vector's grid depends on its sum of squares in the order of `exact.total`. These loops take that
sum in fp64 and in any order. They give up, and return 1, if the difference could change the grid.
"""

import math

from mome.numerics.compiled.loops.primitives import (
    Doubles,
    Floats,
    Number,
    at,
    bits_of_float,
    exported,
    float32,
    float64,
    float_from_bits,
    helper,
    in_any_order,
    inlined,
    int32,
    power_above,
    sqrt,
)


@inlined
def to_bf16(x: Number) -> Number:
    """Round a number that is not NaN to 8 significant bits, ties to even."""
    bits = bits_of_float(x)
    return float_from_bits(int32(bits + 0x7FFF + ((bits >> 16) & 1)) & -0x10000)


@inlined
def _step(squares: Number, window: Number, scale: Number) -> Number:
    return power_above(sqrt(float32(squares) * window * float32(16)) * scale + float32(1e-18))


@helper
def grid_shift(squares: Number, window: Number, scale: Number, max_error: Number) -> Number:
    """Return the number whose addition and subtraction rounds to the grid, or 0 if in doubt."""
    low = _step(squares * (1 - float64(max_error)), window, scale)
    high = _step(squares * (1 + float64(max_error)), window, scale)
    return low * float32(3 << 22) if low == high and high < math.inf else float32(0)


@in_any_order
def sum_of_squares(x: Floats, count: int) -> Number:
    total = 0.0
    for i in range(count):
        total += x[i] * x[i]
    return total


@helper
def column_shifts(
    x: Floats,
    squares: Doubles,
    shifts: Floats,
    rows: int,
    width: int,
    stride: int,
    scale: Number,
    max_error: Number,
) -> bool:
    """Fill `shifts` with each column's `grid_shift`, and return whether all of them are certain."""
    for i in range(width):
        squares[i] = 0
    for r in range(rows):
        row = at(x, r * stride)
        for i in range(width):
            squares[i] += row[i] * row[i]
    for i in range(width):
        shifts[i] = grid_shift(squares[i], float32(1), scale, max_error)
        if not shifts[i]:
            return False
    return True


@helper
def _round(x: Floats, out: Floats, count: int, shift: Number) -> None:
    for i in range(count):
        out[i] = to_bf16(x[i] + shift - shift)


@exported
def round_rows(
    x: Floats,
    out: Floats,
    images: int,
    pixels: int,
    groups: int,
    length: int,
    window: float,
    scale: float,
    max_error: float,
) -> int:
    """Round images x pixels x groups x length, with one grid for each image and group.

    A matrix's rows are images of one pixel and one group.
    """
    for image in range(images):
        for group in range(groups):
            first, largest = (image * pixels * groups + group) * length, 0.0
            for pixel in range(pixels):
                squares = sum_of_squares(at(x, first + pixel * groups * length), length)
                largest = squares if squares > largest or squares != squares else largest
            shift = grid_shift(largest, window, scale, max_error)
            if not shift:
                return 1
            runs, run = (1, pixels * length) if groups == 1 else (pixels, length)
            for number in range(runs):
                start = first + number * groups * run
                _round(at(x, start), at(out, start), run, shift)
    return 0


@exported
def round_columns(
    x: Floats,
    out: Floats,
    squares: Doubles,
    shifts: Floats,
    matrices: int,
    rows: int,
    width: int,
    scale: float,
    max_error: float,
) -> int:
    """Round matrices x rows x width, with one grid for each column of each matrix."""
    for matrix in range(matrices):
        first = at(x, matrix * rows * width)
        if not column_shifts(first, squares, shifts, rows, width, width, scale, max_error):
            return 1
        for r in range(matrix * rows, (matrix + 1) * rows):
            row, result = at(x, r * width), at(out, r * width)
            for i in range(width):
                result[i] = to_bf16(row[i] + shifts[i] - shifts[i])
    return 0


@exported
def round_to_bf16(x: Floats, count: int) -> int:
    for i in range(count):
        x[i] = to_bf16(x[i]) if x[i] == x[i] else x[i]
    return 0

"""`exact.product`: both operands are rounded to a grid, and then multiplied exactly in fp64.

No sum rounds, so the order of the terms is free. The result is computed in tiles of 6 x 8, which
fill a processor's vector registers. Operands are rounded as they are copied into panels.
"""

from mome.numerics.compiled.loops.primitives import (
    Doubles,
    Floats,
    Longs,
    Number,
    as_floats,
    at,
    bits_of_float,
    exported,
    float32,
    float_from_bits,
    helper,
    inlined,
    int32,
    power_above,
)
from mome.numerics.compiled.loops.vectors import (
    add_scaled,
    store_on_grid,
    store_with_bias,
    zero_doubles,
)

_ROWS, _LANES = 6, 8


@helper
def common_shift(x: Floats, count: int, step_share: Number) -> Number:
    """Return the number whose addition and subtraction rounds as `exact.gridded` does."""
    largest = int32(0)
    for i in range(count):  # As integers, magnitudes keep their order, and NaN is the largest.
        largest = max(largest, int32(bits_of_float(x[i]) & 0x7FFFFFFF))
    return power_above(float_from_bits(largest) + float32(1e-30)) * step_share * float32(3 << 22)


@helper
def _pack(
    x: Floats, panel: Doubles, terms: int, term_stride: int, lanes: int, stride: int, shift: Number
) -> None:
    """Round up to 8 vectors into a panel of terms x 8. Spare lanes repeat the last vector."""
    if stride == 1 and lanes >= _LANES:  # With these constants, LLVM loads all lanes at once.
        for k in range(terms):
            store_on_grid(at(panel, k * _LANES), at(x, k * term_stride), 1, _LANES - 1, shift)
    else:
        for k in range(terms):
            store_on_grid(at(panel, k * _LANES), at(x, k * term_stride), stride, lanes - 1, shift)


@inlined
def _tile(
    a: Doubles, row: int, term: int, b: Doubles, terms: int, bias: Floats, out: Floats, stride: int
) -> None:
    """Multiply 6 rows, whose strides are `row` and `term`, by a panel."""
    c0 = c1 = c2 = c3 = c4 = c5 = zero_doubles()
    for k in range(terms):
        left, right = at(a, k * term), at(b, k * _LANES)
        c0, c1 = add_scaled(c0, left[0], right), add_scaled(c1, left[row], right)
        c2, c3 = add_scaled(c2, left[2 * row], right), add_scaled(c3, left[3 * row], right)
        c4, c5 = add_scaled(c4, left[4 * row], right), add_scaled(c5, left[5 * row], right)
    store_with_bias(out, c0, bias)
    store_with_bias(at(out, stride), c1, bias)
    store_with_bias(at(out, 2 * stride), c2, bias)
    store_with_bias(at(out, 3 * stride), c3, bias)
    store_with_bias(at(out, 4 * stride), c4, bias)
    store_with_bias(at(out, 5 * stride), c5, bias)


@exported
def small_product(
    a: Floats, b: Floats, bias: Floats, out: Floats, panels: Doubles, sizes: Longs
) -> int:
    """Multiply batches of dense matrices, and add `bias` to each row.

    `sizes` holds the numbers of matrices, rows, terms and columns, the strides of `a` and `b`, and
    the bits that an operand keeps. `panels` has room for (terms + 3) x (columns + 16) values.
    """
    batch, rows, terms, columns = sizes[0], sizes[1], sizes[2], sizes[3]
    a_batch, a_row, a_term = sizes[4], sizes[5], sizes[6]
    b_batch, b_term, b_column = sizes[7], sizes[8], sizes[9]
    step_share = float32(1 / (1 << sizes[10]))
    a_shift = common_shift(a, batch * rows * terms, step_share)
    b_shift = common_shift(b, batch * terms * columns, step_share)
    padded, b_panels = (columns + _LANES - 1) & -_LANES, at(panels, terms * _LANES)
    spare = as_floats(at(b_panels, terms * padded))  # It takes a tile that overhangs the result.
    offsets = at(spare, _ROWS * _LANES)
    for j in range(padded):
        offsets[j] = bias[min(j, columns - 1)]
    for k in range(terms * _LANES):  # Rows beyond the last must not be slow, subnormal numbers.
        panels[k] = 0
    for n in range(batch):
        for j in range(0, columns, _LANES):
            source, panel = at(b, n * b_batch + j * b_column), at(b_panels, j * terms)
            _pack(source, panel, terms, b_term, columns - j, b_column, b_shift)
        for i in range(0, rows, _ROWS):
            source = at(a, n * a_batch + i * a_row)
            if a_term == 1 and a_row == terms:  # Adjacent rows are rounded in one pass.
                for k in range(min(_ROWS, rows - i) * terms):
                    panels[k] = source[k] + a_shift - a_shift
                row, term = terms, 1
            else:
                _pack(source, panels, terms, a_term, rows - i, a_row, a_shift)
                row, term = 1, _LANES
            for j in range(0, columns, _LANES):
                result, panel = at(out, (n * rows + i) * columns + j), at(b_panels, j * terms)
                fits = i + _ROWS <= rows and j + _LANES <= columns
                target, stride = (result, columns) if fits else (spare, _LANES)
                _tile(panels, row, term, panel, terms, at(offsets, j), target, stride)
                for r in range(0 if fits else min(_ROWS, rows - i)):
                    for lane in range(min(_LANES, columns - j)):
                        result[r * columns + lane] = spare[r * _LANES + lane]
    return 0

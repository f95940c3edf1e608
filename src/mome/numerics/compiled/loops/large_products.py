"""Large matrix products in 16-bit integers, which AVX2 multiplies twice as fast as fp32.

A rounded operand is a whole number of grid steps, at most 4,096, and no sum passes 2^24. So integer
sums times the two steps are exactly what fp32 gives. An int32 holds a pair of neighbouring terms.
"""

from mome.numerics.compiled.loops.primitives import (
    Doubles,
    Floats,
    Ints,
    Number,
    at,
    exported,
    float32,
    inlined,
    int32,
)
from mome.numerics.compiled.loops.rounding import column_shifts, grid_shift, sum_of_squares, to_bf16
from mome.numerics.compiled.loops.vectors import add_pair_products, store_as_floats, zero_ints

_ROWS, _LANES = 6, 16  # A tile of this size fills AVX2's registers.
_SHIFT_IN_STEPS = 3 << 22


@inlined
def _in_steps(x: Number, shift: Number) -> Number:
    """Return the rounded value as a whole number of steps. The step is a power of two."""
    return int32(to_bf16(x + shift - shift) * (float32(_SHIFT_IN_STEPS) / shift))


@inlined
def _pair(first: Number, second: Number, shift: Number) -> Number:
    return int32(_in_steps(first, shift) & 0xFFFF | _in_steps(second, shift) << 16)


@exported
def pack_operand(
    x: Floats,
    panels: Ints,
    shifts: Floats,
    pairs: Ints,
    squares: Doubles,
    vectors: int,
    terms: int,
    vector_stride: int,
    term_stride: int,
    lanes: int,
    scale: float,
    max_error: float,
) -> int:
    """Round vectors into panels of pairs x `lanes`, or return 1 if a grid is in doubt.

    One of the two strides is 1. `pairs` is scratch memory for one panel or one row of pairs.
    """
    count = (terms + 1) >> 1
    if term_stride == 1:
        for v in range(vectors):
            vector = at(x, v * vector_stride)
            shift = grid_shift(sum_of_squares(vector, terms), float32(1), scale, max_error)
            if not shift:
                return 1
            for k in range(terms >> 1):
                pairs[k] = _pair(vector[2 * k], vector[2 * k + 1], shift)
            if terms & 1:
                pairs[count - 1] = _pair(vector[terms - 1], float32(0), shift)
            shifts[v], lane = shift, at(panels, (v - v % lanes) * count + v % lanes)
            for k in range(count):
                lane[k * lanes] = pairs[k]
        return 0
    if not column_shifts(x, squares, shifts, terms, vectors, term_stride, scale, max_error):
        return 1
    for k in range(count):
        first, second = at(x, 2 * k * term_stride), at(x, min(2 * k + 1, terms - 1) * term_stride)
        kept = -1 if 2 * k + 1 < terms else 0xFFFF
        for v in range(vectors):
            pairs[v] = _pair(first[v], second[v], shifts[v]) & kept
        if lanes == _LANES:
            _spread(pairs, at(panels, k * _LANES), vectors, count, _LANES)
        else:
            _spread(pairs, at(panels, k * _ROWS), vectors, count, _ROWS)
    return 0


@inlined
def _spread(pairs: Ints, panels: Ints, vectors: int, count: int, lanes: int) -> None:
    """Copy one row of pairs into its place in every panel."""
    for panel in range((vectors + lanes - 1) // lanes):
        for lane in range(lanes):
            panels[panel * lanes * count + lane] = pairs[panel * lanes + lane]


@inlined
def _tile(a: Ints, b: Ints, count: int, out: Floats, stride: int) -> None:
    c0 = c1 = c2 = c3 = c4 = c5 = zero_ints()
    for k in range(count):
        left, right = at(a, k * _ROWS), at(b, k * _LANES)
        c0, c1 = add_pair_products(c0, left[0], right), add_pair_products(c1, left[1], right)
        c2, c3 = add_pair_products(c2, left[2], right), add_pair_products(c3, left[3], right)
        c4, c5 = add_pair_products(c4, left[4], right), add_pair_products(c5, left[5], right)
    store_as_floats(out, c0)
    store_as_floats(at(out, stride), c1)
    store_as_floats(at(out, 2 * stride), c2)
    store_as_floats(at(out, 3 * stride), c3)
    store_as_floats(at(out, 4 * stride), c4)
    store_as_floats(at(out, 5 * stride), c5)


@exported
def large_product(
    a: Ints,
    a_shifts: Floats,
    b: Ints,
    b_shifts: Floats,
    bias: Floats,
    out: Floats,
    tiles: Floats,
    rows: int,
    terms: int,
    columns: int,
) -> int:
    """Multiply two packed operands, round to bf16 and add `bias`. `tiles` holds 6 padded rows."""
    count = (terms + 1) >> 1
    block = max(2, 4096 // count) * _LANES  # So many columns of `b` stay in the second cache.
    for j in range(columns):
        b_shifts[j] /= float32(_SHIFT_IN_STEPS)
    for number in range((columns + block - 1) // block):
        start = number * block
        width, steps, offsets = min(block, columns - start), at(b_shifts, start), at(bias, start)
        stride = (width + _LANES - 1) & -_LANES
        for i in range(0, rows, _ROWS):
            for j in range(0, width, _LANES):
                _tile(at(a, i * count), at(b, (start + j) * count), count, at(tiles, j), stride)
            for r in range(min(_ROWS, rows - i)):
                sums, result = at(tiles, r * stride), at(out, (i + r) * columns + start)
                step = a_shifts[i + r] / float32(_SHIFT_IN_STEPS)
                for j in range(width):
                    result[j] = to_bf16(sums[j] * step * steps[j]) + offsets[j]
    return 0

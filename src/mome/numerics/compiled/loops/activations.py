"""The activations that look their values up in a table over the fp16 numbers, and softmax."""

import math

from mome.numerics.compiled.loops.primitives import (
    Floats,
    Ints,
    Number,
    at,
    bits_of_float,
    exported,
    float32,
    float_from_bits,
    helper,
    inlined,
    int32,
)
from mome.numerics.compiled.loops.sums import sum_in_place

_CHUNK = 1024  # A chunk's indices stay in the first cache.


@helper
def _fp16_bits(x: Floats, out: Ints, count: int) -> None:
    """Round to the nearest fp16, ties to even. Not every processor has an instruction for that."""
    for i in range(count):
        bits = bits_of_float(x[i])
        magnitude = int32(bits & 0x7FFFFFFF)
        normal = int32(magnitude - 0x38000000 + 0xFFF + ((magnitude >> 13) & 1)) >> 13
        # The last bit of an fp32 in [0.5, 1) is worth as much as that of a subnormal fp16.
        subnormal = bits_of_float(float_from_bits(magnitude) + float32(0.5)) - 0x3F000000
        half = int32(subnormal) if magnitude < 0x38800000 else min(int32(normal), int32(0x7C00))
        half = int32(0x7E00) if magnitude > 0x7F800000 else half
        out[i] = half | ((bits >> 16) & 0x8000)


@exported
def looked_up_times(
    table: Floats, x: Floats, factor: Floats, out: Floats, indices: Ints, count: int
) -> int:
    for start in range(0, count, _CHUNK):
        size, factors, result = min(_CHUNK, count - start), at(factor, start), at(out, start)
        _fp16_bits(at(x, start), indices, size)
        for i in range(size):
            result[i] = table[indices[i]] * factors[i]
    return 0


@inlined
def finite_maximum(x: Floats, count: int) -> Number:
    """Return the maximum, or zero if it is not finite. Skip NaN, which spoils its row later."""
    largest = float32(-math.inf)
    for i in range(count):
        largest = x[i] if x[i] > largest else largest
    return largest if abs(largest) < math.inf else float32(0)


@exported
def softmax(
    table: Floats,
    x: Floats,
    out: Floats,
    indices: Ints,
    work: Floats,
    rows: int,
    width: int,
    least: float,
) -> int:
    for r in range(rows):
        row, result = at(x, r * width), at(out, r * width)
        largest = finite_maximum(row, width)
        for i in range(width):
            result[i] = row[i] - largest
    _fp16_bits(out, indices, rows * width)
    for r in range(rows):
        positions, result = at(indices, r * width), at(out, r * width)
        for i in range(width):
            result[i] = work[i] = table[positions[i]]
        scale = float32(1) / (sum_in_place(work, width) + least)
        for i in range(width):
            result[i] *= scale
    return 0


@exported
def softmax_backward(
    gradient: Floats, y: Floats, out: Floats, work: Floats, rows: int, width: int
) -> int:
    for r in range(rows):
        g, row, result = at(gradient, r * width), at(y, r * width), at(out, r * width)
        for i in range(width):
            work[i] = row[i] * g[i]
        along = sum_in_place(work, width)
        for i in range(width):
            result[i] = row[i] * g[i] - row[i] * along
    return 0

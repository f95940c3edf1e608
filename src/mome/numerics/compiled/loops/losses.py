"""The functions that losses are made of. They use the fp64 series of `numerics.functions`."""

import math

from mome.numerics.compiled.loops.activations import finite_maximum
from mome.numerics.compiled.loops.primitives import (
    Doubles,
    Floats,
    Longs,
    Number,
    at,
    bits_of_double,
    double_from_bits,
    exported,
    float64,
    helper,
    polynomial,
)
from mome.numerics.compiled.loops.sums import sum_in_place
from mome.numerics.functions import EXP_SERIES, LOG2_HIGH, LOG2_LOW, LOG_SERIES

_exp_series, _log_series = polynomial(EXP_SERIES), polynomial(LOG_SERIES)
_WHOLE = float(3 << 51)  # Adding this rounds to a whole number, which is then in the low bits.


@helper
def _exp_in_place(x: Doubles, count: int) -> None:
    for i in range(count):
        shifted = x[i] * 1.4426950408889634 + _WHOLE
        twos, scale = shifted - _WHOLE, double_from_bits((bits_of_double(shifted) + 1023) << 52)
        result = _exp_series(x[i] - twos * LOG2_HIGH - twos * LOG2_LOW) * scale
        x[i] = 0.0 if x[i] < -708 else math.inf if x[i] > 709 else result


@helper
def _log(x: Number) -> Number:
    """Return the logarithm of a number that is neither negative nor subnormal."""
    if not 0 < x < math.inf:
        return -math.inf if x == 0 else x
    bits = bits_of_double(x)
    fraction, twos = double_from_bits(bits & ((1 << 52) - 1) | 1022 << 52), (bits >> 52) - 1022.0
    if fraction < 0.7071067811865476:
        fraction, twos = fraction + fraction, twos - 1
    ratio = (fraction - 1) / (fraction + 1)
    return _log_series(ratio * ratio) * ratio + twos * LOG2_LOW + twos * LOG2_HIGH


@exported
def log_softmax(x: Floats, out: Floats, work: Doubles, rows: int, width: int) -> int:
    for r in range(rows):
        row, result = at(x, r * width), at(out, r * width)
        largest = float64(finite_maximum(row, width))
        for i in range(width):
            work[i] = row[i] - largest
        _exp_in_place(work, width)
        log_total = _log(sum_in_place(work, width))
        for i in range(width):
            result[i] = row[i] - largest - log_total
    return 0


@exported
def log_softmax_backward(
    gradient: Floats, y: Floats, out: Floats, work: Doubles, rows: int, width: int
) -> int:
    for r in range(rows):
        g, row, result = at(gradient, r * width), at(y, r * width), at(out, r * width)
        for i in range(width):
            work[i] = g[i]
        total = sum_in_place(work, width)
        for i in range(width):
            work[i] = row[i]
        _exp_in_place(work, width)
        for i in range(width):
            result[i] = g[i] - work[i] * total
    return 0


@exported
def softplus(x: Floats, out: Floats, work: Doubles, count: int) -> int:
    """Compute softplus with torch's defaults: a beta of 1 and a threshold of 20."""
    for i in range(count):
        work[i] = -abs(x[i])
    _exp_in_place(work, count)
    for i in range(count):
        rounded = work[i] + 1
        log1p = _log(rounded) + (work[i] - (rounded - 1)) / rounded
        out[i] = x[i] if x[i] > 20 else (x[i] if x[i] > 0 else 0.0) + log1p
    return 0


@exported
def softplus_backward(gradient: Floats, x: Floats, out: Floats, work: Doubles, count: int) -> int:
    for i in range(count):
        work[i] = -x[i]
    _exp_in_place(work, count)
    for i in range(count):
        out[i] = gradient[i] if x[i] > 20 else 1 / (work[i] + 1) * gradient[i]
    return 0


@exported
def nll_loss(
    x: Floats, labels: Longs, out: Floats, counted: Floats, rows: int, width: int, ignored: int
) -> int:
    """Pick each row's loss, or return 1 if a label is out of range or the count could round."""
    counted[0] = 0
    for r in range(rows):
        if labels[r] == ignored:
            out[r] = 0
        elif 0 <= labels[r] < width:
            out[r] = -x[r * width + labels[r]]
            counted[0] += 1
        else:
            return 1
    return int(rows > 1 << 24)


@exported
def nll_loss_backward(
    gradient: Floats, labels: Longs, out: Floats, rows: int, width: int, ignored: int
) -> int:
    for r in range(rows):
        row, label, slope = at(out, r * width), labels[r], -(gradient[r] * (labels[r] != ignored))
        for i in range(width):
            row[i] = slope if i == label else 0
    return 0

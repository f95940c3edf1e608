"""Elementary functions from their series, in fp64, for numpy arrays and tensors alike.

Each takes fp64 and is accurate to a few units in the last place, unless it says otherwise.
"""

import math
from collections.abc import Sequence

import numpy as np

from mome.numerics.exact import Array, cast, library_of, reciprocal, sqrt

# log 2 is split in two, so that the first part times any exponent is exact.
LOG2_HIGH = 726_817 / (1 << 20)
LOG2_LOW = 4.7493250390316726e-07
EXP_SERIES = tuple(1 / math.factorial(n) for n in range(14))
LOG_SERIES = tuple(2 / n for n in range(1, 23, 2))
_COS = [(-1) ** n / math.factorial(2 * n) for n in range(16)]
_NORMAL = [1 / math.prod(range(1, 2 * n + 2, 2)) for n in range(80)]
_NORMAL_REACH = 6.5


def _series(x: Array, coefficients: Sequence[float]) -> Array:
    result = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        result += coefficient
        result *= x
    result += coefficients[0]
    return result


def exp(x: Array) -> Array:
    xp, within = library_of(x), x.clip(-708, 709)
    twos = (within * 1.4426950408889634).round()
    scale = ((cast(twos, "int64") + 1023) << 52).view(xp.float64)
    result = _series(within - twos * LOG2_HIGH - twos * LOG2_LOW, EXP_SERIES) * scale
    return xp.where(x < -708, 0.0, xp.where(x > 709, math.inf, result))


def log(x: Array) -> Array:
    xp = library_of(x)
    fraction, twos = xp.frexp(x)
    low = cast(fraction < 0.7071067811865476, "float64")
    fraction, twos = fraction + fraction * low, cast(twos, "float64") - low
    ratio = (fraction - 1) / (fraction + 1)
    result = _series(ratio * ratio, LOG_SERIES) * ratio + twos * LOG2_LOW + twos * LOG2_HIGH
    return xp.where((x > 0) & (x < math.inf), result, xp.log(x))  # that log is not finite


def log1p(x: Array) -> Array:
    xp, rounded = library_of(x), x + 1
    lost = (x - (rounded - 1)) / rounded
    return log(rounded) + xp.where(xp.isfinite(lost), lost, 0.0)


def cos(x: Array) -> Array:
    """Return the cosine, with an absolute error that grows with `x`."""
    x = x - (x * (1 / math.tau)).round() * math.tau
    return _series(x * x, _COS)


def whole_power(x: Array, exponent: int) -> Array:
    """Raise `x`, which may be a float, to a positive whole power by repeated squaring."""
    if exponent == 1:
        return x
    root = whole_power(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


def power(x: Array, exponent: Array) -> Array:
    xp = library_of(x)
    magnitude = xp.where(exponent == 0, 1.0, exp(log(abs(x)) * exponent))
    odd = abs(exponent) % 2
    return xp.where((x < 0) & (odd != 0), xp.where(odd == 1, -magnitude, math.nan), magnitude)


def sigmoid(x: Array) -> Array:
    return reciprocal(exp(-x) + 1)


def tanh(x: Array) -> Array:
    """Return tanh, with an error that is absolute and not relative."""
    return sigmoid(x * 2) * 2 - 1


def softplus(x: Array) -> Array:
    return x.clip(0, None) + log1p(exp(-abs(x)))


def normal_density(x: Array) -> Array:
    return exp(x * x * -0.5) * (1 / math.sqrt(math.tau))


def normal_cdf(x: Array) -> Array:
    """Return the normal CDF within 1e-10: 1/2 + density * (x + x^3 / 3 + x^5 / 15 + ...)."""
    xp, within = library_of(x), x.clip(-_NORMAL_REACH, _NORMAL_REACH)
    result = _series(within * within, _NORMAL) * within * normal_density(within) + 0.5
    return xp.where(abs(x) > _NORMAL_REACH, cast(x > 0, "float64"), result)


def normal_quantile(p: Array) -> Array:
    """Invert the normal CDF by Abramowitz and Stegun's formula 26.2.23 and two Newton steps."""
    xp = library_of(p)
    tail = xp.minimum(p, 1 - p).clip(1e-9, None)
    t = sqrt(log(tail) * -2)
    x = _series(t, (2.515517, 0.802853, 0.010328)) / _series(t, (1, 1.432788, 0.189269, 0.001308))
    x = x - t
    for _ in range(2):
        x = x - (normal_cdf(x) - tail) / normal_density(x)
    return xp.where(p > 0.5, -x, x)


def number(x: float) -> Array:
    """Wrap a float for these functions, so that they can replace `math` and `**`."""
    return np.asarray(x, np.float64)

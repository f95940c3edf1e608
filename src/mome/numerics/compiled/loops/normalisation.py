"""Layer normalisation, and batch normalisation of tensors whose channels are innermost.

A tensor is n0 x n1 x n2 rows of `width` values. `work` has room for twice the tensor.
"""

from mome.numerics.compiled.loops.primitives import Floats, at, exported, float32, sqrt
from mome.numerics.compiled.loops.sums import sum_in_place, sum_rows


@exported
def layer_norm(
    x: Floats,
    weight: Floats,
    bias: Floats,
    out: Floats,
    means: Floats,
    inverses: Floats,
    work: Floats,
    rows: int,
    width: int,
    eps: float,
) -> int:
    share = float32(1 / width)
    for r in range(rows):
        row, result = at(x, r * width), at(out, r * width)
        for i in range(width):
            work[i] = row[i]
        mean = sum_in_place(work, width) * share
        for i in range(width):
            work[i] = (row[i] - mean) * (row[i] - mean)
        inverse = float32(1) / sqrt(sum_in_place(work, width) * share + eps)
        for i in range(width):
            result[i] = (row[i] - mean) * inverse * weight[i] + bias[i]
        means[r], inverses[r] = mean, inverse
    return 0


@exported
def layer_norm_backward(
    gradient: Floats,
    x: Floats,
    means: Floats,
    inverses: Floats,
    weight: Floats,
    d_input: Floats,
    d_weight: Floats,
    d_bias: Floats,
    work: Floats,
    n0: int,
    n1: int,
    n2: int,
    width: int,
) -> int:
    rows, share = n0 * n1 * n2, float32(1 / width)
    spare = at(work, rows * width)
    for r in range(rows):
        row, g, along = at(x, r * width), at(gradient, r * width), at(work, r * width)
        mean, inverse, result = means[r], inverses[r], at(d_input, r * width)
        for i in range(width):
            along[i] = g[i] * ((row[i] - mean) * inverse)
            spare[i] = along[i] * weight[i]
        slope = -(sum_in_place(spare, width) * share)
        for i in range(width):
            spare[i] = g[i] * weight[i]
        offset = sum_in_place(spare, width) * share
        for i in range(width):
            result[i] = ((row[i] - mean) * inverse * slope - offset + g[i] * weight[i]) * inverse
    sum_rows(work, d_weight, spare, n0, n1, n2, width)
    sum_rows(gradient, d_bias, spare, n0, n1, n2, width)
    return 0


@exported
def batch_norm(
    x: Floats,
    weight: Floats,
    bias: Floats,
    running_means: Floats,
    running_variances: Floats,
    out: Floats,
    means: Floats,
    inverses: Floats,
    work: Floats,
    n0: int,
    n1: int,
    n2: int,
    width: int,
    momentum: float,
    decay: float,
    eps: float,
) -> int:
    rows = n0 * n1 * n2
    share, unbiased = float32(1 / rows), float32(rows / (rows - 1))
    sum_rows(x, means, work, n0, n1, n2, width)
    for i in range(width):
        means[i] *= share
    for r in range(rows):
        row, squares = at(x, r * width), at(out, r * width)
        for i in range(width):
            squares[i] = (row[i] - means[i]) * (row[i] - means[i])
    sum_rows(out, inverses, work, n0, n1, n2, width)
    for i in range(width):
        variance = inverses[i] * share
        running_means[i] = running_means[i] * decay + means[i] * momentum
        running_variances[i] = running_variances[i] * decay + variance * unbiased * momentum
        inverses[i] = float32(1) / sqrt(variance + eps)
        work[i] = inverses[i] * weight[i]
    for r in range(rows):
        row, result = at(x, r * width), at(out, r * width)
        for i in range(width):
            result[i] = (row[i] - means[i]) * work[i] + bias[i]
    return 0


@exported
def batch_norm_backward(
    gradient: Floats,
    x: Floats,
    means: Floats,
    inverses: Floats,
    weight: Floats,
    d_input: Floats,
    d_weight: Floats,
    d_bias: Floats,
    work: Floats,
    n0: int,
    n1: int,
    n2: int,
    width: int,
) -> int:
    rows = n0 * n1 * n2
    for r in range(rows):
        row, g, along = at(x, r * width), at(gradient, r * width), at(d_input, r * width)
        for i in range(width):
            along[i] = (row[i] - means[i]) * g[i]
    sum_rows(d_input, d_weight, work, n0, n1, n2, width)
    sum_rows(gradient, d_bias, work, n0, n1, n2, width)
    share, slope, offset, scale = float32(-1 / rows), work, at(work, width), at(work, 2 * width)
    for i in range(width):
        d_weight[i] *= inverses[i]
        slope[i] = d_weight[i] * inverses[i] * share
        offset[i] = d_bias[i] * share
        scale[i] = inverses[i] * weight[i]
    for r in range(rows):
        row, g, result = at(x, r * width), at(gradient, r * width), at(d_input, r * width)
        for i in range(width):
            result[i] = ((row[i] - means[i]) * slope[i] + offset[i] + g[i]) * scale[i]
    return 0

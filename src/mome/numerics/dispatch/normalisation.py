"""Batch, layer and group normalisation."""

from typing import Any

import torch
from torch import Tensor

from mome.numerics.compiled import normalisation as compiled
from mome.numerics.compiled.arguments import compiled_as
from mome.numerics.dispatch.registry import on_numpy, portable_kernel
from mome.numerics.exact import Array, count, mean, reciprocal, sqrt, total

Maybe = Tensor | None


def _centred(x: Array, axes: Any, eps: float) -> tuple[Array, Array, Array, Array]:
    """Return a centred copy of `x`, its mean, its variance, and 1 / its standard deviation."""
    centre = mean(x, axes, True)
    x = x - centre
    variance = mean(x * x, axes, True)
    return x, centre, variance, reciprocal(sqrt(variance + eps))


def _affine(x: Array, weight: Array, bias: Array) -> Array:
    """Scale and shift `x` in place."""
    if weight is not None:
        x *= weight
    if bias is not None:
        x += bias
    return x


def _by_channel(x: Tensor, *vectors: Maybe) -> list[Maybe]:
    shape = (1, -1, *[1] * (x.ndim - 2))
    return [None if vector is None else vector.view(shape) for vector in vectors]


def _as_aten_gradients(
    grads: tuple[Maybe, ...], wanted: list[bool], shape: Any = -1
) -> tuple[Maybe, ...]:
    """Shape the gradients of the input, the weight and the bias as aten returns them."""
    shaped = [grads[0], *(None if part is None else part.reshape(shape) for part in grads[1:])]
    return tuple(part if asked else None for part, asked in zip(shaped, wanted, strict=True))


def _all_but_channels(x: Array) -> tuple[int, ...]:
    return (0, *range(2, x.ndim))


@on_numpy
def _by_batch(
    x: Array,
    weight: Array,
    bias: Array,
    means: Array,
    variances: Array,
    momentum: float,
    eps: float,
) -> tuple[Array, ...]:
    axes = _all_but_channels(x)
    x, centre, variance, inverse = _centred(x, axes, eps)
    if means is not None:
        terms = count(x, axes)
        for running, new in ((means, centre), (variances, variance * (terms / (terms - 1)))):
            running *= 1 - momentum
            running += new * momentum
    scale = inverse if weight is None else inverse * weight
    return _affine(x, scale, bias), centre.reshape(-1), inverse.reshape(-1)


@portable_kernel("native_batch_norm")
@compiled_as(compiled.batch_norm)
def batch_norm(x: Tensor, *args: Any) -> tuple[Tensor, ...]:
    *vectors, training, momentum, eps = args
    weight, bias, means, variances = shaped = _by_channel(x, *vectors)
    if training:
        return _by_batch(x, *shaped, momentum, eps)
    scale = _affine(reciprocal(sqrt(variances + eps)), weight, None)
    return (x * scale).add_(_affine(-means, scale, bias)), x.new_empty(0), x.new_empty(0)  # type: ignore[operator]


@on_numpy
def _by_batch_backward(
    gradient: Array, x: Array, weight: Array, centre: Array, inverse: Array, training: bool
) -> tuple[Array, ...]:
    axes, x = _all_but_channels(x), x - centre
    scale = inverse if weight is None else inverse * weight
    d_bias, d_weight = total(gradient, axes, True), total(x * gradient, axes, True) * inverse
    if not training:
        return gradient * scale, d_weight, d_bias
    share = -1 / count(x, axes)
    x *= d_weight * inverse * share
    x += d_bias * share
    x += gradient
    x *= scale
    return x, d_weight, d_bias


@portable_kernel("native_batch_norm_backward")
@compiled_as(compiled.batch_norm_backward)
def batch_norm_backward(gradient: Tensor, x: Tensor, weight: Maybe, *args: Any) -> Any:
    means, variances, centre, inverse, training, eps, wanted = args
    if not training:
        centre, inverse = means, reciprocal(sqrt(variances + eps))
    vectors = _by_channel(x, weight, centre, inverse)
    return _as_aten_gradients(_by_batch_backward(gradient, x, *vectors, training), wanted)


# Layer and group normalisation standardise each sample over some axes, and scale over others.


@on_numpy
def _by_sample(x: Array, weight: Array, bias: Array, axes: Any, eps: float) -> tuple[Array, ...]:
    x, centre, _, inverse = _centred(x, axes, eps)
    x *= inverse
    return _affine(x, weight, bias), centre, inverse


@on_numpy
def _by_sample_backward(
    gradient: Array, x: Array, centre: Array, inverse: Array, weight: Array, *args: Any
) -> tuple[Array, ...]:
    axes, shared, wanted = args
    unit = x - centre
    unit *= inverse
    along = gradient * unit
    d_weight = total(along, shared) if wanted[1] else None
    d_bias = total(gradient, shared) if wanted[2] else None
    gradient = gradient if weight is None else gradient * weight
    unit *= -mean(_affine(along, weight, None), axes, True)
    unit -= mean(gradient, axes, True)
    unit += gradient
    unit *= inverse
    return unit, d_weight, d_bias


@portable_kernel("native_layer_norm")
@compiled_as(compiled.layer_norm)
def layer_norm(x: Tensor, shape: list[int], weight: Maybe, bias: Maybe, eps: float) -> Any:
    return _by_sample(x.contiguous(), weight, bias, range(-len(shape), 0), eps)


@portable_kernel("native_layer_norm_backward")
@compiled_as(compiled.layer_norm_backward)
def layer_norm_backward(gradient: Tensor, x: Tensor, shape: list[int], *args: Any) -> Any:
    centre, inverse, weight, _, wanted = args
    axes = range(-len(shape), 0), range(x.ndim - len(shape))
    grads = _by_sample_backward(gradient, x.contiguous(), centre, inverse, weight, *axes, wanted)
    return _as_aten_gradients(grads, wanted, shape)


def rms_norm(x: Tensor, shape: list[int], weight: Maybe = None, eps: float | None = None) -> Tensor:
    """Replace `torch.rms_norm`, which is one operation on a GPU and several on a CPU."""
    power = (x * x).mean(tuple(range(-len(shape), 0)), True)
    x = x * (power + (torch.finfo(x.dtype).eps if eps is None else eps)).rsqrt()
    return x if weight is None else x * weight


def _grouped(groups: int, *tensors: Tensor) -> list[Tensor]:
    """View each tensor as sample x group x channel x position."""
    return [x.contiguous().view(len(x), groups, x.shape[1] // groups, -1) for x in tensors]


@portable_kernel("native_group_norm")
def group_norm(x: Tensor, weight: Maybe, bias: Maybe, *args: Any) -> Any:
    *_, groups, eps = args
    vectors = (None if vector is None else vector.view(groups, -1, 1) for vector in (weight, bias))
    result, centre, inverse = _by_sample(*_grouped(groups, x), *vectors, (2, 3), eps)
    return result.view(x.shape), centre.flatten(1), inverse.flatten(1)


@portable_kernel("native_group_norm_backward")
def group_norm_backward(gradient: Tensor, x: Tensor, *args: Any) -> Any:
    centre, inverse, weight, *_, groups, wanted = args
    moments = (moment[..., None, None] for moment in (centre, inverse))
    weight = None if weight is None else weight.view(groups, -1, 1)
    d_input, *others = _by_sample_backward(
        *_grouped(groups, gradient, x), *moments, weight, (2, 3), (0, 3), wanted
    )
    return _as_aten_gradients((d_input.view(x.shape), *others), wanted)

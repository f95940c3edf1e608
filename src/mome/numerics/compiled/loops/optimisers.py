"""One update of one parameter. `dispatch.optimisers` computes the scalar arguments."""

from mome.numerics.compiled.loops.primitives import Floats, exported, sqrt


@exported
def adam(
    weights: Floats,
    gradients: Floats,
    momentum: Floats,
    squares: Floats,
    count: int,
    factor: float,
    shrink: float,
    is_coupled: int,
    decay: float,
    beta1: float,
    rest1: float,
    beta2: float,
    ratio: float,
    eps: float,
    lr: float,
) -> int:
    for i in range(count):
        gradient, weight = gradients[i] * factor, weights[i] * shrink
        gradient = gradient + weight * decay if is_coupled else gradient
        share = gradient * rest1
        first = momentum[i] * beta1 + share
        second = squares[i] * beta2 + share * gradient * ratio
        momentum[i], squares[i] = first, second
        weights[i] = weight - first / (sqrt(second) + eps) * lr
    return 0


@exported
def sgd(
    weights: Floats,
    gradients: Floats,
    velocity: Floats,
    count: int,
    factor: float,
    decay: float,
    momentum: float,
    lr: float,
) -> int:
    for i in range(count):
        step = velocity[i] * momentum + (gradients[i] * factor + weights[i] * decay)
        velocity[i] = step
        weights[i] -= step * lr
    return 0

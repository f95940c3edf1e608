"""Compiled kernels for the update of one parameter."""

from typing import Any

from torch import Tensor

from mome.numerics.compiled.arguments import are_packed
from mome.numerics.compiled.cache import Loops


def adam(loops: Loops, weights: Tensor, state: list[Tensor], numbers: tuple) -> Any:
    if not are_packed(weights.shape, weights, *state):
        return NotImplemented
    loops.adam(weights.data_ptr(), *map(Tensor.data_ptr, state), weights.numel(), *numbers)
    return None


def sgd(loops: Loops, weights: Tensor, state: list[Tensor], numbers: tuple) -> Any:
    if len(state) != 2 or not are_packed(weights.shape, weights, *state):
        return NotImplemented
    loops.sgd(weights.data_ptr(), *map(Tensor.data_ptr, state), weights.numel(), *numbers)
    return None

"""This module minimises the perturbed one-against-the-rest objective of each class, in float64.

L(w) = sum_i loss(w . x_i, y_i) + (l2 n / 2) |w|^2 + b . w,    y_i = +1 or -1
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

Floats = NDArray[np.float64]
Solver = Callable[[Floats], Floats]

_CACHED_VALUES = 2**16  # a block of features this large stays in cache for its second product
_WIDEST_PRECONDITIONED = 2048
_NEWTON_STEPS = 100
_CONVERGED = 1e-15  # rounding leaves a gradient norm of about this much per row


@dataclass(frozen=True)
class LabelledRows:
    """These are features with each row's class column, which is -1 if its class was removed."""

    loss: str
    features: Floats
    columns: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.columns)

    def take(self, rows: slice | NDArray) -> "LabelledRows":
        return LabelledRows(self.loss, self.features[rows], self.columns[rows])

    def _signs(self, count: int) -> Floats:
        return np.where(self.columns[:, None] == np.arange(count), 1.0, -1.0)

    def losses(self, scores: Floats) -> Floats:
        margins = self._signs(scores.shape[1]) * scores
        each = np.logaddexp(0, -margins) if self.loss == "logistic" else (1 - margins) ** 2 / 2
        return each.sum(0)

    def slopes(self, scores: Floats) -> Floats:
        signs = self._signs(scores.shape[1])
        return -signs * expit(-signs * scores) if self.loss == "logistic" else scores - signs

    def curvatures(self, weights: Floats) -> Floats:
        """Return the second derivatives of the loss. For ridge, all classes share one column."""
        if self.loss == "ridge":
            return np.ones((len(self), 1))
        scores = self.features @ weights
        return expit(scores) * expit(-scores)

    def gradient(self, weights: Floats, l2: float) -> Floats:
        """Return these rows' share of the gradient, including their part of the penalty."""
        total = l2 * len(self) * weights.T
        size = max(_CACHED_VALUES // self.features.shape[1], 4 * weights.shape[1])
        for start in range(0, len(self), size):
            block = self.take(slice(start, start + size))
            total = total + block.slopes(block.features @ weights).T @ block.features
        return total.T

    def hessians(self, weights: Floats) -> Floats:
        """Return the Hessians of the losses without the penalty, as columns x width x width."""
        scaled = (self.features * root[:, None] for root in np.sqrt(self.curvatures(weights)).T)
        return np.stack([rows.T @ rows for rows in scaled])


def conjugate_gradients(
    features: Floats,
    curvatures: Floats,
    penalty: float,
    target: Floats,
    tolerance: float,
    precondition: Solver = np.copy,
) -> Floats:
    """Multiply `target` by the inverse Hessian of each column, without forming the Hessians."""

    def ratio(above: Floats, below: Floats) -> Floats:
        return np.divide(above, below, out=np.zeros_like(above), where=below > 0)

    solution, residual = np.zeros_like(target), target.copy()
    direction = precondition(residual)
    energy, enough = (residual * direction).sum(0), tolerance * np.linalg.norm(target, axis=0)
    for _ in range(2 * len(target) + 20):
        if (np.linalg.norm(residual, axis=0) <= enough).all():
            break
        product = ((curvatures * (features @ direction)).T @ features).T + penalty * direction
        length = ratio(energy, (direction * product).sum(0))
        solution += length * direction
        residual -= length * product
        preconditioned = precondition(residual)
        energy, before = (residual * preconditioned).sum(0), energy
        direction = preconditioned + ratio(energy, before) * direction
    return solution


def minimise(rows: LabelledRows, l2: float, noise: Floats) -> tuple[Floats, Floats]:
    """Run Newton's method until rounding stops it. Return the weights and their gradient."""
    features, penalty = rows.features, l2 * len(rows)
    preconditioner = preconditioner_of(features, penalty)
    weights = np.zeros_like(noise)
    gradient = rows.gradient(weights, l2) + noise
    for _ in range(_NEWTON_STEPS):
        if (norm := float(np.linalg.norm(gradient))) <= _CONVERGED * len(rows):
            break
        curvatures = rows.curvatures(weights)
        tolerance = min(0.1, max(norm / len(rows), 1e-12) ** 0.5)
        step = conjugate_gradients(
            features, curvatures, penalty, -gradient, tolerance, preconditioner(curvatures)
        )
        weights = weights + step * _step_lengths(rows, penalty, noise, weights, gradient, step)
        gradient = rows.gradient(weights, l2) + noise
        if norm / 2 < np.linalg.norm(gradient) < 1e-10 * len(rows):
            break
    return weights, gradient


def preconditioner_of(features: Floats, penalty: float) -> Callable[[Floats], Solver]:
    """Approximate the Hessian by giving every row the mean curvature of its column."""
    if features.shape[1] > min(len(features), _WIDEST_PRECONDITIONED):
        return lambda _: np.copy
    spectrum, basis = np.linalg.eigh(features.T @ features)

    def given(curvatures: Floats) -> Solver:
        scales = spectrum.clip(min=0)[:, None] * curvatures.mean(0) + penalty
        return lambda residual: basis @ (basis.T @ residual / scales)

    return given


def _step_lengths(
    rows: LabelledRows,
    penalty: float,
    noise: Floats,
    weights: Floats,
    gradient: Floats,
    step: Floats,
) -> Floats:
    """Choose each column's step length by Armijo's rule."""
    scores, change = rows.features @ weights, rows.features @ step

    def values(lengths: Floats) -> Floats:
        moved = weights + lengths * step
        penalties = ((penalty * moved / 2 + noise) * moved).sum(0)
        return rows.losses(scores + lengths * change) + penalties

    lengths, slope = np.ones(weights.shape[1]), (gradient * step).sum(0)
    start = values(0 * lengths)
    rounding = 1e-12 * (np.abs(start) + len(rows))
    for _ in range(40):
        if not (long := values(lengths) > start + 1e-4 * lengths * slope + rounding).any():
            break
        lengths[long] /= 2
    return lengths

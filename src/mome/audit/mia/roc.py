"""Measures how well a score tells members from non-members: AUC, TPR and their intervals."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from mome.audit.finite import require_finite
from mome.numerics.draws import generator
from mome.numerics.functions import exp, log, number

Floats = NDArray[np.float64]

_CURVE_POINTS = 40


def _wins(scores: Floats, ascending: Floats) -> Floats:
    """Count the values of `ascending` that each score beats. A tie counts as half a win."""
    return (
        np.searchsorted(ascending, scores, "left") + np.searchsorted(ascending, scores, "right")
    ) / 2


def auc(members: Floats, outsiders: Floats) -> float:
    require_finite(np.append(members, outsiders), "an attack's scores")
    return float(_wins(members, np.sort(outsiders)).mean() / len(outsiders))


def false_positives(rate: float, outsiders: int) -> int:
    """Return how many non-members may lie above a threshold at this false-positive rate."""
    return math.floor(Fraction(str(rate)) * outsiders)


def tpr_at(members: Floats, outsiders: Floats, rate: float) -> float | None:
    """Return the largest share of members that a threshold finds within a false-positive rate.

    The result is `None` when the rate is less than one non-member, and so cannot be measured.
    """
    allowed = false_positives(rate, len(outsiders))
    if allowed < 1:
        return None
    return float(np.mean(members > np.sort(outsiders)[-allowed - 1]))


def roc_curve(members: Floats, outsiders: Floats) -> list[list[float]]:
    """Return false and true positive rates, spaced evenly on a log axis of the former."""
    spaced = exp(np.arange(_CURVE_POINTS) / (_CURVE_POINTS - 1) * log(number(len(outsiders))))
    allowed = np.unique(spaced.round().astype(int))
    thresholds = np.append(-np.inf, np.sort(outsiders))[len(outsiders) - allowed]
    detected = len(members) - np.searchsorted(np.sort(members), thresholds, "right")
    return np.round([allowed / len(outsiders), detected / len(members)], 6).tolist()


def rate_key(rate: float) -> str:
    """Return `tpr1` for 1% and `tpr0p1` for 0.1%. To `dvc metrics`, a dot would mean nesting."""
    return "tpr" + np.format_float_positional(round(100 * rate, 10), trim="-").replace(".", "p")


class IdentityBootstrap:
    """Resamples whole identities, on each side separately, since one person's images go together.

    The draws are made once, so the AUCs of any two scores are paired draw by draw.
    """

    def __init__(self, members: NDArray, outsiders: NDArray, draws: int, seed: int) -> None:
        rng = generator(seed)
        self._members, self._outsiders = (
            np.unique(side, return_inverse=True)[1] for side in (members, outsiders)
        )
        sizes = [np.bincount(side) for side in (self._members, self._outsiders)]
        self._ends = np.cumsum(sizes[1])[:-1]
        self.member_counts, self.outsider_counts = (
            rng.multinomial(len(size), np.full(len(size), 1 / len(size)), draws).astype(float)
            for size in sizes
        )
        self._pairs = (self.member_counts @ sizes[0]) * (self.outsider_counts @ sizes[1])

    def aucs(self, members: Floats, outsiders: Floats) -> Floats:
        """Return the AUC of each draw. Wins are counted once per pair of identities."""
        order = np.argsort(members)  # searching is several times faster for sorted values
        scores, identities = members[order], self._members[order]
        # A member's wins rise by a half at each side of each of a person's scores.
        grouped = outsiders[np.argsort(self._outsiders)]
        steps = np.column_stack([np.searchsorted(scores, grouped, s) for s in ("left", "right")])
        halves, columns = np.arange(steps.size + 1) / 2, []
        for person in np.split(steps, self._ends):
            edges = np.concatenate([[0], np.sort(person, axis=None), [len(scores)]])
            columns.append(
                np.bincount(identities, halves[: person.size + 1].repeat(edges[1:] - edges[:-1]))
            )
        wins = np.column_stack(columns)
        return ((self.member_counts @ wins) * self.outsider_counts).sum(axis=1) / self._pairs


def interval(draws: Floats, confidence: float) -> list[float]:
    return np.quantile(draws, [(1 - confidence) / 2, (1 + confidence) / 2]).tolist()

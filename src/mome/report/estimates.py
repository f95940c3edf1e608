"""Estimates a row's mean, or the difference between two rows, with a 95% interval.

With several splits, the interval is Student's t over the splits, which covers seeds and people too.
With one split, it adds the variance over seeds to the variance over people, where the attacks
measured that.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from mome.audit.rules import CONFIDENCE, t_quantile
from mome.report.frame import Measurements

Blocks = Sequence[Sequence[float]]
"""Each block holds values that differ only by their seed."""


class Variance(NamedTuple):
    variance: float
    freedom: float

    def times(self, factor: float) -> "Variance":
        return Variance(self.variance * factor, self.freedom)


class Interval(NamedTuple):
    """An estimate and its ends, which are infinite if no spread was measured."""

    value: float
    low: float = -math.inf
    high: float = math.inf

    @property
    def ends(self) -> tuple[float, float] | None:
        return (self.low, self.high) if math.isfinite(self.low) else None

    def plus(self, shift: float) -> "Interval":
        return Interval(self.value + shift, self.low + shift, self.high + shift)


def pooled_variance(blocks: Blocks) -> Variance | None:
    """Estimate the variance of one run, pooled over the blocks."""
    if not (freedom := sum(len(block) - 1 for block in blocks if block)):
        return None
    squares = (len(block) * statistics.pvariance(block) for block in blocks if block)
    return Variance(math.fsum(squares) / freedom, freedom)


def half_width(parts: Sequence[Variance], confidence: float = CONFIDENCE) -> float:
    """Return an interval's half-width, by Student's t with Satterthwaite's degrees of freedom."""
    if not (variance := math.fsum(part.variance for part in parts)):
        return 0.0
    inverse = math.fsum(part.variance * part.variance / part.freedom for part in parts)
    freedom = variance * variance / inverse if inverse else math.inf
    return t_quantile(freedom, confidence) * math.sqrt(variance)


def _around(value: float, parts: Sequence[Variance]) -> Interval:
    half = half_width(parts) if parts else math.inf
    return Interval(value, value - half, value + half)


def _of_mean(values: Sequence[float]) -> list[Variance]:
    spread = pooled_variance([values])
    return [spread.times(1 / len(values))] if spread else []


def _over_people(measured: Measurements, row: str, metric: str) -> list[Variance]:
    return [Variance(sd * sd, math.inf) for sd in measured.values(row, f"{metric}_people_sd")]


def mean_of(measured: Measurements, row: str, metric: str) -> Interval | None:
    """Return the mean over a row's runs. A single run's interval covers only the people."""
    if not (splits := list(measured.by_split(row, metric).values())):
        return None
    mean = statistics.fmean(measured.values(row, metric))
    if splits[1:]:
        return _around(mean, _of_mean([statistics.fmean(values) for values in splits]))
    return _around(mean, [*_of_mean(splits[0]), *_over_people(measured, row, metric)])


def difference(measured: Measurements, row: str, other: str, metric: str) -> Interval | None:
    """Return a row's mean minus another's, on the splits that both have.

    A row with a single run is taken to vary over seeds as much as Core and Retrain do.
    """
    ours, theirs = (measured.by_split(key, metric) for key in (row, other))
    if not (splits := [split for split in ours if split in theirs]):
        return None
    gaps = [statistics.fmean(ours[split]) - statistics.fmean(theirs[split]) for split in splits]
    if splits[1:]:
        return _around(statistics.fmean(gaps), _of_mean(gaps))

    sides = ours[splits[0]], theirs[splits[0]]
    parts = [part for values in sides for part in _of_mean(values)]
    if single := sum(len(values) == 1 for values in sides):
        families = [measured.values(key, metric, splits[0]) for key in ("core", "retrain")]
        if not (borrowed := pooled_variance(families)):
            return Interval(gaps[0])
        parts.append(borrowed.times(single))
    if other == "retrain" and metric.startswith("auc_"):
        parts += _over_people(measured, row, metric.replace("auc", "gap", 1))[:1]
    return _around(gaps[0], parts)

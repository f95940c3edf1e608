"""Estimates how far a metric would move between two revisions if only seeds had changed.

Each estimate is a change of the mean, with the independent parts of its variance.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from mome.config.variants import METHODS
from mome.report.estimates import Blocks, Variance, half_width, pooled_variance
from mome.report.frame import OWN
from mome.report.metrics import Metrics

BySplit = dict[int | None, list[float]]

_TAUGHT = ("core", "core_cotrained", "full_cotrained")


class Estimate(NamedTuple):
    change: float
    parts: Sequence[Variance]
    whole: bool = True  # false if some source of noise has no measured spread

    def noise(self, level: float) -> float:
        """Return the change that seeds alone exceed with probability `level`."""
        return half_width(self.parts, 1 - level)


def _student(old: Blocks, new: Blocks, runs: Blocks | None = None) -> Estimate | None:
    """Estimate the change. If only seeds changed, all `runs` of both sides have one variance."""
    if not (spread := pooled_variance(runs or [*old, *new])):
        return None
    weight = math.fsum(1 / len(block) / len(side) ** 2 for side in (old, new) for block in side)
    before, after = (statistics.fmean(map(statistics.fmean, side)) for side in (old, new))
    return Estimate(after - before, [spread.times(weight)])


class RevisionPair:
    """The metrics of two revisions. `redrawn` says that their splits differ."""

    def __init__(self, old: Metrics, new: Metrics, redrawn: bool) -> None:
        self.sides, self.redrawn = (old, new), redrawn
        # A file that lists no runs has only the row's own run, so compare like with like.
        self.role = None if old.lists_runs and new.lists_runs else OWN
        self._splits = new.content["study"]["splits"]

    def estimate(self, name: str, metric: str) -> Estimate | None:
        """Estimate a change over seeds if they cover all of its noise, or else over splits."""
        old, new = (
            side.measured.by_split(side.row_of(name), metric, self.role) for side in self.sides
        )
        method = self.sides[1].rows[self.sides[1].row_of(name)]["method"]
        original, draw = self._original(method, metric), [None] * self.redrawn
        before, after = (_blocks(s, s.row_of(name), metric, self.role) for s in self.sides)
        runs = [block for s in self.sides for block in _blocks(s, s.row_of(name), metric)]
        shared = [*self._shared(method, metric), *(original if method != "original" else ())]
        by_seeds = _with(_student(before, after, runs), *shared, *draw)
        if (by_seeds and by_seeds.whole) or min(len(old), len(new)) < 2:
            return by_seeds
        return self._by_splits(old, new, original) or by_seeds

    def _by_splits(
        self, old: BySplit, new: BySplit, original: list[Variance | None]
    ) -> Estimate | None:
        means = [{s: statistics.fmean(values) for s, values in side.items()} for side in (old, new)]
        if not any(map(_shares_original, self.sides)):
            original = []  # each split has its own, so the splits' spread holds it
        if self.redrawn or old.keys() != new.keys():
            return _with(_student(*([[*values.values()]] for values in means)), *original)
        changes = [means[1][split] - means[0][split] for split in old]
        part = Variance(statistics.variance(changes) / len(changes), len(changes) - 1)
        return _with(Estimate(statistics.fmean(changes), [part]), *original)

    def _changed(self, shared: str) -> bool:
        old, new = (side.basis.get(shared) for side in self.sides)
        return old is None or new is None or set(old) != set(new)

    def _shared(self, method: str, metric: str) -> list[Variance | None]:
        """Return the variance due to new teachers or references, which all of a row's runs share.

        Both are plain retrains, so a new set moves a metric by about the sd of their mean.
        """
        blocks = [
            block
            for side in self.sides
            for block in side.measured.by_split("retrain", metric).values()
        ]
        sizes = []
        if method in _TAUGHT and self._changed("teachers"):
            sizes.append(max(side.basis.get("teacher_count", [0])[0] for side in self.sides))
        if _is_calibrated(self.sides[1], metric) and self._changed("references"):
            sizes.append(max(map(len, blocks), default=1) - 1)
        spread = pooled_variance(blocks)
        return [spread and spread.times(2 / size / self._splits) for size in sizes if size]

    def _original(self, method: str, metric: str) -> list[Variance | None]:
        """Return the variance due to a new Original, for Original and the rows built on it."""
        built_on_it = method not in METHODS or method in ("original", "full")
        if not (built_on_it and self._changed("original")):
            return []
        blocks = [block for side in self.sides for block in _blocks(side, "original", metric)]
        return [(spread := pooled_variance(blocks)) and spread.times(2)]


def _shares_original(side: Metrics) -> bool:
    digests = side.basis.get("original", [])
    return len(set(digests)) < len(digests)


def _blocks(side: Metrics, row: str, metric: str, role: str | None = None) -> Blocks:
    """Group a row's values by split. An Original that the splits share counts as one run."""
    splits = side.measured.by_split(row, metric, role)
    if row == "original" and _shares_original(side) and splits:
        return [[statistics.fmean(seed) for seed in zip(*splits.values(), strict=False)]]
    # Release 0.2.0 kept one mean, of a run on each split.
    return [*splits.values()] * (side.content["study"]["splits"] if None in splits else 1)


def _is_calibrated(metrics: Metrics, metric: str) -> bool:
    column = metrics.column(metric)
    return (
        column.better == "retrain" and column.unit != "percent" and not metric.endswith("_entropy")
    )


def _with(estimate: Estimate | None, *more: Variance | None) -> Estimate | None:
    """Add variances to an estimate. Runs that all agree, as on a saturated metric, give none."""
    if not estimate or not any(part.variance for part in estimate.parts):
        return None
    return Estimate(estimate.change, [*estimate.parts, *filter(None, more)], all(more))

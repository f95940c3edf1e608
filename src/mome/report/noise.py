"""How far a number would move between two revisions if only seeds had changed.

Each estimate is a change of the mean, and the independent parts of its variance.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import stdtrit

from mome.config.variants import METHODS
from mome.report.metrics import Metrics

Blocks = Sequence[Sequence[float]]
"""Values that differ by their seed alone, for each split."""

BySplit = dict[int | None, list[float]]

_TAUGHT = ("core", "core_cotrained", "full_cotrained")


class Part(NamedTuple):
    variance: float
    freedom: float

    def times(self, factor: float) -> "Part":
        return Part(self.variance * factor, self.freedom)


class Estimate(NamedTuple):
    change: float
    parts: Sequence[Part]
    whole: bool = True  # or else some source of noise has no measured spread, and is left out

    def noise(self, level: float) -> float:
        """What seeds alone exceed with that chance: t with Satterthwaite's degrees of freedom."""
        variance = math.fsum(part.variance for part in self.parts)
        freedom = variance**2 / math.fsum(part.variance**2 / part.freedom for part in self.parts)
        return float(stdtrit(freedom, 1 - level / 2)) * math.sqrt(variance)


def _pooled(blocks: Blocks) -> Part | None:
    """The variance of one run."""
    if not (freedom := sum(len(block) - 1 for block in blocks)):
        return None
    squares = (len(block) * statistics.pvariance(block) for block in blocks)
    return Part(math.fsum(squares) / freedom, freedom)


def _student(old: Blocks, new: Blocks) -> Estimate | None:
    """If seeds are all that changed, both sides have one variance, so it is pooled."""
    if not (spread := _pooled([*old, *new])):
        return None
    weight = math.fsum(1 / len(block) / len(side) ** 2 for side in (old, new) for block in side)
    before, after = (statistics.fmean(map(statistics.fmean, side)) for side in (old, new))
    return Estimate(after - before, [spread.times(weight)])


class Pair:
    """Two revisions. `redrawn` says that they do not have the same splits."""

    def __init__(self, old: Metrics, new: Metrics, redrawn: bool) -> None:
        self.sides, self.redrawn = (old, new), redrawn
        self._splits = new.content["study"]["splits"]

    def estimate(self, name: str, metric: str) -> Estimate | None:
        """Of `methods.NAME.METRIC`; by seeds if they cover all of its noise, or else by splits."""
        old, new = (side.measured.by_split(side.row_of(name), metric) for side in self.sides)
        method = self.sides[1].rows[self.sides[1].row_of(name)]["method"]
        original, draw = self._original(method, metric), [None] * self.redrawn
        blocks = (_blocks(side, side.row_of(name), metric) for side in self.sides)
        shared = [*self._shared(method, metric), *(original if method != "original" else ())]
        found = _with(_student(*blocks), *shared, *draw)
        if (found and found.whole) or min(len(old), len(new)) < 2:
            return found
        return self._by_splits(old, new, original) or found

    def _by_splits(
        self, old: BySplit, new: BySplit, original: list[Part | None]
    ) -> Estimate | None:
        means = [{s: statistics.fmean(own) for s, own in side.items()} for side in (old, new)]
        if not any(map(_shares_original, self.sides)):
            original = []  # each split has its own, so the splits' spread holds it
        if self.redrawn or old.keys() != new.keys():
            return _with(_student(*([[*own.values()]] for own in means)), *original)
        changes = [means[1][split] - means[0][split] for split in old]
        part = Part(statistics.variance(changes) / len(changes), len(changes) - 1)
        return _with(Estimate(statistics.fmean(changes), [part]), *original)

    def _changed(self, shared: str) -> bool:
        old, new = (side.basis.get(shared) for side in self.sides)
        return old is None or new is None or set(old) != set(new)

    def _shared(self, method: str, metric: str) -> list[Part | None]:
        """A family shares its teachers and its references, so its own spread leaves theirs out.

        Both are plain retrains: a new set moves a number by about the sd of their mean.
        """
        blocks = [
            own for side in self.sides for own in side.measured.by_split("retrain", metric).values()
        ]
        sizes = []
        if method in _TAUGHT and self._changed("teachers"):
            sizes.append(max(side.basis.get("teacher_count", [0])[0] for side in self.sides))
        if _is_calibrated(self.sides[1], metric) and self._changed("references"):
            sizes.append(max(map(len, blocks), default=1) - 1)
        spread = _pooled(blocks)
        return [spread and spread.times(2 / size / self._splits) for size in sizes if size]

    def _original(self, method: str, metric: str) -> list[Part | None]:
        """Original's own spread, for it and for a row that starts from it."""
        built_on_it = method not in METHODS or method in ("original", "full")
        if not (built_on_it and self._changed("original")):
            return []
        blocks = [own for side in self.sides for own in _blocks(side, "original", metric)]
        return [(spread := _pooled(blocks)) and spread.times(2)]


def _shares_original(side: Metrics) -> bool:
    digests = side.basis.get("original", [])
    return len(set(digests)) < len(digests)


def _blocks(side: Metrics, row: str, metric: str) -> Blocks:
    """An Original that the splits share is one run, however many of them read it."""
    found = side.measured.by_split(row, metric)
    if row == "original" and _shares_original(side) and found:
        return [[statistics.fmean(seed) for seed in zip(*found.values(), strict=False)]]
    # Release 0.2.0 kept one mean, of a run on each split.
    return [*found.values()] * (side.content["study"]["splits"] if None in found else 1)


def _is_calibrated(metrics: Metrics, metric: str) -> bool:
    column = metrics.column(metric)
    return (
        column.better == "retrain" and column.unit != "percent" and not metric.endswith("_entropy")
    )


def _with(estimate: Estimate | None, *more: Part | None) -> Estimate | None:
    """Runs that all agree, as on a metric that has saturated, measure no spread."""
    if not estimate or not any(part.variance for part in estimate.parts):
        return None
    return Estimate(estimate.change, [*estimate.parts, *filter(None, more)], all(more))

"""Tests whether the forgotten people's z-scores are larger than the controls', by permutation.

The p-value is exact when one random draw decided who is forgotten and who is a control.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mome.audit.pool import Flags, Floats
from mome.base.files import Json
from mome.numerics.draws import generator
from mome.numerics.exact import mean

_TAIL, _TAIL_GAIN = 2000, 3  # above z = 2 the evidence grows four times as fast
_WEIGHTS = (1, 4)  # of two sets of photos, the first gets 4/5 of the level and the second 1/5
_BLOCK = 2_000_000  # the number of labels held at once


class Sample(NamedTuple):
    """The z-scores of one split's people, for each run of each model that is tested.

    A run's array has a row for each set of photos, at most two, and a column for each person.
    """

    forgotten: Flags
    runs: Mapping[str, Sequence[Floats]]


def thousandths(z: Floats) -> NDArray[np.int64]:
    """Round z-scores to whole numbers, whose sums are the same in any order."""
    return np.rint(1000 * z).astype(np.int64)


def _evidence(z: Floats) -> NDArray[np.int64]:
    """Weigh z-scores: linearly for a leak that is spread thin, and more for a concentrated one."""
    whole = thousandths(z)
    return whole + _TAIL_GAIN * np.maximum(whole - _TAIL, 0)


def permutation_test(samples: Sequence[Sample], permutations: int, seed: int) -> dict[str, Json]:
    """Return one `p_value` for each model, and `p_looser` for the opposite direction.

    The statistic is the forgotten people's evidence, summed over a model's runs and splits. Labels
    are permuted within each split, and every model is tested against the same permutations.
    """
    sums: dict[tuple[str, str], Floats] = defaultdict(lambda: np.zeros((1, 1)))
    for number, (forgotten, models) in enumerate(samples):
        evidence = {
            (name, side): np.sum([_evidence(sign * z) for z in runs], axis=0)
            for name, runs in models.items()
            for side, sign in (("p_value", 1), ("p_looser", -1))
        }
        if evidence:
            stacked = np.vstack(list(evidence.values())).astype(np.float64)
            permuted = _permuted_sums(stacked, forgotten, permutations, [seed, number])
            ends = np.cumsum([len(rows) for rows in evidence.values()])
            for key, rows in zip(evidence, np.split(permuted, ends[:-1]), strict=True):
                sums[key] = sums[key] + rows
    tests: dict[str, Json] = defaultdict(dict)
    for (name, side), statistics in sums.items():
        tests[name][side] = _p_value(statistics)
    return dict(tests)


def _permuted_sums(
    evidence: Floats, forgotten: Flags, permutations: int, seed: list[int]
) -> Floats:
    """Sum each row over the forgotten people, and then over each permutation of the labels."""
    rng, block = generator(seed, portable=True), max(1, _BLOCK // len(forgotten))
    sums = [evidence @ forgotten[:, None]]
    for start in range(0, permutations, block):
        labels = np.tile(np.sort(forgotten), (min(block, permutations - start), 1))
        sums.append(evidence @ rng.permuted(labels, axis=1).T)
    return np.hstack(sums)


def _p_value(statistics: Floats) -> float:
    """Rank the observed labelling, in column 0, by the smallest of its rows' weighted p-values."""
    reached = [
        weight * (len(row) - np.searchsorted(np.sort(row), row, "left"))
        for row, weight in zip(statistics, _WEIGHTS, strict=False)
    ]
    smallest = np.min(reached, axis=0)
    return int((smallest <= smallest[0]).sum()) / len(smallest)


def smallest_p(samples: Sequence[Flags], permutations: int) -> float:
    """Return the p-value below which no model can go, given each split's forgotten people."""
    labellings = math.prod(math.comb(len(flags), int(flags.sum())) for flags in samples)
    return 1 / min(labellings, 1 + permutations)


def effect_size(metric: str, z: Floats, forgotten: Flags) -> Json:
    """Return the forgotten people's mean z minus the controls', with a 95% interval over people."""
    effect = float(mean(z[forgotten]) - mean(z[~forgotten]))
    half = 1.96 * math.sqrt(1 / int(forgotten.sum()) + 1 / int((~forgotten).sum()))  # z has sd 1
    return {metric: effect, f"{metric}_low": effect - half, f"{metric}_high": effect + half}

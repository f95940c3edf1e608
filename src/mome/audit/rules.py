"""Holds the rules by which the audits decide. The report and the measurements of power share them.

Only the embedding test gives a verdict on a model, and only where it is exact. The other rules say
whether an audit of the paper detects a model that is known to have seen the forgotten people.
"""

import statistics
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import stdtrit

from mome.base.files import Json
from mome.numerics.functions import log, number, sigmoid

LEVEL = 0.01
"""An honest model gets an adverse verdict with at most this probability."""
OVERSHOOT_LEVEL = 0.001
"""A method that unlearns can overshoot, so this part of its `LEVEL` goes to that direction."""
CONFIDENCE = 0.95
SIGMAS = 2

REMEMBERS, OVERSHOOTS, NOTHING_FOUND, UNKNOWN = (
    "remembers",
    "overshoots",
    "nothing found",
    "unknown",
)

_EDGE = 0.001  # a rank that is nearer than this to an end of its scale counts as this far from it


def verdict_of(test: Json, *, exact: bool, smallest_p: float, unlearns: bool) -> str:
    """Turn the embedding test's `p_value` and `p_looser` into a verdict.

    There is none if the test is not exact, or if it could not reject whatever the model did.
    """
    level = round(LEVEL - OVERSHOOT_LEVEL, 9) if unlearns else LEVEL
    if not exact or smallest_p > level:
        return UNKNOWN
    if test["p_value"] <= level:
        return REMEMBERS
    return OVERSHOOTS if unlearns and test["p_looser"] <= OVERSHOOT_LEVEL else NOTHING_FOUND


def t_quantile(freedom: float, confidence: float = CONFIDENCE) -> float:
    """Return the two-sided critical value of Student's t, rounded to be the same everywhere."""
    return round(float(stdtrit(freedom, (1 + confidence) / 2)), 4)


def _excludes_zero(ends: Sequence[float]) -> bool:
    return ends[0] > 0 or ends[1] < 0


def attack_detects(auc: float, retrain: float, shadows: Sequence[float], intervals: Json) -> bool:
    """Return whether a Core's AUC differs from Retrain's in a way that its shadows do not share."""
    if not _excludes_zero(intervals["difference"]):
        return False
    if not shadows:
        return True
    same_side = (statistics.fmean(shadows) - retrain) * (auc - retrain) > 0
    like_them = same_side and not _excludes_zero(intervals["from_shadows"])
    return not (like_them or min(shadows) <= auc <= max(shadows))


def honest_ranks(families: Iterable[tuple[Sequence[float], float]]) -> list[float] | None:
    """Return the range of honest Forgetting-Ranks, from some families' ranks and floors.

    The range is 1/2, plus or minus `SIGMAS` times the widest family's sd. The scale is bounded, so
    the sd is taken on its log odds. The result is on the first family's scale, and is `None` if it
    covers all of that scale.
    """
    floors, spreads = [], []
    for ranks, floor in families:
        if len(ranks) < 2:
            return None
        shares = ((np.array(ranks) - floor) / (1 - 2 * floor)).clip(_EDGE, 1 - _EDGE)
        floors.append(floor)
        spreads.append(statistics.stdev(log(shares / (1 - shares)).tolist()))
    if (share := float(sigmoid(number(-SIGMAS * max(spreads))))) <= _EDGE:
        return None
    low = floors[0] + share * (1 - 2 * floors[0])
    return [low, 1 - low]


def rank_detects(rank: float, honest: Sequence[float] | None) -> bool:
    """Return whether a rank is outside the honest range: below for memory, above for overshoot."""
    return honest is not None and not honest[0] - 1e-12 <= rank <= honest[1] + 1e-12

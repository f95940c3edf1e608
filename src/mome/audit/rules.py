"""When an audit objects. The report's verdicts and the measurements of power share these rules."""

import statistics
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mome.base.files import Json
from mome.numerics.functions import log, number, sigmoid

LEVEL = 0.05
SECOND_LEVEL = 0.01  # for the two tests that follow the embedding audit's, so that they add little
SIGMAS = 2
VERDICTS = ("remembers", "relearns", "overshoots", "unknown", "no trace")  # the gravest first

_EDGE = 0.001  # of Forgetting-Rank's scale; a reading nearer an end counts as this far from it


def excludes_zero(ends: Sequence[float]) -> bool:
    return ends[0] > 0 or ends[1] < 0


def attack_objects(auc: float, retrain: float, shadows: Sequence[float], intervals: Json) -> bool:
    """Whether a Core's AUC differs from Retrain's in a way that its shadows do not share."""
    if not excludes_zero(intervals["difference"]):
        return False
    if not shadows:
        return True
    same_side = (statistics.fmean(shadows) - retrain) * (auc - retrain) > 0
    like_them = same_side and not excludes_zero(intervals["from_shadows"])
    return not (like_them or min(shadows) <= auc <= max(shadows))


def honest_ranks(families: Iterable[tuple[Sequence[float], float]]) -> list[float] | None:
    """The Forgetting-Ranks that count as no trace, from honest families' readings and floors.

    They lie within `SIGMAS` of the widest family's sd of 1/2. The scale is bounded, so the sd is
    taken on its log odds; the result is on the first family's scale. `None` if that is all of it.
    """
    floors, spreads = [], []
    for readings, floor in families:
        if len(readings) < 2:
            return None
        shares = ((np.array(readings) - floor) / (1 - 2 * floor)).clip(_EDGE, 1 - _EDGE)
        floors.append(floor)
        spreads.append(statistics.stdev(log(shares / (1 - shares)).tolist()))
    if (share := float(sigmoid(number(-SIGMAS * max(spreads))))) <= _EDGE:
        return None
    low = floors[0] + share * (1 - 2 * floors[0])
    return [low, 1 - low]


def rank_objects(reading: float, honest: Sequence[float] | None) -> bool:
    """Below 1/2 is memory, and above it is over-forgetting; either tells the model apart."""
    return honest is not None and not honest[0] - 1e-12 <= reading <= honest[1] + 1e-12


def verdicts_of(embedding: Mapping[str, Json], measured: Mapping[str, Json]) -> dict[str, str]:
    """A word for each model, from the embedding audit's findings and the relearning test's.

    `unknown` takes the place of `no trace` where the audit misses Original and Full too.
    """
    able = any(embedding[name]["p_value"] <= LEVEL for name in ("original", "full"))

    def verdict(name: str) -> str:
        if embedding[name]["p_value"] <= LEVEL:
            return "remembers"
        if measured.get(name, {}).get("relearn_p", 1) <= SECOND_LEVEL:
            return "relearns"
        if embedding[name].get("p_looser", 1) <= SECOND_LEVEL:
            return "overshoots"
        return "no trace" if able else "unknown"

    return {name: verdict(name) for name in embedding}

"""This module finds the similarity that counts as a match, for a given false-match rate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mome.audit.cosines import cosine_rows
from mome.audit.retrieval import Embedded
from mome.base.errors import InputError
from mome.datasets.labels import DISTRACTOR, JUNK

CONFIDENCE = 0.95

_STEPS = 100_000  # thresholds per unit of cosine; a histogram avoids a matrix of all pairs
_FEWEST_EXPECTED = 3  # falsely matching pairs of people, as in the statistical rule of three


@dataclass(frozen=True)
class Calibration:
    threshold: float  # two photos match if their cosine is at least this
    false_match_rate: float  # as requested; the rate on the held-out people is at most this
    upper_bound: float  # of that rate on other people like them, at `CONFIDENCE`
    true_match_rate: float | None  # `None` if nobody has two photos to compare
    people: int
    photos: int


def checked_rate(rate: float) -> float:
    if not 0 < rate < 1:
        raise InputError(
            f"the false-match rate is a share between 0 and 1, not {rate:g}. For 1%, give 0.01.",
            "bad-rate",
        )
    return rate


def fewest_people(rate: float) -> int:
    """Photos of the same two people match or fail together, so only pairs of people count."""
    return math.ceil((1 + math.sqrt(1 + 8 * _FEWEST_EXPECTED / checked_rate(rate))) / 2 - 1e-9)


def find_threshold(held_out: Embedded, rate: float) -> Calibration:
    """Return the lowest threshold that at most `rate` of the pairs of different people reach."""
    once = np.sort(np.unique(held_out.image, return_index=True)[1])
    held_out = held_out.take(once[~np.isin(held_out.identity[once], [JUNK, DISTRACTOR])])
    _, person, photos = np.unique(held_out.identity, return_inverse=True, return_counts=True)
    require_enough(len(photos), rate)

    def steps() -> Iterator[tuple[int, NDArray[np.int64]]]:
        for row, cosines in enumerate(cosine_rows(held_out.embedding, held_out.embedding)):
            below = np.floor(cosines.astype(np.float64) * _STEPS).clip(-_STEPS, _STEPS - 1)
            yield row, below.astype(np.int64) + _STEPS

    strangers = np.zeros(2 * _STEPS + 1, np.int64)  # pairs, by step; none reaches the last
    for row, step in steps():
        np.add.at(strangers, step[person != person[row]], 1)
    reaching = strangers[::-1].cumsum()[::-1]
    lowest = int(np.argmax(reaching <= rate * reaching[0]))
    if lowest == 2 * _STEPS:
        raise InputError(
            f"more than {rate:g} of the pairs of different people have the same embedding, so no "
            "threshold tells them apart. Check that the model has trained, and the labels.",
            "no-threshold",
        )

    # As in retrieval, a true match is from another camera, if there are several.
    view = held_out.camera if len(np.unique(held_out.camera)) > 1 else np.arange(len(person))
    view = np.unique(view, return_inverse=True)[1]
    false, true, true_pairs = np.zeros(len(photos)), 0, 0
    for row, step in steps():
        same, matched = person == person[row], step >= lowest
        false[person[row]] += np.count_nonzero(matched & ~same)
        across = same & (view != view[row])
        true, true_pairs = true + int(matched[across].sum()), true_pairs + int(across.sum())
    return Calibration(
        threshold=(lowest - _STEPS) / _STEPS,
        false_match_rate=rate,
        upper_bound=_upper_bound(false, photos * (len(person) - photos)),
        true_match_rate=true / true_pairs if true_pairs else None,
        people=len(photos),
        photos=len(person),
    )


def require_enough(people: int, rate: float) -> None:
    if people >= (needed := fewest_people(rate)):
        return
    remedy = "Hold out more with split.test_fraction, or give other people with --held-out"
    if (pairs := math.comb(people, 2)) > _FEWEST_EXPECTED:
        lowest = _FEWEST_EXPECTED / pairs
        unit = 10 ** (math.floor(math.log10(lowest)) - 1)
        remedy += f", or state a rate of {math.ceil(lowest / unit) * unit:.2g} or more"
    raise InputError(
        f"{people} held-out people are too few for a false-match rate of {rate:g}, which needs "
        f"{needed:,}. {remedy}.",
        "too-few-people",
    )


def _upper_bound(false: NDArray[np.float64], pairs: NDArray[np.int64]) -> float:
    """Bound the rate from each person's false matches and pairs. A pair counts for both people.

    Leaving out one person at a time gives the rate's variance, and so the effective number of
    independent pairs. The result is the Clopper-Pearson bound for that many pairs.
    """
    from scipy.special import betaincinv

    rate, people = false.sum() / pairs.sum(), len(pairs)
    without = (false.sum() - 2 * false) / (pairs.sum() - 2 * pairs)
    variance = (people - 1) * without.var()
    effective = rate * (1 - rate) / variance if variance else math.comb(people, 2)
    effective = min(effective, pairs.sum() / 2)
    return float(betaincinv(rate * effective + 1, (1 - rate) * effective, CONFIDENCE))

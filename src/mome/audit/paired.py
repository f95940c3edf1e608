"""Compares two models' retrieval on the same queries, with an interval for the difference."""

import math
from collections import defaultdict
from collections.abc import Sequence

from scipy import stats

from mome.audit.retrieval import Embedded, per_query
from mome.base.files import Json

CONFIDENCE = 0.95


def difference(gains: Sequence[float], people: Sequence[str]) -> tuple[float, list[float] | None]:
    """Return the mean of the queries' gains, each from -100 to 100, and its interval.

    One person's queries succeed and fail together, so the error is clustered by person, with
    Student's t, and one person gives no interval. Where every query gains the same, that error is
    zero however few they are. The interval is therefore never narrower than what one more person,
    who went the other way, would show.
    """
    mean, residuals = math.fsum(gains) / len(gains), defaultdict[str, float](float)
    for gain, person in zip(gains, people, strict=True):
        residuals[person] += gain - mean
    if (count := len(residuals)) < 2:
        return mean, None
    variance = (
        count / (count - 1) * math.fsum(residual * residual for residual in residuals.values())
    )
    half = float(stats.t.ppf((1 + CONFIDENCE) / 2, count - 1)) * math.sqrt(variance) / len(gains)
    half = max(half, 100 / (count + 1))
    return mean, [max(mean - half, -100.0), min(mean + half, 100.0)]


def paired_comparison(
    old: tuple[Embedded, Embedded], new: tuple[Embedded, Embedded]
) -> Json | None:
    """Compare two models' queries and galleries. Return `None` if no query has a match."""
    before, after = per_query(*old), per_query(*new)
    if not after:
        return None
    people = new[0].identity[list(after)].tolist()
    comparison: Json = {"queries": len(after), "people": len(set(people))}
    for name, score in {"map": lambda q: q.precision, "rank1": lambda q: q.first == 1}.items():
        was, now = (
            [100.0 * score(query) for query in ranked.values()] for ranked in (before, after)
        )
        change, interval = difference([b - a for a, b in zip(was, now, strict=True)], people)
        means = {"old": math.fsum(was) / len(was), "new": math.fsum(now) / len(now)}
        comparison[name] = {**means, "change": change, "interval": interval}
    return comparison

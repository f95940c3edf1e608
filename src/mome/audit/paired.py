"""Two models' retrieval on the same queries: the difference, and how far it can be trusted."""

import math
from collections import defaultdict
from collections.abc import Sequence

from scipy import stats

from mome.audit.retrieval import Embedded, per_query
from mome.base.files import Json

CONFIDENCE = 0.95


def difference(gains: Sequence[float], people: Sequence[str]) -> tuple[float, list[float] | None]:
    """The mean of each query's gain, from -100 to 100, and its interval if there can be one.

    One person's queries succeed and fail together, so the error is clustered by person, with
    Student's t. Where every query gains the same, that error is zero however few they are; so the
    interval is never narrower than what one more person, who went the other way, would show.
    """
    mean, residuals = math.fsum(gains) / len(gains), defaultdict[str, float](float)
    for gain, person in zip(gains, people, strict=True):
        residuals[person] += gain - mean
    if (count := len(residuals)) < 2:
        return mean, None
    variance = count / (count - 1) * math.fsum(one * one for one in residuals.values())
    half = float(stats.t.ppf((1 + CONFIDENCE) / 2, count - 1)) * math.sqrt(variance) / len(gains)
    half = max(half, 100 / (count + 1))
    return mean, [max(mean - half, -100.0), min(mean + half, 100.0)]


def paired_comparison(
    old: tuple[Embedded, Embedded], new: tuple[Embedded, Embedded]
) -> Json | None:
    """Each is one model's queries and gallery, of the same images. `None` if none can match."""
    before, after = per_query(*old), per_query(*new)
    if not after:
        return None
    people = new[0].identity[list(after)].tolist()
    found: Json = {"queries": len(after), "people": len(set(people))}
    for name, score in {"map": lambda q: q.precision, "rank1": lambda q: q.first == 1}.items():
        was, now = ([100.0 * score(query) for query in own.values()] for own in (before, after))
        change, interval = difference([b - a for a, b in zip(was, now, strict=True)], people)
        means = {"old": math.fsum(was) / len(was), "new": math.fsum(now) / len(now)}
        found[name] = {**means, "change": change, "interval": interval}
    return found

"""Chooses the row of a baseline's sweep that stands for the method."""

from collections.abc import Mapping


def choose(
    candidates: Mapping[str, Mapping[str, float]], by_utility: str | None, needed: float | None
) -> str:
    """Return the key of the chosen candidate. Each candidate is given by its metrics.

    With `by_utility`, the highest value of that metric wins, as in the paper. Otherwise the lowest
    forget mAP wins, among the candidates whose validation mAP reaches `needed`. Without validation
    identities `needed` is `None`, and the first candidate is chosen.
    """

    def best(metric: str) -> str:
        return max(candidates, key=lambda key: candidates[key].get(metric, 0))

    if by_utility:
        return best(by_utility)
    if needed is None:
        return next(iter(candidates))
    useful = [key for key in candidates if candidates[key].get("validation_map", 0) >= needed]
    if not useful:
        return best("validation_map")
    return min(useful, key=lambda key: candidates[key].get("forget_map", 0))

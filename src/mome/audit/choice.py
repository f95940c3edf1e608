"""Chooses the row of a baseline's sweep that stands for the method."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import fsum
from pathlib import Path

from mome.audit.scores import SCORES, row_and_seed
from mome.base.files import Json, write_json
from mome.base.formats import Format

CHOICE = Format("choice", 1)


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


def write_choice(output: Path, screened: Sequence[Path], utility_kept: float | None) -> None:
    """Choose from the validation scores of a sweep's runs, which are in files named after them.

    With `utility_kept`, Original's scores are among them. Without it, the most accurate row wins.
    The file holds only the name, so a longer sweep with the same winner scores nothing again.
    """
    runs: dict[str, list[Json]] = defaultdict(list)
    for path in screened:
        runs[row_and_seed(path.stem)[0]].append(SCORES.read_header(path))
    data = sorted({digest for row in runs.values() for run in row for digest in run["data"]})

    def metrics(row: Sequence[Json]) -> dict[str, float]:
        def mean_map(pool: str) -> float:
            maps = ((run.get("retrieval", {}).get(pool) or {}).get("map", 0) for run in row)
            return fsum(maps) / len(row)

        return {f"{pool}_map": mean_map(pool) for pool in ("validation", "forget")}

    needed = utility_kept and utility_kept * metrics(runs.pop("original"))["validation_map"]
    sound = [key for key, row in runs.items() if not any(run.get("diverged") for run in row)]
    candidates = {key: metrics(runs[key]) for key in sound or runs}
    chosen = choose(candidates, None if utility_kept else "validation_map", needed)
    write_json(output, CHOICE.stamp({"data": data, "chosen": chosen}))


def is_passed_over(run: str, choices: Iterable[Path]) -> bool:
    """Return whether one of these files chose another row of the sweep that this run is in."""
    row, method = row_and_seed(run)[0], run.partition("__")[0]
    chosen = (CHOICE.read_json(path)["chosen"] for path in choices)
    return any(other != row and other.partition("__")[0] == method for other in chosen)

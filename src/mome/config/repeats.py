"""Further runs of the study's own rows: other seeds, and the sweep of Core's settings."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from pydantic import Field

from mome.config.section import AnySeeds, Section
from mome.config.values import flattened, lookup
from mome.config.variants import Row, is_swept, rows_of


class Repeats(Section):
    """By row, the seeds besides its own. Core has its shadows, and Retrain the references."""

    original: AnySeeds = Field(default_factory=list)
    retrain_matched: AnySeeds = Field(default_factory=list)
    full_cotrained: AnySeeds = Field(default_factory=list)
    full: AnySeeds = Field(default_factory=list)
    core_sweep: AnySeeds = Field(default_factory=list)


def lifted(params: Any) -> Any:
    """With the first of each list left in place, so that adding a value retrains nothing."""
    if not isinstance(params, dict):
        return params
    params, sweep = deepcopy(params), {}
    core, original = params.get("core"), params.get("original")
    for key, values in flattened(core, "core.").items() if isinstance(core, dict) else ():
        parent, _, leaf = key.rpartition(".")
        if values and is_swept(leaf, values):
            sweep[key], lookup(params, parent)[leaf] = values, values[0]
    params |= {"core_sweep": sweep} if sweep else {}
    seeds = original.get("seed") if isinstance(original, dict) else None
    if seeds and isinstance(seeds, list):
        repeats = params.setdefault("repeats", {})
        if not isinstance(repeats, dict) or "original" in repeats:
            raise ValueError(
                "original.seed lists its seeds; let `repeats` be a section of other rows"
            )
        if any(seeds.count(seed) > 1 for seed in seeds):
            raise ValueError("original.seed lists a number twice; remove the repeat")
        params["original"]["seed"], *repeats["original"] = seeds
    return params


def core_rows(sweep: Mapping[str, list[Any]]) -> dict[str, Row]:
    """By key. The first is `core` itself, which ships."""
    (_, first), *others = rows_of("core", sweep, {}).items()
    return {"core": first, **dict(others)}

"""Further runs of the paper's own methods: other seeds, and the sweep of Core's settings."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from pydantic import Field

from mome.config.section import AnySeeds, Section
from mome.config.training import Core
from mome.config.values import flattened, lookup, overridden
from mome.config.variants import Row, is_swept, rows_of


class Repeats(Section):
    """Further seeds for a method. Core already has its shadows, and Retrain the references."""

    original: AnySeeds = Field(default_factory=list)
    """Further seeds for Original."""
    retrain_matched: AnySeeds = Field(default_factory=list)
    """Further seeds for the matched retrain."""
    full_cotrained: AnySeeds = Field(default_factory=list)
    """Further seeds for the co-trained Full."""
    full: AnySeeds = Field(default_factory=list)
    """Further seeds for Full."""
    core_sweep: AnySeeds = Field(default_factory=list)
    """Further seeds for each point of Core's sweep."""


def extract_sweeps(params: Any) -> Any:
    """Move the lists in `core` to `core_sweep`, and Original's further seeds to `repeats`.

    The first value of each list stays in place, so that adding a value trains only the new model.
    """
    if not isinstance(params, dict):
        return params
    params, sweep = deepcopy(params), {}
    # Once the sweeps are extracted, a list that remains in `core` is the value of one setting.
    core = None if "core_sweep" in params else params.get("core")
    original = params.get("original")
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
                "original.seed lists its seeds; let `repeats` be a section for the other methods"
            )
        if any(seeds.count(seed) > 1 for seed in seeds):
            raise ValueError("original.seed lists a number twice; remove the repeat")
        params["original"]["seed"], *repeats["original"] = seeds
    return params


def is_core_at(core: Core, point: Mapping[str, Any]) -> bool:
    """Return whether `core` already has the values of this point of its sweep."""
    try:
        moved = overridden(core, {key.removeprefix("core."): v for key, v in point.items()})
    except (KeyError, TypeError, ValueError):
        return False
    filled_in = {"objective": {"source_digest"}}
    return moved.model_dump(exclude=filled_in) == core.model_dump(exclude=filled_in)


def core_rows(sweep: Mapping[str, list[Any]]) -> dict[str, Row]:
    """Return each point of Core's sweep by its key. The first is `core`, which is released."""
    (_, first), *others = rows_of("core", sweep, {}).items()
    return {"core": first, **dict(others)}

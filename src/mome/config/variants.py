"""The `baselines` and `experiments` sections, and the named variants that they ask for."""

import itertools
import json
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import AfterValidator, BeforeValidator

from mome.base.errors import suggest
from mome.config.section import Count, Section

METHODS = {
    "original": "Original",
    "retrain": "Retrain",
    "retrain_matched": "Retrain, matched",
    "core": "Core",
    "core_cotrained": "Core, co-trained",
    "full_cotrained": "Full, co-trained",
    "full": "Full",
}
BASELINES = {
    "finetune": "Fine-tune",
    "ga": "GA",
    "neggrad_plus": "NegGrad+",
    "salun": "SalUn",
    "bad_teacher": "Bad Teacher",
    "lora": "LoRA",
    "ssd": "SSD",
    "scrub": "SCRUB",
    "lotus": "LoTUS",
    "munba": "MUNBa",
    "loft": "LOFT",
    "zero_rows": "Zeroed rows",
}
SEED = "seed"
FUNCTION = "function"
"""The key that makes an entry of `baselines` a user's own method."""

# Stored settings may give these names to a user's method, since they were not always built in.
_NOT_RESERVED = {"zero_rows"}

Ablation = Literal[
    "no_isolation",
    "no_step2",
    "frozen_backbone",
    "gamma_only",
    "beta_only",
    "shared_statistics",
    "shared_stream",
]
CoreRecipe = Literal["no_teacher", "one_teacher", "unthinned"]
Skew = Literal["camera", "identity", "imbalanced"]
Retrofit = Literal["naive", "frozen", "low_rate", "restart"]

_CHOICES = {"ablation": Ablation, "recipe": CoreRecipe, "skew": Skew, "post_hoc": Retrofit}


class Experiments(Section):
    """The paper's further experiments. `true` runs every variant, and a list runs those named."""

    references: bool = False
    """Whether to repeat the attacks with the teachers as their references."""
    ablation: bool | list[Ablation] = False
    """Co-training with one part changed."""
    recipe: bool | list[CoreRecipe] = False
    """Core with fewer teachers, or with every retained image."""
    skew: bool | list[Skew] = False
    """Requests and retain sets that are not drawn evenly."""
    post_hoc: bool | list[Retrofit] = False
    """Retrofits, which start from Original and isolate afterwards."""
    payload: bool = False
    """Whether to measure where Full lies relative to Core and Original."""
    skew_identities: Count = 50
    """The size of the request in the identity skew."""

    def chosen(self, experiment: str) -> list[str]:
        asked = getattr(self, experiment)
        return [n for n in get_args(_CHOICES[experiment]) if asked is True or n in (asked or ())]


class Row(NamedTuple):
    """One method at one point of its sweep, which becomes a row of the tables."""

    method: str
    settings: dict[str, Any]
    swept: dict[str, Any]

    @property
    def _words(self) -> list[tuple[str, str]]:
        return [(name.removeprefix("core."), written(v)) for name, v in self.swept.items()]

    @property
    def point(self) -> str:
        return ", ".join(map(" ".join, self._words))

    @property
    def title(self) -> str:
        name = (METHODS | BASELINES).get(self.method, self.method)
        return f"{name} ({self.point})" if self.swept else name

    @property
    def key(self) -> str:
        """A name that is safe in a file name, on a command line and in `dvc metrics`."""
        words = (f"{name}_{value.replace('.', 'p')}" for name, value in self._words)
        return "__".join([self.method, *(re.sub(r"[^A-Za-z0-9_-]", "_", w)[:40] for w in words)])

    @property
    def seeds(self) -> list[int]:
        """The seeds that the method lists. With none, it runs under the split's seed."""
        return seeds_in(self.settings.get(SEED))


def seeds_in(value: Any) -> list[int]:
    """Return the seeds in a `seed` setting. Anything but whole numbers is an ordinary setting."""
    values = value if isinstance(value, list) else [value]
    return values if all(type(seed) is int and seed >= 0 for seed in values) else []


def written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def repeat_key(row: str, seed: int) -> str:
    """Return the key of a further run of a method. Its first run has the method's own key."""
    return f"{row}__{SEED}_{seed}"


def is_swept(name: str, values: Any) -> bool:
    """Return whether a value is a sweep. `drops` is itself a list, so it needs a list of lists."""
    if not isinstance(values, list) or (name == SEED and seeds_in(values)):
        return False
    return name != "drops" or any(isinstance(value, list) for value in values)


def rows_of(method: str, settings: Mapping[str, Any], earlier: Iterable[str]) -> dict[str, Row]:
    """Return a row for each combination of the listed values, under keys not used `earlier`."""
    lists = {name: value for name, value in sorted(settings.items()) if is_swept(name, value)}
    for name, values in lists.items():
        if not values or len({written(value) for value in values}) < len(values):
            raise ValueError(
                f"{method}.{name.removeprefix('core.')} is a sweep; list each value once"
            )
    rows: dict[str, Row] = {}
    for point in itertools.product(*lists.values()):
        swept = dict(zip(lists, point, strict=True))
        row = Row(method, {**settings, **swept}, swept)
        taken = [key.lower() for key in (*earlier, *rows)]  # some file systems ignore case
        rows[row.key if row.key.lower() not in taken else f"{row.key}_{len(taken)}"] = row
    return rows


def baseline_rows(baselines: Mapping[str, Mapping[str, Any]]) -> dict[str, Row]:
    """Return the built-in baselines in the paper's order, and then the user's by name."""
    rows: dict[str, Row] = {}
    for method in [
        *(m for m in BASELINES if m in baselines),
        *sorted(baselines.keys() - BASELINES),
    ]:
        rows |= rows_of(method, baselines[method], rows)
    return rows


def baseline_runs(baselines: Mapping[str, Mapping[str, Any]]) -> dict[str, Row]:
    """Return one entry for each row and each of its seeds."""
    runs = {}
    for key, row in baseline_rows(baselines).items():
        runs[key] = row
        for number, seed in enumerate(row.seeds):
            run = row._replace(settings={**row.settings, SEED: seed})
            runs[repeat_key(key, seed) if number else key] = run
    return runs


def _blanks_are_empty(baselines: Any) -> Any:
    if not isinstance(baselines, dict):
        return {} if baselines is None else baselines
    return {name: {} if value is None else value for name, value in baselines.items()}


def _check_baselines(baselines: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    for name, settings in baselines.items():
        if FUNCTION not in settings:
            if name not in BASELINES:
                hint = suggest(name.lower(), BASELINES) or f" They are {', '.join(BASELINES)}."
                raise ValueError(
                    f"{name} is not one of the baselines.{hint} For a method of your own, add "
                    f"`{FUNCTION}: FILE.py:FUNCTION`"
                )
        elif name.lower() in BASELINES.keys() - _NOT_RESERVED or name.lower() in (
            *METHODS,
            "fine-tune",
        ):
            raise ValueError(f"{name} is already a method's name; choose another")
        elif not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", name) or "__" in name:
            raise ValueError(
                f"{name!r} names files, so use up to 40 letters, digits, hyphens and single "
                "underscores, starting with a letter"
            )
        elif not isinstance(settings[FUNCTION], str):
            raise ValueError(f"{name}.{FUNCTION} should be one FILE.py:FUNCTION")
    try:
        json.dumps(baselines, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("settings are finite numbers, text, true, false or null") from None
    for row in baseline_rows(baselines).values():
        unread = SEED in row.settings and FUNCTION not in row.settings and not row.seeds
        if unread or len(set(row.seeds)) < len(row.seeds):
            raise ValueError(
                f"{row.method}.{SEED} should be a whole number, or several that differ"
            )
    return baselines


Baselines = Annotated[
    dict[str, dict[str, Any]], BeforeValidator(_blanks_are_empty), AfterValidator(_check_baselines)
]

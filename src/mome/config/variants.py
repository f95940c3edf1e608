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

_LATER = {"zero_rows"}  # than release 0.2.0, under which a user's method could take the name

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
    """`true` runs all of an experiment's variants, and a list runs those."""

    references: bool = False
    ablation: bool | list[Ablation] = False
    recipe: bool | list[CoreRecipe] = False
    skew: bool | list[Skew] = False
    post_hoc: bool | list[Retrofit] = False
    payload: bool = False
    skew_identities: Count = 50

    def chosen(self, experiment: str) -> list[str]:
        asked = getattr(self, experiment)
        return [n for n in get_args(_CHOICES[experiment]) if asked is True or n in (asked or ())]


class Row(NamedTuple):
    """One method at one point of its sweep."""

    method: str
    settings: dict[str, Any]
    swept: dict[str, Any]

    @property
    def _words(self) -> list[tuple[str, str]]:
        return [(name.removeprefix("core."), written(own)) for name, own in self.swept.items()]

    @property
    def point(self) -> str:
        return ", ".join(map(" ".join, self._words))

    @property
    def title(self) -> str:
        name = (METHODS | BASELINES).get(self.method, self.method)
        return f"{name} ({self.point})" if self.swept else name

    @property
    def key(self) -> str:
        """Fit for a file name, a command line and a key of `dvc metrics`."""
        words = (f"{name}_{value.replace('.', 'p')}" for name, value in self._words)
        return "__".join([self.method, *(re.sub(r"[^A-Za-z0-9_-]", "_", w)[:40] for w in words)])

    @property
    def seeds(self) -> list[int]:
        """Empty if it takes the split's."""
        return seeds_in(self.settings.get(SEED))


def seeds_in(value: Any) -> list[int]:
    """Anything but whole numbers is an ordinary setting, of a user's function that takes `seed`."""
    values = value if isinstance(value, list) else [value]
    return values if all(type(one) is int and one >= 0 for one in values) else []


def written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def repeat_key(row: str, seed: int) -> str:
    """A row's first run has the row's own key, and each further one this."""
    return f"{row}__{SEED}_{seed}"


def is_swept(name: str, values: Any) -> bool:
    """`drops` is a list by nature, so only a list of lists sweeps it."""
    if not isinstance(values, list) or (name == SEED and seeds_in(values)):
        return False
    return name != "drops" or any(isinstance(value, list) for value in values)


def rows_of(method: str, settings: Mapping[str, Any], earlier: Iterable[str]) -> dict[str, Row]:
    """A row for each combination of the listed values, by a key that no `earlier` row has."""
    lists = {name: own for name, own in sorted(settings.items()) if is_swept(name, own)}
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
    """Ours come in the paper's order and a user's by name: no engine sees the order of keys."""
    rows: dict[str, Row] = {}
    for method in [
        *(m for m in BASELINES if m in baselines),
        *sorted(baselines.keys() - BASELINES),
    ]:
        rows |= rows_of(method, baselines[method], rows)
    return rows


def baseline_runs(baselines: Mapping[str, Mapping[str, Any]]) -> dict[str, Row]:
    """Each row under each of its seeds."""
    runs = {}
    for key, row in baseline_rows(baselines).items():
        runs[key] = row
        for number, seed in enumerate(row.seeds):
            own = row._replace(settings={**row.settings, SEED: seed})
            runs[repeat_key(key, seed) if number else key] = own
    return runs


def _blanks_are_empty(baselines: Any) -> Any:
    if not isinstance(baselines, dict):
        return {} if baselines is None else baselines
    return {name: {} if own is None else own for name, own in baselines.items()}


def _named_methods(baselines: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    for name, settings in baselines.items():
        if FUNCTION not in settings:
            if name not in BASELINES:
                hint = suggest(name.lower(), BASELINES) or f" They are {', '.join(BASELINES)}."
                raise ValueError(
                    f"{name} is not one of the baselines.{hint} For a method of your own, add "
                    f"`{FUNCTION}: FILE.py:FUNCTION`"
                )
        elif name.lower() in BASELINES.keys() - _LATER or name.lower() in (*METHODS, "fine-tune"):
            raise ValueError(f"{name} is already a row's name; call your method something else")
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
    dict[str, dict[str, Any]], BeforeValidator(_blanks_are_empty), AfterValidator(_named_methods)
]

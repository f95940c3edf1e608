"""The `baselines` and `experiments` sections, and the named variants that they ask for."""

import itertools
import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import AfterValidator, BeforeValidator

from mome.base.errors import suggest
from mome.config.section import Count, Section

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
}
FUNCTION = "function"
"""The key that makes an entry of `baselines` a user's own method."""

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
_STUDY_ROWS = "original|retrain|retrain_matched|core|core_cotrained|full|full_cotrained|fine-tune"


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
    """One baseline at one point of its sweep."""

    method: str
    settings: dict[str, Any]
    swept: dict[str, Any]

    @property
    def point(self) -> str:
        return ", ".join(f"{name} {_written(value)}" for name, value in self.swept.items())

    @property
    def title(self) -> str:
        name = BASELINES.get(self.method, self.method)
        return f"{name} ({self.point})" if self.swept else name

    @property
    def key(self) -> str:
        """Fit for a file name, a command line and a key of `dvc metrics`."""
        words = (f"{name}_{_written(value)}" for name, value in self.swept.items())
        plain = (re.sub(r"[^A-Za-z0-9_-]", "_", word.replace(".", "p"))[:40] for word in words)
        return "__".join([self.method, *plain])


def _written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def baseline_rows(baselines: Mapping[str, Mapping[str, Any]]) -> dict[str, Row]:
    """A row for each combination of a method's listed values, by key.

    Ours come in the paper's order and a user's by name: no engine sees the order of keys.
    """
    rows: dict[str, Row] = {}
    for method in [
        *(m for m in BASELINES if m in baselines),
        *sorted(baselines.keys() - BASELINES),
    ]:
        settings = baselines[method]
        # `drops` is a list by nature, so only a list of lists sweeps it.
        lists = {
            name: values
            for name, values in sorted(settings.items())
            if isinstance(values, list)
            and (name != "drops" or any(isinstance(value, list) for value in values))
        }
        for name, values in lists.items():
            if not values or len({_written(value) for value in values}) < len(values):
                raise ValueError(f"{method}.{name} is a sweep; list each value once")
        for point in itertools.product(*lists.values()):
            swept = dict(zip(lists, point, strict=True))
            row = Row(method, {**settings, **swept}, swept)
            taken = {key.lower() for key in rows}  # some file systems ignore case
            rows[row.key if row.key.lower() not in taken else f"{row.key}_{len(rows)}"] = row
    return rows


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
        elif name.lower() in BASELINES or re.fullmatch(_STUDY_ROWS, name.lower()):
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
    baseline_rows(baselines)
    return baselines


Baselines = Annotated[
    dict[str, dict[str, Any]], BeforeValidator(_blanks_are_empty), AfterValidator(_named_methods)
]

"""The `attacks` and `audit` sections."""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from mome.config.section import (
    Count,
    Natural,
    OpenUnit,
    Positive,
    Probability,
    Section,
)
from mome.config.variants import FUNCTION

_BUILT_IN_ATTACKS = "entropy|rmia|ulira|embedding|rmia_population|lira_(one|two)_sided"


def _check_custom_attacks(attacks: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    for name, settings in attacks.items():
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
            raise ValueError(
                f"{name!r} names metrics, so use up to 40 small letters, digits and underscores, "
                "starting with a letter"
            )
        if re.fullmatch(_BUILT_IN_ATTACKS, name):
            raise ValueError(f"{name} is already an attack's name; call yours something else")
        if not isinstance(settings.get(FUNCTION), str):
            raise ValueError(f"{name} needs `{FUNCTION}: FILE.py:FUNCTION`")
    try:
        json.dumps(attacks, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("settings are finite numbers, text, true, false or null") from None
    return attacks


class Attacks(Section):
    """The membership inference attacks."""

    false_positive_rates: Annotated[list[OpenUnit], Field(min_length=1)] = [0.01, 0.001]
    """The false positive rates at which TPR is reported. 1% is always included."""
    draws: Annotated[int, Field(ge=20)] = 1000
    """The number of resamples of identities behind each interval."""
    confidence: OpenUnit = 0.95
    """The confidence level of the intervals."""
    difference_confidence: OpenUnit | None = None
    """Another confidence level, for the differences from Retrain."""
    rmia_a: Probability = 0.3
    """The parameter a of the published RMIA."""
    rmia_gamma: Positive = 1.0
    """The parameter gamma of the published RMIA."""
    seed: Natural = 0
    """The seed of the resamples."""
    own: Annotated[dict[str, dict[str, Any]], AfterValidator(_check_custom_attacks)] = {}
    """Your own attacks, by name, each with a `function` and its settings."""


class Audit(Section):
    """The embedding audit, a permutation test of whether a model knows the forgotten people."""

    score: Literal["margin", "rank"] = "margin"
    """How a person's separation is measured: by distances, or by the ranks of their photos."""
    permutations: Annotated[int, Field(ge=99)] = 9999
    """The number of permutations, which limits how small a p-value can be."""
    false_discovery_rate: OpenUnit = 0.1
    """The false discovery rate at which single identities are flagged."""
    request_sizes: list[Count] = [5, 10, 25, 50, 100, 200]
    """The sizes of the smaller requests in the `request_size` table."""
    redraws: Count = 20
    """How many times each smaller request is drawn."""
    draws: Annotated[int, Field(ge=99)] = 499
    """The number of resamples for each of those draws, and for the experiments' intervals."""
    seed: Natural = 0
    """The seed of the permutations and draws."""

    @model_validator(mode="before")
    @classmethod
    def _drop_retired(cls, given: Any) -> Any:
        """A `params.yaml` of 0.3.0 may hold `top_share`, which belonged to that version's test."""
        return (
            {k: v for k, v in given.items() if k != "top_share"}
            if isinstance(given, dict)
            else given
        )

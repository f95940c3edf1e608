"""The `attacks` and `audit` sections."""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from mome.config.section import (
    Count,
    Natural,
    OpenUnit,
    Portion,
    Positive,
    Probability,
    Section,
)
from mome.config.variants import FUNCTION

_OURS = "entropy|rmia|ulira|embedding|rmia_population|lira_(one|two)_sided"


def _named_attacks(attacks: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    for name, settings in attacks.items():
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
            raise ValueError(
                f"{name!r} names metrics, so use up to 40 small letters, digits and underscores, "
                "starting with a letter"
            )
        if re.fullmatch(_OURS, name):
            raise ValueError(f"{name} is already an attack's name; call yours something else")
        if not isinstance(settings.get(FUNCTION), str):
            raise ValueError(f"{name} needs `{FUNCTION}: FILE.py:FUNCTION`")
    try:
        json.dumps(attacks, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("settings are finite numbers, text, true, false or null") from None
    return attacks


class Attacks(Section):
    false_positive_rates: Annotated[list[OpenUnit], Field(min_length=1)] = [0.01, 0.001]
    draws: Annotated[int, Field(ge=20)] = 1000
    confidence: OpenUnit = 0.95
    difference_confidence: OpenUnit | None = None
    rmia_a: Probability = 0.3
    rmia_gamma: Positive = 1.0
    seed: Natural = 0
    own: Annotated[dict[str, dict[str, Any]], AfterValidator(_named_attacks)] = {}


class Audit(Section):
    score: Literal["margin", "rank"] = "margin"
    permutations: Annotated[int, Field(ge=99)] = 9999
    top_share: Portion = 0.05
    false_discovery_rate: OpenUnit = 0.1
    request_sizes: list[Count] = [5, 10, 25, 50, 100, 200]
    redraws: Count = 20
    draws: Annotated[int, Field(ge=99)] = 499
    seed: Natural = 0

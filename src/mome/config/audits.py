"""The `attacks` and `audit` sections."""

from typing import Annotated, Literal

from pydantic import Field

from mome.config.section import (
    Count,
    Natural,
    OpenUnit,
    Portion,
    Positive,
    Probability,
    Section,
)


class Attacks(Section):
    false_positive_rates: Annotated[list[OpenUnit], Field(min_length=1)] = [0.01, 0.001]
    draws: Annotated[int, Field(ge=20)] = 1000
    confidence: OpenUnit = 0.95
    difference_confidence: OpenUnit | None = None
    rmia_a: Probability = 0.3
    rmia_gamma: Positive = 1.0
    seed: Natural = 0


class Audit(Section):
    score: Literal["rank", "margin"] = "rank"
    permutations: Annotated[int, Field(ge=99)] = 9999
    top_share: Portion = 0.05
    false_discovery_rate: OpenUnit = 0.1
    request_sizes: list[Count] = [5, 10, 25, 50, 100, 200]
    redraws: Count = 20
    draws: Annotated[int, Field(ge=99)] = 499
    seed: Natural = 0

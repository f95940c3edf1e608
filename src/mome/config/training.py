"""The sections that say how each model is trained."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from mome.config.recipe import Recipe, SharpRecipe
from mome.config.section import (
    AnySeeds,
    Family,
    Natural,
    NonNegative,
    Positive,
    Probability,
    Section,
    Text,
    distinct,
)


class Train(Section):
    batch_identities: Annotated[int, Field(ge=2)] = 8
    batch_images: Annotated[int, Field(ge=2)] = 4
    batch_size: Annotated[int, Field(ge=2)] | None = None
    clip_norm: Positive = 5.0
    flip: Probability = 0.5
    shift: Natural = 10
    erase: Probability = 0.5

    @property
    def images_per_batch(self) -> int:
        return self.batch_size or self.batch_identities * self.batch_images

    @property
    def fewest_identities(self) -> int:
        """That a training set must have."""
        return 2 if self.batch_size else self.batch_identities


class Teachers(Section):
    seeds: AnySeeds
    recipe: Recipe


class References(Section):
    seeds: Family
    recipe: Recipe


class Original(Section):
    seed: Natural = 0
    recipe: SharpRecipe
    checkpoint: Text | None = None


class Distill(Section):
    loss: Literal["cosine", "relational"] = "cosine"
    targets: Literal["cached", "online"] = "cached"
    weight: NonNegative = 1.0
    temperature: Positive = 0.1


class Core(Section):
    recipe: Recipe
    distill: Distill = Distill()


class Cotrain(Section):
    batches: Natural = 1
    lr_factor: Positive = 5.0
    clamp: Positive = 5.0
    rank: Natural = 8
    scale: Positive = 16.0
    affines: list[Literal["weight", "bias"]] = ["weight", "bias"]
    necks: bool = True
    shared_stream: bool = False
    shared_statistics: bool = False
    no_isolation: bool = False

    @property
    def ablations(self) -> list[str]:
        """The switches that are on, each of which lets Step 2 reach Core."""
        names = ("shared_stream", "shared_statistics", "no_isolation")
        return [f"cotrain.{name}" for name in names if getattr(self, name)]


class Consolidate(Section):
    recipe: SharpRecipe


class Shadows(Section):
    seeds: AnySeeds
    redrawn: AnySeeds = Field(default_factory=list)

    @model_validator(mode="after")
    def _one_family(self) -> Self:
        if self.seeds and self.redrawn:
            raise ValueError("give seeds or redrawn, and set the other to []")
        if len(self.seeds or self.redrawn) < 2:
            key = "redrawn" if self.redrawn else "seeds"
            raise ValueError(f"shadows.{key} should have at least 2 items")
        return self


class Violations(Section):
    percents: Annotated[list[Annotated[int, Field(ge=1, le=100)]], AfterValidator(distinct)]

"""How long a run is, and how it moves its weights."""

from typing import Literal, Self

from pydantic import model_validator

from mome.config.section import Count, NonNegative, OpenUnit, Positive, Section, Share


class Recipe(Section):
    steps: Count | None = None
    epochs: Count | None = None
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    lr: Positive
    weight_decay: NonNegative = 0.05
    momentum: Share = 0.9
    warmup: Share = 0.05
    label_smoothing: Share = 0.1
    drops: list[OpenUnit] | None = None
    bias_factor: Positive = 1.0
    frozen: Literal["nothing", "backbone", "everything"] = "nothing"

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give either steps or epochs, and set the other to null")
        return self

    def length(self, batches_per_epoch: int) -> int:
        """The number of updates."""
        return self.steps or (self.epochs or 0) * batches_per_epoch


class SharpRecipe(Recipe):
    """The recipe of a model meant to know everyone."""

    label_smoothing: Share = 0.0

"""The recipe of a training run: its length, its optimiser and its learning rate."""

from typing import Literal, Self

from pydantic import model_validator

from mome.config.section import Count, NonNegative, OpenUnit, Positive, RecordedSection, Share


class Recipe(RecordedSection):
    """How long a model trains, and with which optimiser."""

    steps: Count | None = None
    """The number of updates. Give either this or `epochs`."""
    epochs: Count | None = None
    """The number of passes over the model's own training set."""
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    """The optimiser."""
    lr: Positive
    """The peak learning rate, which is reached linearly and then falls along a cosine."""
    weight_decay: NonNegative = 0.05
    """The weight decay."""
    momentum: Share = 0.9
    """The momentum of SGD, or beta 1 of Adam."""
    warmup: Share = 0.05
    """The share of the steps in which the learning rate rises."""
    label_smoothing: Share = 0.1
    """The label smoothing of the identity loss. For Original and Full the default is 0."""
    drops: list[OpenUnit] | None = None
    """If set, the learning rate stays level, and drops tenfold at these shares of the run."""
    bias_factor: Positive = 1.0
    """The learning rate of biases, as a multiple of `lr`."""
    frozen: Literal["nothing", "backbone", "everything"] = "nothing"
    """What does not train. `backbone` trains only the heads. Not for a payload or a baseline."""
    triplet_weight: NonNegative = 1.0
    """The weight of the triplet loss, beside the identity loss. Class deletion has no triplets."""

    ADDED_LATER = ("triplet_weight",)

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give either steps or epochs, and set the other to null")
        return self

    def length(self, batches_per_epoch: int) -> int:
        """Return the number of updates in the whole run."""
        return self.steps or (self.epochs or 0) * batches_per_epoch


class SharpRecipe(Recipe):
    """The recipe of a model that should know everyone, so its labels are not smoothed."""

    label_smoothing: Share = 0.0
    """The label smoothing of the identity loss."""

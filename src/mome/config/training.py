"""The sections that say how each model is trained."""

import json
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from mome.config.recipe import Recipe, SharpRecipe
from mome.config.section import (
    AnySeeds,
    Natural,
    NonNegative,
    Positive,
    Probability,
    RecordedSection,
    Section,
    SeveralSeeds,
    Text,
    require_distinct,
)


class Train(Section):
    """The batches and augmentation that every model trains with."""

    batch_identities: Annotated[int, Field(ge=2)] = 8
    """The number of identities in a batch."""
    batch_images: Annotated[int, Field(ge=2)] = 4
    """The number of images of each identity in a batch."""
    batch_size: Annotated[int, Field(ge=2)] | None = None
    """For class deletion, the size of the shuffled batches that are used instead."""
    clip_norm: Positive = 5.0
    """The largest gradient norm of each group of parameters."""
    flip: Probability = 0.5
    """The probability of mirroring an image."""
    shift: Natural = 10
    """Images are padded by this many pixels and cropped at random."""
    erase: Probability = 0.5
    """The probability of erasing a random rectangle."""

    @property
    def images_per_batch(self) -> int:
        return self.batch_size or self.batch_identities * self.batch_images

    @property
    def fewest_identities(self) -> int:
        """The fewest identities that fill one batch."""
        return 2 if self.batch_size else self.batch_identities


class Teachers(Section):
    """The retrained models that Core distils from."""

    seeds: AnySeeds
    """Each seed trains one teacher. With none, Core trains without distillation."""
    recipe: Recipe
    """The recipe of each teacher."""


class References(Section):
    """The retrained models that calibrate the membership attacks."""

    seeds: SeveralSeeds
    """Each seed trains one reference model. The attacks need at least two."""
    recipe: Recipe
    """The recipe of the references, and of Retrain."""
    matched: bool = True
    """Whether to train the matched retrain, which is a Retrain with Core's number of steps."""


class Original(Section):
    """The model that trains on everyone and forgets nothing."""

    enabled: bool = True
    """If false, the study leaves out Original, and with it Full and the baselines."""
    seed: Natural = 0
    """Its seed, or a list of seeds. Splits with the same training images share one Original."""
    recipe: SharpRecipe
    """The recipe of Original."""
    checkpoint: Text | None = None
    """A TransReID checkpoint to use instead of training Original."""


class Distill(Section):
    """How Core learns from its teachers."""

    loss: Literal["cosine", "relational"] = "cosine"
    """`cosine` copies the teachers' features, and `relational` the similarities in a batch."""
    targets: Literal["cached", "online"] = "cached"
    """`cached` runs the teachers once on each image, and `online` on every augmented batch."""
    weight: NonNegative = 1.0
    """The weight of the distillation loss."""
    temperature: Positive = 0.1
    """The temperature of the relational loss."""


class UserObjective(Section):
    """A loss function in a file of yours. Every other key is a setting of that function."""

    model_config = ConfigDict(extra="allow")

    function: Text
    """The function, as `FILE.py:FUNCTION`. It takes a `mome.Step` and returns the loss."""
    source_digest: str | None = None
    """The digest of that file, which mome fills in."""

    @model_validator(mode="before")
    @classmethod
    def _names_a_function(cls, values: Any) -> Any:
        if isinstance(values, cls):
            return values
        if not isinstance(values, dict) or not isinstance(values.get("function"), str):
            raise ValueError("write {function: FILE.py:FUNCTION}, followed by its settings")
        try:
            json.dumps(values, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError("settings are finite numbers, text, true, false or null") from None
        return values

    @property
    def file_name(self) -> str:
        return PurePath(self.function.rpartition(":")[0]).name

    def record(self) -> dict[str, Any]:
        """Return what a model's file records. The digest stands for the path on this machine."""
        function = f"{self.file_name}:{self.function.rpartition(':')[2]}"
        return dict(sorted((self.model_dump() | {"function": function}).items()))


class Core(RecordedSection):
    """The model that never sees the forgotten people. A list of values here is a sweep."""

    recipe: Recipe
    """The recipe of Core, which the shadows, the planted violations and co-training share."""
    distill: Distill = Distill()
    objective: UserObjective | None = None
    """Your own loss for Step 1, as `{function: FILE.py:FUNCTION, SETTING: VALUE}`."""

    ADDED_LATER = ("objective",)

    @property
    def uses_teachers(self) -> bool:
        """Whether Core reads its teachers. An objective may do so without distillation."""
        return bool(self.distill.weight or self.objective)


class Cotrain(RecordedSection):
    """Co-training, in which the paper's Step 2 trains a light payload beside Core."""

    batches: Natural = 1
    """The batches of Step 2 for each update of Core. 0 leaves co-training out."""
    lr_factor: Positive = 5.0
    """The payload's learning rate, as a multiple of Core's."""
    clamp: Positive = 5.0
    """The largest magnitude of a payload parameter."""
    rank: Natural = 8
    """The rank of the payload's low-rank terms, or 0 for none."""
    scale: Positive = 16.0
    """The scale of the low-rank terms."""
    affines: list[Literal["weight", "bias"]] = ["weight", "bias"]
    """The parameters of each normalisation layer that get a payload term."""
    necks: bool = True
    """Whether the BNNecks get a payload term too. In the paper's ViT they do not."""
    shared_stream: bool = False
    """An ablation that shares the two steps' random numbers. It forfeits the certificate."""
    shared_statistics: bool = False
    """An ablation that shares their BatchNorm statistics. It forfeits the certificate."""
    no_isolation: bool = False
    """An ablation that lets Step 2's gradients reach Core. It forfeits the certificate."""
    objective: UserObjective | None = None
    """Your own loss for Step 2, written as `core.objective` is."""

    ADDED_LATER = ("objective",)

    @property
    def ablations(self) -> list[str]:
        """The ablations that are switched on. Each of them lets Step 2 affect Core."""
        names = ("shared_stream", "shared_statistics", "no_isolation")
        return [f"cotrain.{name}" for name in names if getattr(self, name)]


class Consolidate(Section):
    """Consolidation, which trains the dense payload that turns Core into Full."""

    enabled: bool = True
    """If false, the study leaves out Full."""
    recipe: SharpRecipe
    """The recipe of the dense payload."""


class Shadows(Section):
    """Copies of Core under other seeds, among which Forgetting-Rank ranks a model."""

    seeds: AnySeeds
    """Each seed trains one shadow. Give none, or at least two. Four can give a rank of 0.1."""
    redrawn: AnySeeds = Field(default_factory=list)
    """For class deletion, with no `seeds`: shadows that each draw their own classes to delete."""

    @model_validator(mode="after")
    def _one_kind_of_shadow(self) -> Self:
        if self.seeds and self.redrawn:
            raise ValueError("give seeds or redrawn, and set the other to []")
        if len(self.seeds or self.redrawn) == 1:
            key = "redrawn" if self.redrawn else "seeds"
            raise ValueError(f"shadows.{key} should have at least 2 items, or none")
        return self


class Violations(Section):
    """Cores that secretly keep some forgotten people, to show what the audits detect."""

    percents: Annotated[list[Annotated[int, Field(ge=1, le=100)]], AfterValidator(require_distinct)]
    """Each entry trains a Core that keeps this percentage of the forgotten identities."""

"""Every setting, its type and its range. `docs/settings.md` says how to choose them.

Only declarations and validation belong here. This package is left out of the code digests, because
what it does reaches a job as the values it reads.
"""

from itertools import combinations
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

FEWEST_CONTROLS = 5


def _distinct(seeds: list[int]) -> list[int]:
    if len(set(seeds)) < len(seeds):
        raise ValueError("lists a number twice; remove the repeat")
    return seeds


Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
OpenUnit = Annotated[float, Field(gt=0, lt=1)]
Seeds = Annotated[list[Natural], Field(min_length=1), AfterValidator(_distinct)]
Family = Annotated[list[Natural], Field(min_length=2), AfterValidator(_distinct)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class Generated(Section):
    seed: Natural = 0
    train_identities: Count = 120
    test_identities: Count = 80
    images: Annotated[int, Field(ge=4)] = 12
    cameras: Annotated[int, Field(ge=1, le=9)] = 4


class Data(Section):
    format: Literal["generated", "market"]
    root: Annotated[str, Field(min_length=1)]
    height: Annotated[int, Field(ge=8)]
    width: Annotated[int, Field(ge=8)]
    generated: Generated = Generated()


class Split(Section):
    seeds: Seeds
    request: Annotated[str, Field(min_length=1)] | None = None
    fraction: OpenUnit = 0.5
    keep: Count | Literal["all"] = 4
    controls: Natural = 0

    @model_validator(mode="after")
    def _enough_controls(self) -> Self:
        if 0 < self.controls < FEWEST_CONTROLS:
            raise ValueError(
                f"too few controls for the embedding audit; set split.controls to "
                f"{FEWEST_CONTROLS} or more, or to 0 to use the gallery's identities"
            )
        return self


class TransReID(Section):
    width: Count = 768
    depth: Count = 12
    heads: Count = 12
    mlp_ratio: Count = 4
    patch: Count = 16
    stride: Count = 12
    drop_path: Share = 0.1
    camera_weight: NonNegative = 3.0
    parts: Natural = 4
    shift: Count = 5

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of heads, {self.heads}")
        return self


class Timm(Section):
    stages: Count | None = None
    last_stride: Literal[1, 2] = 2
    stripes: Count = 1
    options: dict[str, bool | int | float | str | list[int]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_start(self) -> Self:
        # Weights loaded this way would be a start that no fingerprint or certificate knows of.
        for name in self.options:
            if name.startswith(("pretrained", "checkpoint", "cache_dir")):
                raise ValueError(f"options may not hold {name}; name weights in model.pretrained")
        return self

    @model_validator(mode="after")
    def _stripes_have_a_grid(self) -> Self:
        if self.stripes > 1 and self.stages is None:
            raise ValueError("stripes are cut from a stage's feature map; set stages too")
        return self


class Model(Section):
    backbone: Annotated[str, Field(min_length=1)]
    pretrained: Annotated[str, Field(min_length=1)] | None = None
    mean: Annotated[list[float], Field(min_length=3, max_length=3)] = [0.485, 0.456, 0.406]
    std: Annotated[list[Positive], Field(min_length=3, max_length=3)] = [0.229, 0.224, 0.225]
    transreid: TransReID = TransReID()
    timm: Timm = Timm()


class Train(Section):
    batch_identities: Annotated[int, Field(ge=2)] = 8
    batch_images: Annotated[int, Field(ge=2)] = 4
    clip_norm: Positive = 5.0
    flip: Probability = 0.5
    shift: Natural = 10
    erase: Probability = 0.5


class Recipe(Section):
    steps: Count | None = None
    epochs: Count | None = None
    optimizer: Literal["adamw", "sgd"] = "adamw"
    lr: Positive
    weight_decay: NonNegative = 0.05
    momentum: Share = 0.9
    warmup: Share = 0.05
    label_smoothing: Share = 0.1

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give either steps or epochs, and set the other to null")
        return self


class SharpRecipe(Recipe):
    """The recipe of a model meant to know everyone."""

    label_smoothing: Share = 0.0


class Teachers(Section):
    seeds: Seeds
    recipe: Recipe


class References(Section):
    seeds: Family
    recipe: Recipe


class Original(Section):
    seed: Natural = 0
    recipe: SharpRecipe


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
    seeds: Family


class Attacks(Section):
    false_positive_rates: Annotated[list[OpenUnit], Field(min_length=1)] = [0.01, 0.001]
    draws: Annotated[int, Field(ge=20)] = 1000
    confidence: OpenUnit = 0.95
    seed: Natural = 0


class Violations(Section):
    percents: Annotated[list[Annotated[int, Field(ge=1, le=100)]], AfterValidator(_distinct)]


class Audit(Section):
    score: Literal["rank", "margin"] = "rank"
    permutations: Annotated[int, Field(ge=99)] = 9999
    top_share: Annotated[float, Field(gt=0, le=1)] = 0.05
    false_discovery_rate: OpenUnit = 0.1
    request_sizes: list[Count] = [5, 10, 25, 50, 100, 200]
    redraws: Count = 20
    draws: Annotated[int, Field(ge=99)] = 499
    seed: Natural = 0


class Tables(Section):
    digits: Annotated[int, Field(ge=0, le=10)] = 3


class Settings(Section):
    device: Literal["auto", "cpu", "cuda"]
    precision: Literal["auto", "fp32", "bf16"]
    threads: Count
    data: Data
    split: Split
    model: Model
    train: Train
    teachers: Teachers
    references: References
    original: Original
    core: Core
    cotrain: Cotrain
    consolidate: Consolidate
    shadows: Shadows
    violations: Violations
    attacks: Attacks
    audit: Audit
    tables: Tables

    @model_validator(mode="after")
    def _seeds_are_disjoint(self) -> Self:
        families = {
            "split.seeds": self.split.seeds,
            "teachers.seeds": self.teachers.seeds,
            "references.seeds": self.references.seeds,
            "shadows.seeds": self.shadows.seeds,
        }
        for first, second in combinations(families, 2):
            if shared := sorted(set(families[first]) & set(families[second])):
                raise ValueError(
                    f"{first} and {second} share seed {shared[0]}, so an audit could compare a "
                    "model with itself or its teacher; give each list its own seeds"
                )
        return self

    @model_validator(mode="after")
    def _patches_fit(self) -> Self:
        vit, data = self.model.transreid, self.data
        if self.model.backbone != "transreid":
            return self
        if vit.patch > min(data.height, data.width):
            raise ValueError(
                f"model.transreid.patch, {vit.patch}, is larger than the image; "
                "lower it, or raise data.height and data.width"
            )
        rows, columns = ((side - vit.patch) // vit.stride + 1 for side in (data.height, data.width))
        if vit.parts and max(vit.parts, vit.shift) > rows * columns:
            raise ValueError(
                "model.transreid.parts and model.transreid.shift cannot exceed the "
                f"{rows * columns} patches of an image; lower them, or the stride"
            )
        return self

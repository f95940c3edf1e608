"""Every setting, its type and its range. `docs/settings.md` says how to choose them.

Only declarations and validation belong here. This package is left out of the code digests, because
what it does reaches a job as the values it reads.
"""

from itertools import combinations
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from mome.config.head import CertifiedRemoval
from mome.config.model import Model
from mome.config.model import Timm as Timm
from mome.config.model import TransReID as TransReID
from mome.config.recipe import Recipe, SharpRecipe
from mome.config.section import (
    AnySeeds,
    Count,
    Family,
    Natural,
    NonNegative,
    OpenUnit,
    Portion,
    Positive,
    Probability,
    Section,
    Seeds,
    Text,
    distinct,
)
from mome.config.section import Share as Share
from mome.config.variants import Baselines, Experiments

FEWEST_CONTROLS = 5
CLASS_FORMATS = ("cifar10", "cifar100", "tinyimagenet")

Published = Literal[
    "market",
    "veri",
    "regdb",
    "market-agw",
    "market-clip",
    "cifar10",
    "cifar10-half",
    "cifar100",
    "tinyimagenet",
]


class Generated(Section):
    seed: Natural = 0
    train_identities: Count = 120
    test_identities: Count = 80
    images: Annotated[int, Field(ge=4)] = 12
    cameras: Annotated[int, Field(ge=1, le=9)] = 4


class PerClass(Section):
    train: Count | None = None
    test: Count | None = None


class Data(Section):
    format: Literal[
        "generated",
        "folders",
        "manifest",
        "market",
        "veri",
        "regdb",
        "cifar10",
        "cifar100",
        "tinyimagenet",
    ]
    root: Text
    height: Annotated[int, Field(ge=8)]
    width: Annotated[int, Field(ge=8)]
    generated: Generated = Generated()
    viewpoints: Text | None = None
    trial: Annotated[int, Field(ge=1, le=10)] = 1
    per_class: PerClass = PerClass()

    @model_validator(mode="after")
    def _options_fit_the_format(self) -> Self:
        if self.viewpoints and self.format != "veri":
            raise ValueError("viewpoints are for the veri format; set it to null")
        if self.per_class != PerClass() and self.format not in CLASS_FORMATS:
            raise ValueError(f"per_class is for {', '.join(CLASS_FORMATS)}; remove it")
        return self


class Split(Section):
    seeds: Seeds
    request: Text | None = None
    column: Text | None = None
    fraction: OpenUnit = 0.5
    keep: Count | Literal["all"] = 4
    controls: Natural = 0
    validation: Natural = 0
    absent: list[Text] = Field(default_factory=list)
    test_fraction: Annotated[float, Field(ge=0, le=0.5)] = 0.1

    @field_validator("absent", mode="before")
    @classmethod
    def _names_are_text(cls, names: Any) -> Any:
        if isinstance(names, list) and any(not isinstance(name, str) for name in names):
            raise ValueError('put each identity in quotes, as in ["0042"], or YAML drops its zeros')
        return names

    @model_validator(mode="after")
    def _enough_controls(self) -> Self:
        if 0 < self.controls < FEWEST_CONTROLS:
            raise ValueError(
                f"too few controls for the embedding audit; set split.controls to "
                f"{FEWEST_CONTROLS} or more, or to 0 to use the gallery's identities"
            )
        return self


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
    seeds: Seeds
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


class Attacks(Section):
    false_positive_rates: Annotated[list[OpenUnit], Field(min_length=1)] = [0.01, 0.001]
    draws: Annotated[int, Field(ge=20)] = 1000
    confidence: OpenUnit = 0.95
    rmia_a: Probability = 0.3
    rmia_gamma: Positive = 1.0
    seed: Natural = 0


class Violations(Section):
    percents: Annotated[list[Annotated[int, Field(ge=1, le=100)]], AfterValidator(distinct)]


class Audit(Section):
    score: Literal["rank", "margin"] = "rank"
    permutations: Annotated[int, Field(ge=99)] = 9999
    top_share: Portion = 0.05
    false_discovery_rate: OpenUnit = 0.1
    request_sizes: list[Count] = [5, 10, 25, 50, 100, 200]
    redraws: Count = 20
    draws: Annotated[int, Field(ge=99)] = 499
    seed: Natural = 0


class Tables(Section):
    digits: Annotated[int, Field(ge=0, le=10)] = 3
    paper: Published | None = None
    utility_kept: Portion = 0.9


class Cluster(Section):
    launcher: Text | None = None
    retries: Natural = 3
    checkpoint_seconds: NonNegative = 300.0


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
    baselines: Baselines = Field(default_factory=dict)
    experiments: Experiments = Experiments()
    certified_removal: CertifiedRemoval = CertifiedRemoval()
    research: bool = True
    cluster: Cluster = Cluster()

    @model_validator(mode="after")
    def _a_release_alone_retrieves(self) -> Self:
        if not self.research and self.model.task != "reid":
            raise ValueError("research can be false only for re-identification; remove it")
        return self

    @model_validator(mode="after")
    def _seeds_are_disjoint(self) -> Self:
        families = {
            "split.seeds": self.split.seeds,
            "teachers.seeds": self.teachers.seeds,
            "references.seeds": self.references.seeds,
            "shadows.seeds": self.shadows.seeds,
            "shadows.redrawn": self.shadows.redrawn,
        }
        for first, second in combinations(families, 2):
            if shared := sorted(set(families[first]) & set(families[second])):
                raise ValueError(
                    f"{first} and {second} share seed {shared[0]}, so an audit could compare a "
                    "model with itself or its teacher; give each list its own seeds"
                )
        return self

    @model_validator(mode="after")
    def _task_fits(self) -> Self:
        task = "classification" if self.data.format in CLASS_FORMATS else "reid"
        if self.model.task != task:
            raise ValueError(f"data.format is {self.data.format}, so set model.task to {task}")
        if task == "reid":
            unfit = {"train.batch_size": self.train.batch_size}
            unfit["shadows.redrawn"] = len(self.shadows.redrawn)
        else:
            unfit = {"split.controls": self.split.controls}
            unfit["split.validation"] = self.split.validation
            unfit["experiments.skew"] = bool(self.experiments.skew)
        for key in (key for key, value in unfit.items() if value):
            raise ValueError(f"{key} does not apply when model.task is {task}; remove it")
        return self

    @model_validator(mode="after")
    def _experiments_have_their_models(self) -> Self:
        if self.shadows.redrawn and (self.violations.percents or self.split.request):
            raise ValueError(
                "shadows.redrawn needs a random request and no planted violations; set "
                "split.request to null and violations.percents to [], or use shadows.seeds"
            )
        if self.experiments.references and len(self.teachers.seeds) < 2:
            raise ValueError("experiments.references needs two or more teachers.seeds")
        if self.original.checkpoint and (self.split.controls or self.split.validation):
            raise ValueError(
                "original.checkpoint has trained on every identity, so none can be held out; "
                "set split.controls and split.validation to 0"
            )
        return self

    @model_validator(mode="after")
    def _patches_fit(self) -> Self:
        vit, data = self.model.transreid, self.data
        patch = self.model.clipreid.patch
        if self.model.backbone == "clipreid" and (data.height % patch or data.width % patch):
            raise ValueError(
                f"data.height and data.width must be multiples of model.clipreid.patch, {patch}"
            )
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

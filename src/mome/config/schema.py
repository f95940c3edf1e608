"""`params.yaml` as a whole, and the rules that span its sections. See `docs/reference/settings.md`."""

from itertools import combinations
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from mome.config.audits import Attacks, Audit
from mome.config.data import CLASS_FORMATS, Data, Split
from mome.config.head import CertifiedRemoval
from mome.config.model import Model
from mome.config.relearning import Relearning
from mome.config.repeats import Repeats, core_rows, lifted
from mome.config.section import (
    Count,
    Natural,
    NonNegative,
    Portion,
    Section,
    Text,
)
from mome.config.training import (
    Consolidate,
    Core,
    Cotrain,
    Original,
    References,
    Shadows,
    Teachers,
    Train,
    Violations,
)
from mome.config.values import flattened, overridden
from mome.config.variants import Baselines, Experiments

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
    precision: Literal["portable", "auto", "fp32", "bf16"]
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
    core_sweep: dict[str, list[Any]] = Field(default_factory=dict)  # the lists found in `core`
    repeats: Repeats = Repeats()
    experiments: Experiments = Experiments()
    certified_removal: CertifiedRemoval = CertifiedRemoval()
    relearning: Relearning = Relearning()
    research: bool = True
    cluster: Cluster = Cluster()

    _lists_are_lifted = model_validator(mode="before")(lifted)

    @model_validator(mode="after")
    def _each_core_is_valid(self) -> Self:
        own = flattened(self.core.model_dump(), "core.")
        if any(values[:1] != [own.get(key, ...)] for key, values in self.core_sweep.items()):
            raise ValueError(
                "core_sweep is mome's to fill in. Remove it, and list the values in core"
            )
        if self.core_sweep and not self.research:
            raise ValueError("core lists values to sweep, which needs research. Give one value")
        for row in core_rows(self.core_sweep).values():
            try:
                overridden(self.core, {k.removeprefix("core."): v for k, v in row.swept.items()})
            except ValidationError as error:
                why = error.errors()[0]["msg"]
                raise ValueError(f"core: at {row.point} of its sweep, {why.lower()}") from None
        return self

    @model_validator(mode="after")
    def _repeats_are_new(self) -> Self:
        for row, seeds in self.repeats:
            own = [self.original.seed] if row == "original" else self.split.seeds
            if again := sorted(set(seeds) & set(own)):
                raise ValueError(
                    f"repeats.{row}: that row already runs under {again[0]}; remove it"
                )
        if self.repeats.original and self.original.checkpoint:
            raise ValueError("original.checkpoint is not trained here, so give Original one seed")
        return self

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
        if "one_teacher" in self.experiments.chosen("recipe") and not self.teachers.seeds:
            raise ValueError("experiments.recipe has one_teacher, which needs a teachers.seeds")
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

"""The schema of `params.yaml` as a whole, and the rules that span several of its sections."""

from itertools import combinations
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from mome.config.audits import Attacks, Audit
from mome.config.data import CLASS_FORMATS, Data, Split
from mome.config.head import CertifiedRemoval
from mome.config.model import Model
from mome.config.relearning import Relearning
from mome.config.repeats import Repeats, core_rows, extract_sweeps, is_core_at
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
from mome.config.values import overridden
from mome.config.variants import Baselines, Experiments

PaperPreset = Literal[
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
    """How the results are shown."""

    digits: Annotated[int, Field(ge=0, le=10)] = 3
    """The number of decimals that tables print. A percentage gets two fewer."""
    paper: PaperPreset | None = None
    """The preset whose published figures the `paper` table shows beside yours."""
    utility_kept: Portion | None = None
    """The share of Original's validation mAP that the choice from a sweep must keep. By default it
    is 0.9, but with `paper` the most accurate row is chosen instead."""

    @property
    def share_kept(self) -> float | None:
        """This is `utility_kept` or its default, and None if the most accurate row is chosen."""
        return self.utility_kept or (None if self.paper else 0.9)


class Cluster(Section):
    """How jobs are submitted and resumed. No result depends on these settings."""

    launcher: Text | None = None
    """The command through which DVC submits a job, such as `srun`."""
    jobs: Count | Literal["auto"] = "auto"
    """How many jobs `dvc repro` keeps in flight. `auto` is 50 with a launcher, and otherwise as
    many as this machine has cores or GPUs for."""
    store: Text | None = None
    """A folder outside the study, through which studies share trained models."""
    retries: Natural = 3
    """How many times a job is tried again after a transient failure."""
    checkpoint_seconds: NonNegative = 300.0
    """The time between two checkpoints of a training job."""


class Settings(Section):
    """The settings of one study, as its `params.yaml` gives them."""

    device: Literal["auto", "cpu", "cuda"]
    """Where models train. `auto` takes a usable NVIDIA GPU, and `cuda` stops without one."""
    precision: Literal["portable", "auto", "fp32", "bf16"]
    """`portable` gives the same bytes on every machine. The others are faster, but their results
    hold on one kind of machine. `auto` is bf16 where the device supports it, and else fp32."""
    threads: Count
    """The threads of each job. With many small jobs, 1 and a larger `-j` is fastest."""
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
    """The competing unlearning methods, by name, each with its settings. A list is a sweep."""
    core_sweep: dict[str, list[Any]] = Field(default_factory=dict)
    """The lists of values that were found in `core`. mome fills this in."""
    repeats: Repeats = Repeats()
    experiments: Experiments = Experiments()
    certified_removal: CertifiedRemoval = CertifiedRemoval()
    relearning: Relearning = Relearning()
    research: bool = True
    """If false, the study draws nobody at random, and builds only the release and its accuracy."""
    cluster: Cluster = Cluster()

    _extract_sweeps = model_validator(mode="before")(extract_sweeps)

    @model_validator(mode="after")
    def _each_core_is_valid(self) -> Self:
        first_values = {key: values[0] for key, values in self.core_sweep.items() if values}
        if len(first_values) < len(self.core_sweep) or not is_core_at(self.core, first_values):
            raise ValueError(
                "mome fills in core_sweep itself. Remove it, and list the values in core"
            )
        if len(core_rows(self.core_sweep)) > 1 and not self.research:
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
        for method, seeds in self.repeats:
            first_seeds = [self.original.seed] if method == "original" else self.split.seeds
            if again := sorted(set(seeds) & set(first_seeds)):
                raise ValueError(
                    f"repeats.{method}: that method already runs under seed {again[0]}; remove it"
                )
        if self.repeats.original and self.original.checkpoint:
            raise ValueError("original.checkpoint is not trained here, so give Original one seed")
        return self

    @model_validator(mode="after")
    def _classification_needs_research(self) -> Self:
        if not self.research and self.model.task != "reid":
            raise ValueError("research can be false only for re-identification; remove it")
        return self

    @model_validator(mode="after")
    def _seeds_are_disjoint(self) -> Self:
        seed_lists = {
            "split.seeds": self.split.seeds,
            "teachers.seeds": self.teachers.seeds,
            "references.seeds": self.references.seeds,
            "shadows.seeds": self.shadows.seeds,
            "shadows.redrawn": self.shadows.redrawn,
        }
        for first, second in combinations(seed_lists, 2):
            if shared := sorted(set(seed_lists[first]) & set(seed_lists[second])):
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

"""`certificate.json`: all that Core is a function of, and the digests that a replay must meet."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from mome.base.files import write_json
from mome.base.formats import Format
from mome.config.model import Model
from mome.config.recipe import Recipe
from mome.config.section import Count, Natural, Section
from mome.config.training import Distill, Train
from mome.config.validation import validate_stored

FORMAT = Format("certificate", 1)

Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Retained(Section):
    csv: Digest  # of retain.csv, which holds each image file's
    pixels: Digest  # of the retain pack's
    images: Count
    identities: Count


class Start(Section):
    origin: Literal["scratch", "hub", "file"]
    source: str | None  # the repository on the Hugging Face hub
    digest: Digest


class Shared(Section):
    """The settings that the teachers and Step 1 have in common."""

    height: Count
    width: Count
    model: Model
    train: Train


class Computed(Section):
    device: Literal["cpu", "cuda"]
    precision: Literal["fp32", "bf16"]
    threads: Annotated[int, Field(ge=1, le=4096)]


class Portably(Section):
    precision: Literal["portable"]
    arithmetic: Count  # its version


class Milestone(Section):
    step: Natural
    digest: Digest


class Trained(Section):
    """One run. Each has its own environment, since a cluster may spread them over machines."""

    seed: Natural
    recipe: Recipe
    distill: Distill | None
    runtime: Computed | Portably
    environment: dict[str, Any]
    milestones: list[Milestone]
    digest: Digest  # as trained, heads and buffers included


class Released(Section):
    digest: Digest  # of the trunk's tensors
    sha256: Digest  # of core.safetensors


class Certificate(Section):
    package: str
    retained: Retained
    start: Start
    settings: Shared
    teachers: list[Trained]
    core: Trained
    released: Released

    @property
    def portable(self) -> bool:
        return isinstance(self.core.runtime, Portably)

    def write(self, path: Path) -> None:
        write_json(path, FORMAT.stamp(self.model_dump(exclude_unset=True)))

    @classmethod
    def read(cls, path: Path) -> "Certificate":
        return validate_stored(cls, FORMAT.read_json(path), path)

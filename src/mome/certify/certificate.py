"""`certificate.json`: all that Core is a function of, and the digests that a replay must meet."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mome.base.files import digest_json, write_json
from mome.base.formats import Format, damaged_file_error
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
    origin: Literal["scratch", "hub", "file", "release"]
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
    chain: list["Certificate"] = Field(default_factory=list)  # those it goes on from, oldest first

    @model_validator(mode="after")
    def _chain_is_flat(self) -> Self:
        if any(link.chain for link in self.chain):
            raise ValueError("a link of the chain has a chain of its own")
        return self

    @property
    def links(self) -> list["Certificate"]:
        """Each stretch of training, from the first start to this release."""
        return [*self.chain, self]

    def digests(self) -> list[str]:
        """For each link, a digest of all that is claimed of it and of those before it."""
        claims = [link.model_dump(exclude={"chain"}, exclude_unset=True) for link in self.links]
        return [digest_json(claims[:length]) for length in range(1, len(claims) + 1)]

    @property
    def portable(self) -> bool:
        return isinstance(self.core.runtime, Portably)

    def write(self, path: Path) -> None:
        write_json(path, FORMAT.stamp(self.model_dump(exclude_unset=True)))

    @classmethod
    def read(cls, path: Path) -> "Certificate":
        own = validate_stored(cls, FORMAT.read_json(path), path)
        starts = [link.start for link in own.links]
        expected = [
            Start(origin="release", source=None, digest=c.released.digest) for c in own.chain
        ]
        if starts[0].origin == "release" or starts[1:] != expected:
            raise damaged_file_error(
                path, "edited: a link does not start from the release before it"
            )
        return own

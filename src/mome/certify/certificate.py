"""A certificate records everything that Core depends on, and the digests that a replay must meet.

The field names are the keys of `certificate.json`, so they cannot be renamed.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mome.base.files import digest_json, write_json
from mome.base.formats import Format, damaged_file_error
from mome.config.model import Model
from mome.config.recipe import Recipe
from mome.config.section import Count, Natural, Section
from mome.config.training import Distill, Train, UserObjective
from mome.config.validation import validate_stored

FORMAT = Format("certificate", 1)

Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class RetainedData(Section):
    csv: Digest  # of retain.csv, which lists the digest of each image file
    pixels: Digest  # of the decoded pixels in the retain pack
    images: Count
    identities: Count


class InitialWeights(Section):
    origin: Literal["scratch", "hub", "file", "release"]
    source: str | None  # the repository on the Hugging Face hub
    digest: Digest


class SharedSettings(Section):
    """The teachers and Core's own training have these settings in common."""

    height: Count
    width: Count
    model: Model
    train: Train


class NativeRuntime(Section):
    device: Literal["cpu", "cuda"]
    precision: Literal["fp32", "bf16"]
    threads: Annotated[int, Field(ge=1, le=4096)]


class PortableRuntime(Section):
    precision: Literal["portable"]
    arithmetic: Count  # the version of portable arithmetic


class Milestone(Section):
    step: Natural
    digest: Digest


class TrainedRun(Section):
    """Each run records its own environment, because a cluster may spread runs over machines."""

    seed: Natural
    recipe: Recipe
    distill: Distill | None
    objective: UserObjective | None = None  # It is written only if the run had one.
    runtime: NativeRuntime | PortableRuntime
    environment: dict[str, Any]
    milestones: list[Milestone]
    digest: Digest  # of the trained network, with its heads and buffers


class ReleasedWeights(Section):
    digest: Digest  # of the trunk's tensors
    sha256: Digest  # of core.safetensors


class Certificate(Section):
    package: str
    retained: RetainedData
    start: InitialWeights
    settings: SharedSettings
    teachers: list[TrainedRun]
    core: TrainedRun
    released: ReleasedWeights
    chain: list["Certificate"] = Field(default_factory=list)  # earlier segments, oldest first

    @model_validator(mode="after")
    def _chain_is_flat(self) -> Self:
        if any(segment.chain for segment in self.chain):
            raise ValueError("a segment of the chain has a chain of its own")
        return self

    @property
    def segments(self) -> list["Certificate"]:
        """Return the certificate of each training segment, from the first to this release's."""
        return [*self.chain, self]

    def digests(self) -> list[str]:
        """Return, for each segment, a digest of all the claims about it and those before it."""
        claims = [part.model_dump(exclude={"chain"}, exclude_unset=True) for part in self.segments]
        return [digest_json(claims[:length]) for length in range(1, len(claims) + 1)]

    @property
    def portable(self) -> bool:
        return isinstance(self.core.runtime, PortableRuntime)

    def write(self, path: Path) -> None:
        write_json(path, FORMAT.stamp(self.model_dump(exclude_unset=True)))

    @classmethod
    def read(cls, path: Path) -> "Certificate":
        certificate = validate_stored(cls, FORMAT.read_json(path), path)
        first, *later = (segment.start for segment in certificate.segments)
        expected = [
            InitialWeights(origin="release", source=None, digest=segment.released.digest)
            for segment in certificate.chain
        ]
        if first.origin == "release" or later != expected:
            raise damaged_file_error(path, "a segment does not start from the release before it")
        return certificate

"""Score files: what one model makes of each image, which is all that the audits read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save

from mome.base.errors import InputError
from mome.base.files import Json, atomic_write
from mome.base.formats import Format

SCORES = Format("scores", 1)
ROLES = ("retain", "held_out", "forget", "control", "query", "gallery", "validation")
SIGNALS = ("entropy", "own_loss", "label_loss", "own_confidence", "label_confidence")

_CLUSTERS = 200


@dataclass(frozen=True)
class Scores:
    """One entry per image. `embedding` is left on disk until asked for."""

    path: Path
    header: Json
    role: NDArray[np.str_]
    identity: NDArray[np.str_]
    entropy: NDArray[np.float64]  # of the softmax
    own_loss: NDArray[np.float64]  # cross-entropy against the model's own prediction
    label_loss: NDArray[np.float64]  # against the true identity; NaN if it is not in `full`
    own_confidence: NDArray[np.float64] | None = None  # log(p / (1 - p)) of those two
    label_confidence: NDArray[np.float64] | None = None

    @classmethod
    def open(cls, path: Path) -> "Scores":
        header = SCORES.read_header(path)
        with safe_open(path, "numpy") as file:
            read = file.get_tensor
            return cls(
                path,
                header,
                role=np.array(header["roles"])[read("role")],
                identity=np.array(header["identities"])[read("identity")],
                **{name: read(name) for name in SIGNALS if name in set(file.keys())},
            )

    def with_role(self, *roles: str) -> NDArray[np.bool_]:
        return np.isin(self.role, roles)

    @property
    def classifies(self) -> bool:
        return "accuracy" in self.header

    @property
    def unit(self) -> NDArray:
        """What is resampled as a whole: a person's images, which go together.

        A class's images do not, and one class is no sample; they are dealt into even lots instead.
        """
        return np.arange(len(self.role)) % _CLUSTERS if self.classifies else self.identity

    def embedded(self) -> tuple[NDArray[np.int64], NDArray[np.float16]]:
        """The entries whose embedding was kept, and those embeddings, of unit length."""
        with safe_open(self.path, "numpy") as file:
            return file.get_tensor("embedded"), file.get_tensor("embedding")


def write_scores(path: Path, arrays: Mapping[str, NDArray], header: Json) -> None:
    with atomic_write(path) as temporary:
        temporary.write_bytes(save(dict(arrays), SCORES.metadata(header)))


@dataclass(frozen=True)
class SplitScores:
    """The models of one split."""

    methods: dict[str, Scores]
    references: list[Scores]
    shadows: list[Scores]
    violations: dict[str, Scores]
    redrawn: list[Scores] = field(default_factory=list)  # shadows that deleted other classes
    diverged: dict[str, Json] = field(default_factory=dict)  # headers of baselines with no scores

    @classmethod
    def open(cls, paths: list[Path]) -> "Scored":
        """Files are grouped by their folder, named as the fields are. Baselines are methods."""
        headers = {path: SCORES.read_header(path) for path in paths}
        diverged = {path: header for path, header in headers.items() if header.get("diverged")}
        scores = [Scores.open(path) for path in paths if path not in diverged]
        for other in scores[1:]:
            if other.header["images"] != scores[0].header["images"]:
                raise InputError(
                    f"{other.path} and {scores[0].path} cover different images. "
                    "Score both models again on the same split."
                )

        def folder(name: str) -> list[Scores]:
            return [one for one in scores if one.path.parent.name == name]

        def named(name: str) -> dict[str, Scores]:
            return {one.path.stem: one for one in folder(name)}

        return cls(
            named("methods") | named("baselines"),
            folder("references"),
            folder("shadows"),
            named("violations"),
            folder("redrawn"),
            {path.stem: header for path, header in diverged.items()},
        )

    @property
    def data(self) -> list[str]:
        """The data lists behind all of them."""
        everyone = [
            *self.methods.values(),
            *self.references,
            *self.shadows,
            *self.redrawn,
            *self.violations.values(),
        ]
        return sorted({digest for one in everyone for digest in one.header["data"]})

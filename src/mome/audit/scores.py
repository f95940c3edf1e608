"""Score files: what one model makes of each image, which is all that the audits read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save_file

from mome.errors import InputError
from mome.files import Json, replacing
from mome.formats import Format

SCORES = Format("scores", 1)
ROLES = ("retain", "held_out", "forget", "control", "query", "gallery")


@dataclass(frozen=True)
class Scores:
    """One entry per image. `embedding` is left on disk until asked for."""

    path: Path
    header: Json
    role: NDArray[np.str_]
    identity: NDArray[np.str_]
    entropy: NDArray[np.float64]  # of the softmax
    own_loss: NDArray[np.float64]  # cross-entropy against the model's own prediction
    label_loss: NDArray[np.float64]  # against the true identity; NaN outside `full`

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
                entropy=read("entropy"),
                own_loss=read("own_loss"),
                label_loss=read("label_loss"),
            )

    def having(self, *roles: str) -> NDArray[np.bool_]:
        return np.isin(self.role, roles)

    def embedded(self) -> tuple[NDArray[np.int64], NDArray[np.float16]]:
        """The entries whose embedding was kept, and those embeddings, of unit length."""
        with safe_open(self.path, "numpy") as file:
            return file.get_tensor("embedded"), file.get_tensor("embedding")


def write_scores(path: Path, arrays: Mapping[str, NDArray], header: Json) -> None:
    with replacing(path) as temporary:
        save_file(dict(arrays), temporary, SCORES.metadata(header))


@dataclass(frozen=True)
class Scored:
    """The models of one split."""

    methods: dict[str, Scores]
    references: list[Scores]
    shadows: list[Scores]
    violations: dict[str, Scores]

    @classmethod
    def open(cls, paths: list[Path]) -> "Scored":
        """Files are grouped by their folder, named as the fields are."""
        scores = [Scores.open(path) for path in paths]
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

        return cls(named("methods"), folder("references"), folder("shadows"), named("violations"))

    @property
    def data(self) -> list[str]:
        """The data lists behind all of them."""
        everyone = [
            *self.methods.values(),
            *self.references,
            *self.shadows,
            *self.violations.values(),
        ]
        return sorted({digest for one in everyone for digest in one.header["data"]})

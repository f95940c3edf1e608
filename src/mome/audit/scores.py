"""Reads and writes score files, which hold a model's outputs on each image for the audits."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save

from mome.audit.finite import require_finite
from mome.base.errors import InputError
from mome.base.files import Json, atomic_write
from mome.base.formats import Format
from mome.config.variants import SEED
from mome.datasets.manifest import ImageRecord, with_role

SCORES = Format("scores", 1)
ROLES = ("retain", "held_out", "forget", "control", "query", "gallery", "validation")
SIGNALS = ("entropy", "own_loss", "label_loss", "own_confidence", "label_confidence")

_CLUSTERS = 200


@dataclass(frozen=True)
class Scores:
    """One model's outputs, with an entry for each image. The embeddings stay on disk.

    If the header lists the roles that were `scored`, the other images' entries are NaN.
    """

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
            scores = cls(
                path,
                header,
                role=np.array(header["roles"])[read("role")],
                identity=np.array(header["identities"])[read("identity")],
                **{name: read(name) for name in SIGNALS if name in set(file.keys())},
            )
        attacked = scores.with_role("forget", "query", "control", "validation")
        attacked &= scores.with_role(*header.get("scored", ROLES))
        for name in ("entropy", "own_loss"):
            require_finite(getattr(scores, name)[attacked], f"the scores in {path}")
        require_finite(scores.label_loss[scores.with_role("forget")], f"the scores in {path}")
        return scores

    def with_role(self, *roles: str) -> NDArray[np.bool_]:
        return np.isin(self.role, roles)

    @property
    def classifies(self) -> bool:
        return "accuracy" in self.header

    @property
    def cluster(self) -> NDArray:
        """Return each image's cluster, which a bootstrap resamples as a whole.

        A person's images are correlated, so they form a cluster. In class deletion one class is too
        small a sample, so the images are dealt into clusters of equal size instead.
        """
        return np.arange(len(self.role)) % _CLUSTERS if self.classifies else self.identity

    def embedded(self) -> tuple[NDArray[np.int64], NDArray[np.float16]]:
        """Return the rows whose embeddings were stored, and those embeddings, of unit length."""
        with safe_open(self.path, "numpy") as file:
            return file.get_tensor("embedded"), file.get_tensor("embedding")


def row_and_seed(run: str) -> tuple[str, int | None]:
    """Split a run's name into its row and its seed. A row's first run has no seed in its name."""
    match = re.fullmatch(rf"(.*)__{SEED}_(\d+)", run)
    return (match[1], int(match[2])) if match else (run, None)


def roles_named(names: Sequence[str], images: Sequence[ImageRecord]) -> list[str]:
    """Return the roles among the names, which may also be `all` or `outsiders`.

    The outsiders are those whom the embedding test compares the forgotten people with: the
    controls, or failing those the gallery.
    """
    outsiders = "control" if with_role(images, "control") else "gallery"
    named = {outsiders if name == "outsiders" else name for name in names}
    return [role for role in ROLES if role in named or "all" in named]


def write_scores(path: Path, arrays: Mapping[str, NDArray], header: Json) -> None:
    with atomic_write(path) as temporary:
        temporary.write_bytes(save(dict(arrays), SCORES.metadata(header)))


@dataclass(frozen=True)
class SplitScores:
    """The scores of all the models of one split."""

    methods: dict[str, Scores]
    references: list[Scores]
    shadows: list[Scores]
    violations: dict[str, Scores]
    redrawn: list[Scores] = field(default_factory=list)  # shadows that deleted other classes
    diverged: dict[str, Json] = field(default_factory=dict)  # headers of baselines with no scores
    unchosen: dict[str, Json] = field(default_factory=dict)  # those of a sweep's other rows

    @classmethod
    def open(cls, paths: list[Path]) -> "SplitScores":
        """Group the files by their folders, which are named like the fields or `baselines`."""
        headers = {path: SCORES.read_header(path) for path in paths}
        diverged = {path: header for path, header in headers.items() if header.get("diverged")}
        unchosen = {path: header for path, header in headers.items() if header.get("unchosen")}
        scores = [Scores.open(path) for path in paths if path not in diverged | unchosen]
        for other in scores[1:]:
            if other.header["images"] != scores[0].header["images"]:
                raise InputError(
                    f"{other.path} and {scores[0].path} cover different images. "
                    "Score both models again on the same split.",
                    "different-images",
                )

        def folder(name: str) -> list[Scores]:
            return [model for model in scores if model.path.parent.name == name]

        def named(name: str) -> dict[str, Scores]:
            return {model.path.stem: model for model in folder(name)}

        return cls(
            named("methods") | named("baselines"),
            folder("references"),
            folder("shadows"),
            named("violations"),
            folder("redrawn"),
            {path.stem: header for path, header in diverged.items()},
            {path.stem: header for path, header in unchosen.items()},
        )

    @property
    def data(self) -> list[str]:
        """Return the digests of the image lists that any of these models depends on."""
        everyone = [
            *self.methods.values(),
            *self.references,
            *self.shadows,
            *self.redrawn,
            *self.violations.values(),
        ]
        return sorted({digest for model in everyone for digest in model.header["data"]})

"""This module opens a study's model files, such as Original or a baseline, like a release."""

from pathlib import Path

from torch import Tensor, nn

from mome.base.errors import InputError
from mome.base.files import digest_file
from mome.base.formats import header_of
from mome.models.network import join_features
from mome.models.weights import MODEL, digest_module, load_network
from mome.numerics.arithmetic import PORTABLE
from mome.release.folder import RELEASE, Description
from mome.switch.storage import PAYLOAD


class _Projected(nn.Module):
    """Some baselines project the embedding onto a subspace. The digest covers the projection."""

    projection: Tensor

    def __init__(self, trunk: nn.Module, projection: Tensor) -> None:
        super().__init__()
        self.trunk, self.widths = trunk, [len(projection)]
        self.register_buffer("projection", projection)

    @property
    def camera_embed(self) -> Tensor | None:
        return getattr(self.trunk, "camera_embed", None)

    def forward(self, images: Tensor, cameras: Tensor) -> list[Tensor]:
        features = self.trunk(images, cameras)[: len(self.trunk.widths)]  # type: ignore[arg-type]
        return [join_features(features) @ self.projection @ self.projection.T]


def _format_of(path: Path) -> str | None:
    header = header_of(path) if path.suffix == ".safetensors" and path.is_file() else None
    return str(header.get("format")).removeprefix("mome-") if isinstance(header, dict) else None


def is_payload(path: Path) -> bool:
    return _format_of(path) == PAYLOAD.name


def open_model(path: Path) -> tuple[Description, nn.Module]:
    """Return a description of the model, and the part of it that computes the embedding."""
    if (kind := _format_of(path)) == RELEASE.name:
        raise InputError(f"{path} is one file of a release. Name its folder.", "part-of-release")
    if kind != MODEL.name:
        raise InputError(
            f"{path} is not a release or a model. Name a folder such as results/release, or "
            "a file such as results/original/42/original.safetensors.",
            "not-a-release",
        )
    training = MODEL.read_header(path).get("training", {})
    if training.get("diverged"):
        raise InputError(
            f"{path} diverged in training. Lower its lr and rebuild it.", "model-diverged"
        )
    network = load_network(path)
    trunk, projection = network.trunk, network.projection
    if projection is not None:
        trunk = _Projected(trunk, projection)
    portable = training.get("runtime", {}).get("precision") == PORTABLE
    description = Description(
        **network.spec.model_dump(exclude={"identities"}),
        embedding_width=network.embedding_width,
        digest=digest_module(trunk),
        sha256=digest_file(path),
        uncertified="it is a study's model, not a release",
        resize="portable" if portable else "bicubic",
    )
    return description, trunk


def core_of(payload: Path) -> Path:
    """Find a payload's Core, which is beside it or in the study's `core/` folder for its split."""
    folder = payload.absolute().parent
    for place in (folder, folder.parent.parent / "core" / folder.name):
        if (core := place / "core.safetensors").is_file():
            return place if _format_of(core) == RELEASE.name else core
    raise InputError(
        f"{payload} is a payload, and its Core is not where a study keeps it. Name the Core or "
        "its release, and give this file as the payload.",
        "core-not-found",
    )

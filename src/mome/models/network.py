"""A trunk with one BNNeck head for each of its features."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mome.config.schema import Model, Section
from mome.data.manifest import Image, cameras_of, identities_of
from mome.models.transreid import TransReID


class Blueprint(Section):
    """All that is needed to build a network again. Rows are numbered by these lists of names."""

    model: Model
    height: int
    width: int
    identities: list[str]
    cameras: list[str]

    @classmethod
    def of(cls, model: Model, size: tuple[int, int], images: Sequence[Image]) -> "Blueprint":
        return cls(
            # Where the start came from may be a path on this machine; its digest is kept instead.
            model=model.model_copy(update={"pretrained": None}),
            height=size[0],
            width=size[1],
            identities=identities_of(images),
            cameras=cameras_of(images),
        )


class Output(NamedTuple):
    """Per branch, the global one first: the feature before its BNNeck, and the logits after."""

    features: list[Tensor]
    logits: list[Tensor]

    @property
    def embedding(self) -> Tensor:
        return embedding_of(self.features)


def embedding_of(features: Sequence[Tensor]) -> Tensor:
    """The retrieval feature: the local features together count as much as the global one."""
    whole, *parts = features
    return torch.cat([whole, *(part / len(parts) for part in parts)], dim=1)


def numbered(names: Iterable[str], known: Sequence[str]) -> Tensor:
    """Each name's place among the `known`, or -1."""
    place = {name: index for index, name in enumerate(known)}
    return torch.tensor([place.get(name, -1) for name in names], dtype=torch.int64)


class Head(nn.Module):
    def __init__(self, width: int, identities: int) -> None:
        super().__init__()
        self.neck = nn.BatchNorm1d(width)
        self.neck.register_parameter("bias", None)  # a BNNeck's shift is fixed at zero
        self.classifier = nn.Linear(width, identities, bias=False)
        nn.init.normal_(self.classifier.weight, std=0.001)

    def forward(self, feature: Tensor) -> Tensor:
        return self.classifier(self.neck(feature))


def build_trunk(blueprint: Blueprint, pretrained: Path | None = None) -> nn.Module:
    """A module from images and camera numbers to a list of features, with their `widths`."""
    size = (blueprint.height, blueprint.width)
    if blueprint.model.backbone == "transreid":
        return TransReID(blueprint.model.transreid, size, len(blueprint.cameras))
    from mome.models.timm_trunk import TimmTrunk  # importing timm takes seconds

    return TimmTrunk(blueprint.model, size, pretrained)


class Network(nn.Module):
    def __init__(self, blueprint: Blueprint, trunk: nn.Module | None = None) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.trunk = build_trunk(blueprint) if trunk is None else trunk
        widths: list[int] = self.trunk.widths  # type: ignore[assignment]
        self.heads = nn.ModuleList(Head(width, len(blueprint.identities)) for width in widths)

    def forward(self, images: Tensor, cameras: Tensor) -> Output:
        features = [feature.float() for feature in self.trunk(images, cameras)]
        with torch.autocast(images.device.type, enabled=False):
            logits = [head(feature) for head, feature in zip(self.heads, features, strict=True)]
        return Output(features, logits)

    def rows_in(self, wider: Blueprint) -> dict[str, Tensor]:
        """For each table with a row per name: this network's row for each of `wider`'s, or -1."""
        own = self.blueprint
        identities = numbered(wider.identities, own.identities)
        rows = {f"heads.{i}.classifier.weight": identities.clone() for i in range(len(self.heads))}
        if getattr(self.trunk, "camera_embed", None) is not None and wider.cameras != own.cameras:
            rows["trunk.camera_embed"] = numbered(wider.cameras, own.cameras)
        return rows

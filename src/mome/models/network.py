"""A network is a trunk (the backbone) with a classifier head on each of its features."""

from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mome.config.model import Model
from mome.config.section import Section
from mome.datasets.manifest import ImageRecord, cameras_of, identities_of
from mome.models.custom_trunk import CustomTrunk
from mome.models.transreid import TransReID


class ModelSpec(Section):
    """Describes a network well enough to rebuild it. The lists number its classes and cameras."""

    model: Model
    height: int
    width: int
    identities: list[str]
    cameras: list[str]

    @classmethod
    def of(cls, model: Model, size: tuple[int, int], images: Sequence[ImageRecord]) -> "ModelSpec":
        backbone = PurePath(model.backbone).name if model.is_custom else model.backbone
        return cls(
            # These two may be paths on this machine, so their digests are recorded instead.
            model=model.model_copy(update={"pretrained": None, "backbone": backbone}),
            height=size[0],
            width=size[1],
            identities=identities_of(images),
            cameras=cameras_of(images),
        )


class Output(NamedTuple):
    """Holds each branch's retrieval feature and logits, with the global branch first."""

    features: list[Tensor]
    logits: list[Tensor]
    extras: Sequence[Tensor] = ()  # Only the backbone's own loss reads these.

    @property
    def embedding(self) -> Tensor:
        return join_features(self.features)

    def is_finite(self) -> bool:
        return all(tensor.isfinite().all() for tensor in (*self.features, *self.logits))


def join_features(features: Sequence[Tensor]) -> Tensor:
    """Return the embedding, in which the local features together count as much as the global."""
    whole, *parts = features
    return torch.cat([whole, *(part / len(parts) for part in parts)], dim=1)


def index_names(names: Iterable[str], known: Sequence[str]) -> Tensor:
    """Return each name's index in `known`, or -1 if it is not there."""
    place = {name: index for index, name in enumerate(known)}
    return torch.tensor([place.get(name, -1) for name in names], dtype=torch.int64)


class ClassifierHead(nn.Module):
    def __init__(
        self, width: int, identities: int, *, neck: bool = True, bias: bool = False
    ) -> None:
        super().__init__()
        self.neck = nn.BatchNorm1d(width) if neck else nn.Identity()
        self.neck.register_parameter("bias", None)  # A BNNeck's shift is fixed at zero.
        self.classifier = nn.Linear(width, identities, bias=bias)
        if not bias:
            nn.init.normal_(self.classifier.weight, std=0.001)

    def forward(self, feature: Tensor) -> Tensor:
        return self.classifier(self.neck(feature))


def build_trunk(spec: ModelSpec, pretrained: Path | None = None) -> nn.Module:
    """Build a module that maps images and camera numbers to a list of features.

    Its `widths` are those of the features that get a head and form the embedding; any that follow
    them are extras. `pretrained` is for timm's backbones, which load their own weights.
    """
    trunk = _backbone(spec, pretrained)
    if spec.model.mirror:
        trunk.register_forward_hook(_with_mirror_image)  # A wrapper would rename its tensors.
    return trunk


def _with_mirror_image(
    trunk: nn.Module, inputs: tuple[Tensor, ...], features: list[Tensor]
) -> list[Tensor]:
    if trunk.training:
        return features
    images, *others = inputs
    mirrored = trunk.forward(images.flip(-1), *others)
    return [(a.float() + b.float()) / 2 for a, b in zip(features, mirrored, strict=True)]


def _backbone(spec: ModelSpec, pretrained: Path | None) -> nn.Module:
    model, size = spec.model, (spec.height, spec.width)
    if model.is_custom:
        return CustomTrunk(model, size)
    match model.backbone:  # The imports are late because timm and open_clip take seconds.
        case "transreid":
            return TransReID(model.transreid, size, len(spec.cameras))
        case "agw":
            from mome.models.agw import AGW

            return AGW(model.agw)
        case "clipreid":
            from mome.models.clipreid import CLIPReID

            return CLIPReID(model.clipreid, size)
        case "small_resnet":
            from mome.models.small_resnet import SmallResNet

            return SmallResNet(model.small_resnet)
    from mome.models.timm_trunk import TimmTrunk

    return TimmTrunk(model, size, pretrained)


class Network(nn.Module):
    prompts: Tensor | None  # CLIP-ReID keeps each identity's encoded prompt here.
    projection: Tensor | None  # LOFT confines the embedding to the span of these columns.

    def __init__(self, spec: ModelSpec, trunk: nn.Module | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.trunk = build_trunk(spec) if trunk is None else trunk
        widths: list[int] = self.trunk.widths  # type: ignore[assignment]
        self.embedding_width = sum(widths)
        model, classes = spec.model, len(spec.identities)
        classifies = model.task == "classification"
        neck = not classifies and model.backbone != "agw"  # AGW's neck is part of its trunk.
        self.heads = nn.ModuleList(
            ClassifierHead(width, classes, neck=neck, bias=classifies) for width in widths
        )
        prompted = model.backbone == "clipreid"
        self.register_buffer("prompts", torch.zeros(classes, widths[-1]) if prompted else None)
        self.register_buffer("projection", None)

    def forward(self, images: Tensor, cameras: Tensor) -> Output:
        outputs = [feature.float() for feature in self.trunk(images, cameras)]
        features, extras = outputs[: len(self.heads)], outputs[len(self.heads) :]
        with torch.autocast(images.device.type, enabled=False):
            if self.projection is not None:
                projected = join_features(features) @ self.projection @ self.projection.T
                whole, *parts = projected.split([feature.shape[1] for feature in features], dim=1)
                features = [whole, *(part * len(parts) for part in parts)]
            logits = [head(feature) for head, feature in zip(self.heads, features, strict=True)]
            if self.prompts is not None:
                extras.append(features[-1] @ self.prompts.T)
        return Output(features, logits, extras)

    def classifier_tables(self) -> list[str]:
        """Return the names of the parameters that have a row for each identity."""
        names = (name for name, _ in self.heads.named_parameters("heads"))
        return [name for name in names if ".classifier." in name]

    def row_mapping(self, wider: ModelSpec) -> dict[str, Tensor]:
        """Map `wider`'s classes and cameras to this network's, or to -1, for each such table."""
        identities = index_names(wider.identities, self.spec.identities)
        rows = {name: identities.clone() for name in self.classifier_tables()}
        has_cameras = getattr(self.trunk, "camera_embed", None) is not None
        if has_cameras and wider.cameras != self.spec.cameras:
            rows["trunk.camera_embed"] = index_names(wider.cameras, self.spec.cameras)
        return rows

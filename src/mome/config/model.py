"""The `model` section: a backbone, its start and its shape."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from mome.config.recipe import Recipe
from mome.config.section import Count, Natural, NonNegative, Positive, Section, Share, Text

OWN_BACKBONES = ("transreid", "agw", "clipreid", "small_resnet")

# With fewer, the backward pass of a strided 1 x 1 convolution crashes torch on AVX2 processors.
_FEWEST_CHANNELS = 8

Stages = Annotated[list[Count], Field(min_length=4, max_length=4)]


class TransReID(Section):
    width: Count = 768
    depth: Count = 12
    heads: Count = 12
    mlp_ratio: Count = 4
    patch: Count = 16
    stride: Count = 12
    drop_path: Share = 0.1
    camera_weight: NonNegative = 3.0
    parts: Natural = 4
    shift: Count = 5
    attention: Literal["fused", "auto"] = "fused"

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of heads, {self.heads}")
        return self


class Timm(Section):
    stages: Count | None = None
    last_stride: Literal[1, 2] = 2
    stripes: Count = 1
    options: dict[str, bool | int | float | str | list[int]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_start(self) -> Self:
        # Weights loaded this way would be a start that no fingerprint or certificate knows of.
        for name in self.options:
            if name.startswith(("pretrained", "checkpoint", "cache_dir")):
                raise ValueError(f"options may not hold {name}; name weights in model.pretrained")
        return self

    @model_validator(mode="after")
    def _stripes_have_a_grid(self) -> Self:
        if self.stripes > 1 and self.stages is None:
            raise ValueError("stripes are cut from a stage's feature map; set stages too")
        return self


class AGW(Section):
    blocks: Stages = [3, 4, 6, 3]
    width: Annotated[int, Field(ge=_FEWEST_CHANNELS // 4)] = 64
    non_local: Annotated[list[Natural], Field(min_length=4, max_length=4)] = [0, 2, 3, 0]
    inner_width: Count = 1
    centre_weight: NonNegative = 0.0005

    @model_validator(mode="after")
    def _non_local_blocks_fit(self) -> Self:
        if any(extra > own for extra, own in zip(self.non_local, self.blocks, strict=True)):
            raise ValueError("a stage cannot have more non_local blocks than blocks")
        return self


class Prompts(Section):
    tokens: Annotated[int, Field(ge=1, le=32)] = 4
    noun: Annotated[str, Field(pattern="^[a-z]{1,20}$")] = "person"
    batch_size: Annotated[int, Field(ge=2)] = 64
    recipe: Recipe = Recipe(
        epochs=120, optimizer="adam", lr=3.5e-4, weight_decay=1e-4, warmup=5 / 120
    )


class CLIPReID(Section):
    width: Count = 768
    depth: Count = 12
    heads: Count = 12
    patch: Count = 16
    projection: Count = 512
    text_width: Count = 512
    text_depth: Count = 12
    text_heads: Count = 8
    prompts: Prompts = Prompts()

    @model_validator(mode="after")
    def _heads_divide_widths(self) -> Self:
        if self.width % self.heads or self.text_width % self.text_heads:
            raise ValueError("width must be a multiple of heads, and text_width of text_heads")
        return self


class SmallResNet(Section):
    blocks: Stages = [2, 2, 2, 2]
    width: Annotated[int, Field(ge=_FEWEST_CHANNELS)] = 64
    stem_stride: Literal[1, 2] = 1


class Model(Section):
    backbone: Text
    task: Literal["reid", "classification"] = "reid"
    pretrained: Text | None = None
    mean: Annotated[list[float], Field(min_length=3, max_length=3)] = [0.485, 0.456, 0.406]
    std: Annotated[list[Positive], Field(min_length=3, max_length=3)] = [0.229, 0.224, 0.225]
    mirror: bool = False
    transreid: TransReID = TransReID()
    timm: Timm = Timm()
    agw: AGW = AGW()
    clipreid: CLIPReID = CLIPReID()
    small_resnet: SmallResNet = SmallResNet()
    options: dict[str, Any] = Field(default_factory=dict)  # of a user's own backbone
    source_digest: str | None = None  # of that backbone's file; a study fills it in

    @property
    def is_custom(self) -> bool:
        """Whether `backbone` is `FILE.py:FUNCTION`."""
        return ".py:" in self.backbone or self.backbone.endswith(".py")

    @model_serializer(mode="wrap")
    def _as_format_1(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A later setting is written only if used, or an earlier release's replay would differ."""
        return {key: value for key, value in dump(self).items() if key != "mirror" or value}

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.task == "classification" and self.backbone in ("agw", "clipreid"):
            raise ValueError(f"{self.backbone} is for re-identification; try small_resnet")
        if self.options and not self.is_custom:
            raise ValueError("options are for a backbone of your own; timm's are in timm.options")
        return self

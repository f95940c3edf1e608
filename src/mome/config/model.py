"""The `model` section, which gives the backbone, its shape and its initial weights."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mome.config.recipe import Recipe
from mome.config.section import (
    Count,
    Natural,
    NonNegative,
    Positive,
    RecordedSection,
    Section,
    Share,
    Text,
)

OWN_BACKBONES = ("transreid", "agw", "clipreid", "small_resnet")

# With fewer, the backward pass of a strided 1 x 1 convolution crashes torch on AVX2 processors.
_FEWEST_CHANNELS = 8

Stages = Annotated[list[Count], Field(min_length=4, max_length=4)]


class TransReID(Section):
    """The shape of the `transreid` backbone, a vision transformer."""

    width: Count = 768
    """The width of a token."""
    depth: Count = 12
    """The number of blocks."""
    heads: Count = 12
    """The number of attention heads."""
    mlp_ratio: Count = 4
    """The width of each MLP, as a multiple of `width`."""
    patch: Count = 16
    """The side of a patch, in pixels."""
    stride: Count = 12
    """The distance between patches. They overlap if it is below `patch`."""
    drop_path: Share = 0.1
    """The last block's rate of stochastic depth."""
    camera_weight: NonNegative = 3.0
    """The weight of the camera embedding, or 0 for none."""
    parts: Natural = 4
    """The number of jigsaw branches, or 0 for none."""
    shift: Count = 5
    """How far the jigsaw rotates the patches."""
    attention: Literal["fused", "auto"] = "fused"
    """`auto` uses plain products in bf16 on a CPU, which are faster but give other bytes."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of heads, {self.heads}")
        return self


class Timm(Section):
    """How a timm backbone is adapted."""

    stages: Count | None = None
    """The network is cut after this many stages."""
    last_stride: Literal[1, 2] = 2
    """The stride of the last stage. 1 keeps its resolution."""
    stripes: Count = 1
    """The number of horizontal stripes to pool and concatenate. It needs `stages`."""
    options: dict[str, bool | int | float | str | list[int]] = Field(default_factory=dict)
    """Arguments for `timm.create_model`, such as `drop_path_rate`."""

    @model_validator(mode="after")
    def _options_load_no_weights(self) -> Self:
        # No cache key or certificate would know of initial weights that timm loaded itself.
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
    """The shape of the `agw` backbone, a ResNet with non-local blocks."""

    blocks: Stages = [3, 4, 6, 3]
    """The number of blocks in each stage."""
    width: Annotated[int, Field(ge=_FEWEST_CHANNELS // 4)] = 64
    """The width of the first stage."""
    non_local: Annotated[list[Natural], Field(min_length=4, max_length=4)] = [0, 2, 3, 0]
    """How many of each stage's last blocks are followed by a non-local block."""
    inner_width: Count = 1
    """The width of a non-local block."""
    centre_weight: NonNegative = 0.0005
    """The weight of the centre loss."""

    @model_validator(mode="after")
    def _non_local_blocks_fit(self) -> Self:
        if any(n > most for n, most in zip(self.non_local, self.blocks, strict=True)):
            raise ValueError("a stage cannot have more non_local blocks than blocks")
        return self


class Prompts(Section):
    """CLIP-ReID's first stage, which learns a text prompt for each identity."""

    tokens: Annotated[int, Field(ge=1, le=32)] = 4
    """The number of learned tokens in a prompt."""
    noun: Annotated[str, Field(pattern="^[a-z]{1,20}$")] = "person"
    """The word that ends each prompt."""
    batch_size: Annotated[int, Field(ge=2)] = 64
    """The number of images in a batch."""
    recipe: Recipe = Recipe(
        epochs=120, optimizer="adam", lr=3.5e-4, weight_decay=1e-4, warmup=5 / 120
    )
    """The recipe that trains the prompts."""


class CLIPReID(Section):
    """The shape of the `clipreid` backbone."""

    width: Count = 768
    """The width of the image encoder."""
    depth: Count = 12
    """The depth of the image encoder."""
    heads: Count = 12
    """The image encoder's attention heads."""
    patch: Count = 16
    """The side of a patch, in pixels."""
    projection: Count = 512
    """The width of the space that images and text share."""
    text_width: Count = 512
    """The width of the text encoder."""
    text_depth: Count = 12
    """The depth of the text encoder."""
    text_heads: Count = 8
    """The text encoder's attention heads."""
    prompts: Prompts = Prompts()

    @model_validator(mode="after")
    def _heads_divide_widths(self) -> Self:
        if self.width % self.heads or self.text_width % self.text_heads:
            raise ValueError("width must be a multiple of heads, and text_width of text_heads")
        return self


class SmallResNet(Section):
    """The shape of the `small_resnet` backbone, a ResNet-18 for small images."""

    blocks: Stages = [2, 2, 2, 2]
    """The number of blocks in each stage."""
    width: Annotated[int, Field(ge=_FEWEST_CHANNELS)] = 64
    """The width of the first stage."""
    stem_stride: Literal[1, 2] = 1
    """The stride of the first convolution."""


class Model(RecordedSection):
    """The network that every method trains."""

    backbone: Text
    """`transreid`, `agw`, `clipreid`, `small_resnet`, a timm model, or `FILE.py:FUNCTION`."""
    task: Literal["reid", "classification"] = "reid"
    """The CIFAR and TinyImageNet formats need `classification`."""
    pretrained: Text | None = None
    """The initial weights: a Hugging Face repository, optionally with `@REVISION`; a local copy
    of one; a `.safetensors` or `.pth` file; or the folder of a certified release."""
    mean: Annotated[list[float], Field(min_length=3, max_length=3)] = [0.485, 0.456, 0.406]
    """The mean of each colour channel, for normalising pixels."""
    std: Annotated[list[Positive], Field(min_length=3, max_length=3)] = [0.229, 0.224, 0.225]
    """The standard deviation of each colour channel."""
    mirror: bool = False
    """Whether to average each embedding with its mirror image's, which doubles the cost."""
    transreid: TransReID = TransReID()
    timm: Timm = Timm()
    agw: AGW = AGW()
    clipreid: CLIPReID = CLIPReID()
    small_resnet: SmallResNet = SmallResNet()
    options: dict[str, Any] = Field(default_factory=dict)
    """The settings of your own backbone."""
    source_digest: str | None = None
    """The digest of your own backbone's file. mome fills this in."""

    ADDED_LATER = ("mirror",)

    @property
    def is_custom(self) -> bool:
        """Whether `backbone` is `FILE.py:FUNCTION`."""
        return ".py:" in self.backbone or self.backbone.endswith(".py")

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.task == "classification" and self.backbone in ("agw", "clipreid"):
            raise ValueError(f"{self.backbone} is for re-identification; try small_resnet")
        if self.options and not self.is_custom:
            raise ValueError("options are for a backbone of your own; timm's are in timm.options")
        return self

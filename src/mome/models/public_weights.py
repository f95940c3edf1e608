"""Loads public weights into the backbones that do not come from timm."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from mome.config.model import Model
from mome.models.state_dicts import StateDictReader
from mome.models.transreid import Block, TransReID

# These give the file's name for each layer of a block. Several names are parts of one layer.
_TIMM_BLOCK = {"qkv": ["attn.qkv"], "proj": ["attn.proj"], "fc1": ["mlp.fc1"], "fc2": ["mlp.fc2"]}
_TRANSFORMERS_BLOCK = {
    "norm1": ["layernorm_before"],
    "qkv": [f"attention.attention.{part}" for part in ("query", "key", "value")],
    "proj": ["attention.output.dense"],
    "norm2": ["layernorm_after"],
    "fc1": ["intermediate.dense"],
    "fc2": ["output.dense"],
}


def pretrained_state_dict(tensors: Mapping[str, Tensor], model: Model) -> StateDictReader:
    remedy = f"Name weights of this architecture, or correct the settings of {model.backbone}."
    return StateDictReader(tensors, "model.pretrained", remedy)


@torch.no_grad()
def fill_block(
    block: Block, file: StateDictReader, prefix: str, layout: Mapping[str, list[str]] = _TIMM_BLOCK
) -> None:
    for name, parameter in block.named_parameters():
        layer, leaf = name.split(".")
        sources = layout.get(layer, [layer])
        for source, part in zip(sources, parameter.chunk(len(sources)), strict=True):
            part.copy_(file.take(f"{prefix}{source}.{leaf}", part.shape))


@torch.no_grad()
def load_public_weights(trunk: nn.Module, tensors: Mapping[str, Tensor], model: Model) -> None:
    file = pretrained_state_dict(tensors, model)
    if isinstance(trunk, TransReID):
        _load_vit(trunk, file)
    elif model.backbone == "agw":  # The file is a plain ResNet. AGW's additions stay random.
        file.fill(trunk.get_submodule("net"), "")
        file.refuse_rest("fc.")
    elif model.backbone == "clipreid":
        visual, name = trunk.get_submodule("visual"), "positional_embedding"
        file.fill(visual, "visual.", skip=[name])
        positions = visual.get_parameter(name)
        positions.copy_(file.positions(f"visual.{name}", positions, visual.grid_size))  # type: ignore[arg-type]
        file.refuse_rest(*(name for name in tensors if not name.startswith("visual.")))
    else:
        file.fill(trunk.get_submodule("net") if model.is_custom else trunk, "")
        file.refuse_rest()


def _load_vit(trunk: TransReID, file: StateDictReader) -> None:
    """Load a ViT saved by timm or transformers. Both branches copy its last block.

    TransReID has no distillation token, so that of a distilled DeiT is left out.
    """
    root = next((r for r in ("vit.", "deit.") if f"{r}embeddings.cls_token" in file.tensors), "")
    distillation = ("dist_token", f"{root}embeddings.distillation_token")
    tokens = 1 + any(name in file.tensors for name in distillation)
    if f"{root}embeddings.cls_token" in file.tensors:
        layout, blocks, norm = _TRANSFORMERS_BLOCK, f"{root}encoder.layer.", f"{root}layernorm."
        token, positions, patches = (
            f"{root}embeddings.{name}"
            for name in ("cls_token", "position_embeddings", "patch_embeddings.projection.")
        )
    else:
        layout, blocks, norm = _TIMM_BLOCK, "blocks.", "norm."
        token, positions, patches = "cls_token", "pos_embed", "patch_embed.proj."
    trunk.cls_token.copy_(file.take(token, trunk.cls_token.shape))
    trunk.pos_embed.copy_(file.positions(positions, trunk.pos_embed, trunk.grid, tokens))
    file.fill(trunk.patch_embed, patches)
    for number, block in enumerate(trunk.blocks):
        assert isinstance(block, Block)
        fill_block(block, file, f"{blocks}{number}.", layout)
    for branch in filter(None, (trunk.whole, trunk.local)):
        fill_block(branch.block, file, f"{blocks}{len(trunk.blocks)}.", layout)
        file.fill(branch.norm, norm)
    heads = ("head", "pre_logits.", "classifier.", "cls_classifier.", "distillation_classifier.")
    file.refuse_rest(*heads, *distillation, f"{root}pooler.")

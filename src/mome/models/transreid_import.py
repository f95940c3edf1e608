"""Reads a checkpoint from the TransReID repository into one of our networks."""

from pathlib import Path

import torch

from mome.base.errors import InputError
from mome.config.data import Data
from mome.config.model import Model
from mome.config.values import overridden
from mome.datasets.manifest import with_viewpoint
from mome.datasets.viewpoints import CAMERAS, VIEWPOINTS
from mome.models.network import ModelSpec, Network
from mome.models.public_weights import fill_block
from mome.models.state_dicts import StateDictReader, read_state_dict
from mome.models.transreid import Block, TransReID

_VIT_BASE = (768, 12, 4, 12)  # ViT-B and DeiT-B have this width, depth, MLP ratio and heads.
_STATISTICS = [0.5, 0.5, 0.5]


@torch.no_grad()
def read_transreid(path: Path, model: Model, data: Data, *, heads_given: bool) -> Network:
    """Take the stride, shift and camera weight from the settings, since the file lacks them.

    The file does not name its classes either, so they are numbered. Nor does it tell the number
    of attention heads, which the user must have given unless the model is a ViT-B.
    """
    if model.backbone != "transreid":
        raise InputError(
            f"model.backbone is {model.backbone}, but a TransReID checkpoint needs transreid. "
            "Use a preset such as market or veri."
        )
    remedy = "Check that the preset, the image size and model.transreid match its training."
    file = StateDictReader(read_state_dict(path), str(path), remedy)
    vit, jigsaw = model.transreid, any(name.startswith("b1.") for name in file.tensors)
    file.take("base.cls_token", (1, 1, vit.width))
    has_cameras = "base.sie_embed" in file.tensors
    cameras = file.take("base.sie_embed", (None, 1, vit.width)) if has_cameras else None
    if cameras is not None and not vit.camera_weight:
        raise file.problem("it has base.sie_embed, but model.transreid.camera_weight is 0")
    shape = {
        "transreid.parts": vit.parts if jigsaw else 0,
        "transreid.camera_weight": 0.0 if cameras is None else vit.camera_weight,
    }
    overrides = {"pretrained": None, "mean": _STATISTICS, "std": _STATISTICS, **shape}
    count = len(file.take("classifier.weight", (None, vit.width)))
    spec = ModelSpec(
        model=overridden(model, overrides),
        height=data.height,
        width=data.width,
        identities=[str(row) for row in range(count)],
        cameras=_camera_names(0 if cameras is None else len(cameras), data),
    )
    with torch.random.fork_rng(devices=[]):
        network = Network(spec)
    trunk = network.trunk
    assert isinstance(trunk, TransReID)

    for name in ("cls_token", "pos_embed"):
        table = trunk.get_parameter(name)
        table.copy_(file.take(f"base.{name}", table.shape))
    if cameras is not None and trunk.camera_embed is not None:
        trunk.camera_embed.copy_(cameras[:, 0])
    file.fill(trunk.patch_embed, "base.patch_embed.proj.")
    for number, block in enumerate(trunk.blocks):
        assert isinstance(block, Block)
        fill_block(block, file, f"base.blocks.{number}.")
    last = f"base.blocks.{len(trunk.blocks)}."  # The jigsaw module leaves this block unused.
    sources = [("b1.0.", "b1.1."), ("b2.0.", "b2.1.")] if jigsaw else [(last, "base.norm.")]
    for branch, (body, norm) in zip((trunk.whole, trunk.local), sources, strict=False):
        if branch is not None:
            fill_block(branch.block, file, body)
            file.fill(branch.norm, norm)
    shifts = []  # The repository freezes the BNNecks' shifts at zero.
    for number, head in enumerate(network.heads):
        suffix = f"_{number}." if number else "."
        file.fill(head.get_submodule("neck"), f"bottleneck{suffix}")
        file.fill(head.get_submodule("classifier"), f"classifier{suffix}")
        shifts.append(f"bottleneck{suffix}bias")
    file.refuse_rest(last, "base.norm.", "base.fc.", *shifts)
    if not heads_given and (vit.width, vit.depth, vit.mlp_ratio, vit.heads) != _VIT_BASE:
        raise InputError(
            f"{path} does not record its number of attention heads, and a wrong number gives a "
            "wrong model. Give `mome import` --set model.transreid.heads=N. DeiT-S, which is 384 "
            "wide, has 6.",
            "heads-unknown",
        )
    return network.eval()


def _camera_names(count: int, data: Data) -> list[str]:
    """Name the cameras from 1, as file names do. VeRi-776 has one for each viewpoint of each."""
    if data.format == "veri" and count > CAMERAS and count % VIEWPOINTS == 0:
        pairs = (divmod(row, VIEWPOINTS) for row in range(count))
        return [with_viewpoint(str(camera + 1), view) for camera, view in pairs]
    return [str(row + 1) for row in range(count)]

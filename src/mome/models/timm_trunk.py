"""Wraps any timm backbone, and pools it to one feature over the image or stripe by stripe."""

from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from mome.base.errors import InputError, suggest
from mome.config.model import OWN_BACKBONES, Model
from mome.numerics.dispatch import Unportable

_CANNOT_BUILD = (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


class TimmTrunk(nn.Module):
    def __init__(self, settings: Model, size: tuple[int, int], weights: Path | None) -> None:
        super().__init__()
        name, stages = settings.backbone, settings.timm.stages
        if not timm.is_model(name):
            hint = suggest(name.lower(), [*OWN_BACKBONES, *timm.list_models()])
            raise InputError(
                f"model.backbone: {name!r} is not {', '.join(OWN_BACKBONES)}, a timm model or "
                f"FILE.py:FUNCTION.{hint or ' See timm.list_models().'}",
                "unknown-backbone",
            )
        self.stripes = settings.timm.stripes
        options: dict[str, Any] = {"num_classes": 0, **settings.timm.options}
        if weights is not None:
            overlay = {"file": str(weights), "custom_load": False}
            options |= {"pretrained": True, "pretrained_cfg_overlay": overlay}
        try:
            config = timm.models.get_pretrained_cfg(name)
            if config is not None and config.fixed_input_size:
                options.setdefault("img_size", size)
            if stages is not None:
                last = _stage_index(name, stages, options)
                options |= {"features_only": True, "out_indices": last}
            self.net = timm.create_model(name, **options)
            if weights is not None:
                _check_loaded(self.net, weights)
            if settings.timm.last_stride == 1:
                self._keep_last_resolution()
            with torch.no_grad():
                self.widths = [self.eval()(torch.zeros(2, 3, *size))[0].shape[1]]
        except Unportable:
            raise
        except _CANNOT_BUILD as error:
            source = " from the weights in model.pretrained" if weights else ""
            cause = " ".join(str(error).split())[:300]
            raise InputError(
                f"model.backbone: timm cannot build {name} for {size[0]} x {size[1]} images"
                f"{source} ({cause}). Check model.timm, model.pretrained and the image size.",
                "backbone-cannot-build",
            ) from None
        self.train()

    def forward(self, images: Tensor, cameras: Tensor | None = None) -> list[Tensor]:
        output = self.net(images)
        if isinstance(output, Tensor):
            return [output]
        channels_last = getattr(self.net, "output_fmt", "NCHW") == "NHWC"
        grid = output[-1] if channels_last else output[-1].permute(0, 2, 3, 1)
        if grid.shape[1] % self.stripes:  # Two stripes then share a row, each in proportion.
            grid = grid[:, :, None].expand(-1, -1, self.stripes, -1, -1).flatten(1, 2)
        return [grid.float().unflatten(1, (self.stripes, -1)).mean((2, 3)).flatten(1)]

    def _keep_last_resolution(self) -> None:
        info: Any = self.net.feature_info
        last = info.get_dicts()[-1] if hasattr(info, "get_dicts") else info[-1]
        modules = dict(self.net.named_modules())
        stage = modules.get(last["module"]) or modules[last["module"].replace(".", "_")]
        halving = [m for m in stage.modules() if isinstance(m, nn.Conv2d) and m.stride == (2, 2)]
        if not halving:
            raise RuntimeError("last_stride is 1, but its last stage has no strided convolution")
        for convolution in halving:
            convolution.stride = (1, 1)


def _check_loaded(net: nn.Module, weights: Path) -> None:
    """Refuse the wrong file, which timm would ignore for some families of models."""
    # Values are compared, since cutting a network after a stage renames its tensors.
    offered = {tuple(t.flatten()[:4].tolist()) for t in load_file(weights).values()}
    matrices = [parameter for parameter in net.parameters() if parameter.ndim > 1]
    loaded = sum(tuple(matrix.flatten()[:4].tolist()) in offered for matrix in matrices)
    if 2 * loaded < len(matrices):
        raise RuntimeError(f"only {loaded} of its {len(matrices)} weight matrices are in the file")


def _stage_index(name: str, stages: int, options: dict[str, Any]) -> tuple[int]:
    """Return timm's index of the last stage, allowing for families that list the stem first."""
    shape = {key: value for key, value in options.items() if not key.startswith("pretrained")}
    with torch.device("meta"):
        info: Any = timm.create_model(name, features_only=True, **shape).feature_info
    skipped = int(info.info[0]["reduction"] == 2)
    if stages + skipped > len(info.info):
        raise RuntimeError(f"stages is {stages}, but it has {len(info.info) - skipped}")
    return (stages - 1 + skipped,)

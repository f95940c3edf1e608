"""Wraps any timm backbone, and pools it to one feature over the image or stripe by stripe."""

from pathlib import Path
from typing import Any
from unittest.mock import patch

import timm
import torch
from torch import Tensor, nn

from mome.base.errors import InputError, format_list, suggest
from mome.config.model import OWN_BACKBONES, Model
from mome.numerics.dispatch import Unportable

_HEADS = ("head.", "head_dist.", "fc.", "classifier.", "pre_logits.")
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


def require_fit(settings: Model, size: tuple[int, int], weights: Path) -> None:
    """Refuse weights that leave any tensor of the trunk unset, or that are of another model.

    timm loads leniently whenever it drops the classifier, and does not return what it skipped. So
    this watches the call that it makes.
    """
    load, missing, unexpected = nn.Module.load_state_dict, dict[Tensor, str](), list[str]()

    def watched_load(module: nn.Module, tensors: Any, *_: Any, **__: Any) -> Any:
        skipped = load(module, tensors, strict=False)
        targets = module.state_dict(keep_vars=True)
        missing.update({targets[name]: name for name in skipped.missing_keys})
        unexpected.extend(skipped.unexpected_keys)
        return skipped

    with patch.object(nn.Module, "load_state_dict", watched_load):
        trunk = TimmTrunk(settings, size, weights)
    # The file may lack a stage that was cut off, and may hold the head of the complete model.
    unset = [missing[t] for t in trunk.state_dict(keep_vars=True).values() if t in missing]
    if unexpected:
        with torch.device("meta"):
            complete = timm.create_model(settings.backbone, **settings.timm.options)  # type: ignore[arg-type]
        known = complete.state_dict().keys() | dict(complete.named_buffers()).keys()
        unexpected = [n for n in unexpected if n not in known and not n.startswith(_HEADS)]
    problems = [f"lacks {format_list(unset, 3)}"] * bool(unset)
    problems += [f"also holds {format_list(unexpected, 3)}"] * bool(unexpected)
    if problems:
        raise InputError(
            f"model.pretrained does not fit {settings.backbone}: it {', and '.join(problems)}. "
            "Name weights of this architecture, or correct model.backbone and model.timm.",
            "weights-mismatch",
        )


def _stage_index(name: str, stages: int, options: dict[str, Any]) -> tuple[int]:
    """Return timm's index of the last stage, allowing for families that list the stem first."""
    shape = {key: value for key, value in options.items() if not key.startswith("pretrained")}
    with torch.device("meta"):
        info: Any = timm.create_model(name, features_only=True, **shape).feature_info
    skipped = int(info.info[0]["reduction"] == 2)
    if stages + skipped > len(info.info):
        raise RuntimeError(f"stages is {stages}, but it has {len(info.info) - skipped}")
    return (stages - 1 + skipped,)

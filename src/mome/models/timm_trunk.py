"""Any timm backbone, pooled to one feature."""

from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from mome.config.schema import Model
from mome.errors import InputError, suggest


class TimmTrunk(nn.Module):
    def __init__(self, settings: Model, size: tuple[int, int], weights: Path | None) -> None:
        super().__init__()
        name, stages = settings.backbone, settings.timm.stages
        if not timm.is_model(name):
            raise InputError(
                f"model.backbone: {name!r} is neither transreid nor a timm model."
                + (suggest(name, ["transreid", *timm.list_models()]) or " See timm.list_models().")
            )
        options: dict[str, Any] = {"num_classes": 0, **settings.timm.options}
        if weights is not None:
            options |= {"pretrained": True, "pretrained_cfg_overlay": _from_file(weights)}
        try:
            config = timm.models.get_pretrained_cfg(name)
            if config is not None and config.fixed_input_size:
                options.setdefault("img_size", size)
            if stages is not None:
                options |= {
                    "features_only": True,
                    "out_indices": _stage_index(name, stages, options),
                }
            self.net = timm.create_model(name, **options)
            if settings.timm.last_stride == 1:
                self._keep_last_resolution()
            with torch.no_grad():
                self.widths = [self.eval()(torch.zeros(2, 3, *size))[0].shape[1]]
        except (AssertionError, AttributeError, LookupError, RuntimeError, TypeError) as error:
            start = " from the weights in model.pretrained" if weights else ""
            cause = " ".join(str(error).split())[:300]
            raise InputError(
                f"model.backbone: timm cannot build {name} for {size[0]} x {size[1]} images"
                f"{start} ({cause}). Check model.timm, model.pretrained and the image size."
            ) from None
        self.train()

    def forward(self, images: Tensor, cameras: Tensor | None = None) -> list[Tensor]:
        output = self.net(images)
        if isinstance(output, Tensor):
            return [output]
        channels_last = getattr(self.net, "output_fmt", "NCHW") == "NHWC"
        return [output[-1].float().mean((1, 2) if channels_last else (2, 3))]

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


def _from_file(weights: Path) -> dict[str, Any]:
    return {"file": str(weights), "custom_load": False}


def _stage_index(name: str, stages: int, options: dict[str, Any]) -> tuple[int]:
    """timm lists the stem's output first for some families; stages are counted after it."""
    shape = {key: value for key, value in options.items() if not key.startswith("pretrained")}
    with torch.device("meta"):
        info: Any = timm.create_model(name, features_only=True, **shape).feature_info
    skipped = int(info.info[0]["reduction"] == 2)
    if stages + skipped > len(info.info):
        raise RuntimeError(f"stages is {stages}, but it has {len(info.info) - skipped}")
    return (stages - 1 + skipped,)

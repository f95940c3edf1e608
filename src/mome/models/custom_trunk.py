"""Wraps a user's own backbone, which is any module that maps each image to one feature."""

from pathlib import Path

import torch
from torch import Tensor, nn

from mome.base.errors import InputError
from mome.config.model import Model
from mome.engine import custom
from mome.numerics.dispatch import Unportable


class CustomTrunk(nn.Module):
    def __init__(self, settings: Model, size: tuple[int, int]) -> None:
        super().__init__()
        file, _, name = settings.backbone.rpartition(":")
        path = custom.require_trusted(settings.source_digest, "the backbone", Path(file).name)
        build = custom.load_function(path, name)
        options = custom.arguments_for(build, 2, settings.options, "model.options")
        where = f"model.backbone: {name} in {path}"
        with custom.blaming(path):
            self.net = build(*size, **options)
        if not isinstance(self.net, nn.Module):
            message = f"{where} must return a torch module, not {type(self.net).__name__}."
            raise InputError(message, "backbone-cannot-build")
        try:
            with custom.blaming(path), torch.no_grad():
                output = self.net.eval()(torch.zeros(2, 3, *size))
        except Unportable:
            raise
        except (RuntimeError, TypeError, ValueError) as error:
            cause = " ".join(str(error).split())[:300]
            message = f"{where} fails on {size[0]} x {size[1]} images ({cause})"
            raise InputError(message, "backbone-cannot-build") from None
        if not isinstance(output, Tensor) or output.ndim != 2 or len(output) != 2:
            actual = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise InputError(
                f"{where} must map 2 images to a tensor of shape (2, width), not {actual}. "
                "Pool and flatten its output.",
                "backbone-output-shape",
            )
        self.widths = [output.shape[1]]
        self.train()

    def forward(self, images: Tensor, cameras: Tensor | None = None) -> list[Tensor]:
        return [self.net(images)]

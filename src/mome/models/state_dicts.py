"""Reads state dicts that other programs saved, and copies them into modules tensor by tensor."""

import math
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mome.base.errors import InputError
from mome.models.weights import read_tensors


def is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".safetensors" or file.read(9)[8:] == b"{"


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """Read a state dict, bare or under `model` or `state_dict`. Only tensors are unpickled."""
    if not path.is_file():
        raise InputError(f"there is no checkpoint file {path}. Correct the path.", "missing-file")
    content: Any
    if is_safetensors(path):
        content = read_tensors(path)
    else:
        try:
            with warnings.catch_warnings(action="ignore"):
                content = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # The archive reader and the unpickler raise many kinds.
            raise InputError(
                f"{path} cannot be read as plain tensors ({type(error).__name__}): it is "
                "truncated, or holds Python objects, which are never unpickled. Fetch it again, "
                "or save the model's state_dict() alone.",
                "weights-unreadable",
            ) from None
    for key in ("model", "state_dict"):
        if isinstance(content, Mapping) and isinstance(content.get(key), Mapping):
            content = content[key]
    items = content.items() if isinstance(content, Mapping) else ()
    tensors = {str(n).removeprefix("module."): t for n, t in items if isinstance(t, Tensor)}
    if not tensors:
        raise InputError(f"{path} is not a state dict. Save one.", "weights-unreadable")
    require_finite(tensors, path)
    return tensors


def require_finite(tensors: Mapping[str, Tensor], source: Path) -> None:
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            message = f"{source}: the tensor {name} holds NaN or infinity. Use other weights."
            raise InputError(message, "weights-not-finite")


class StateDictReader:
    """Hands out a state dict's tensors, and refuses any that is missing, misshapen or left over."""

    def __init__(self, tensors: Mapping[str, Tensor], source: str, remedy: str) -> None:
        self.tensors, self._source, self._remedy = tensors, source, remedy
        self._taken: set[str] = set()

    def problem(self, what: str) -> InputError:
        return InputError(f"{self._source}: {what}. {self._remedy}", "weights-mismatch")

    def take(self, name: str, shape: Collection[int | None]) -> Tensor:
        """Return the tensor of this name and shape, where `None` allows any length."""
        if name not in self.tensors:
            raise self.problem(f"there is no tensor {name}")
        tensor = self.tensors[name]
        sides = zip(shape, tensor.shape, strict=False)
        if tensor.ndim != len(shape) or any(side not in (None, size) for side, size in sides):
            wanted = " x ".join("N" if side is None else str(side) for side in shape)
            actual = " x ".join(map(str, tensor.shape))
            raise self.problem(f"{name} is {actual}, where the model has {wanted}")
        self._taken.add(name)
        return tensor

    @torch.no_grad()
    def fill(self, module: nn.Module, prefix: str, skip: Collection[str] = ()) -> None:
        """Copy in each of the module's tensors, which the file has under `prefix`."""
        for name, tensor in module.state_dict().items():
            counter = name.endswith("num_batches_tracked")  # Old files lack it, and it is unused.
            if name not in skip and not (counter and prefix + name not in self.tensors):
                tensor.copy_(self.take(prefix + name, tensor.shape))

    def positions(self, name: str, like: Tensor, grid: tuple[int, int], tokens: int = 1) -> Tensor:
        """Resize a square position embedding to `grid`.

        The file's grid follows `tokens` other positions, of which only the class token's is kept.
        """
        table = self.take(name, [*like.shape[:-2], None, like.shape[-1]]).float().flatten(0, -2)
        patches = len(table) - tokens
        if patches < 1 or (side := math.isqrt(patches)) ** 2 != patches:
            raise self.problem(f"{name} has {patches} positions for patches, not a square grid")
        square = table[tokens:].T.reshape(1, -1, side, side)
        resized = functional.interpolate(square, grid, mode="bilinear", align_corners=False)
        return torch.cat([table[:1], resized.flatten(2)[0].T]).reshape(like.shape)

    def refuse_rest(self, *unused: str) -> None:
        """Refuse any tensor that was not taken, unless its name has an `unused` prefix."""
        for name in self.tensors:
            if name not in self._taken and not name.startswith(unused):
                raise self.problem(f"the model has no place for the tensor {name}")

"""A release as a module."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from mome.data.augment import Normalise
from mome.data.decode import decode
from mome.errors import InputError
from mome.models.network import embedding_of, numbered
from mome.models.weights import digest_module
from mome.release.folder import Description, Release
from mome.switch.storage import load_payload
from mome.switch.switch import Mode, Payload, Switch, checked_mode

PathLike = str | os.PathLike[str]


class Embedder(nn.Module):
    """From images to retrieval embeddings, which are compared by cosine.

    Full, where there is one, is merged into a trunk of its own, so either mode costs one plain
    forward pass.
    """

    def __init__(
        self,
        description: Description,
        core: nn.Module,
        full: nn.Module | None = None,
        full_cameras: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.description, self.core, self.full = description, core, full
        self._cameras = {"core": description.cameras, "full": list(full_cameras)}
        self._mode: Mode = "core"

    @property
    def mode(self) -> Mode:
        return self._mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        if checked_mode(mode) == "full" and self.full is None:
            raise InputError("Full needs its payload: use mome.load(release, payload=FILE).")
        self._mode = mode

    @property
    def trunk(self) -> nn.Module:
        return self.full if self.full is not None and self._mode == "full" else self.core

    @property
    def cameras(self) -> list[str]:
        """Those with an embedding in this mode. Any other adds zero."""
        embeds = getattr(self.trunk, "camera_embed", None) is not None
        return self._cameras[self._mode] if embeds else []

    def preprocess(self, files: Iterable[PathLike]) -> Tensor:
        """Decode, resize and normalise image files as training did, onto the module's device."""
        own, device = self.description, next(self.parameters()).device
        pixels = [
            decode(path.read_bytes(), path, own.height, own.width) for path in map(Path, files)
        ]
        normalise = Normalise(own.model.mean, own.model.std, device)
        return normalise(torch.from_numpy(np.stack(pixels)).to(device))

    def forward(
        self, images: Tensor, cameras: Iterable[str | int] | Tensor | None = None
    ) -> Tensor:
        """`images` are normalised, batch x 3 x height x width. `cameras` are names, not rows."""
        shape = (3, self.description.height, self.description.width)
        if images.shape[1:] != shape or not images.is_floating_point():
            raise InputError(
                f"images must be floats of shape (batch, {', '.join(map(str, shape))}), not "
                f"{images.dtype} {tuple(images.shape)}. `preprocess` makes them from files."
            )
        if cameras is None:
            rows = images.new_full(images.shape[:1], -1, dtype=torch.int64)
        else:
            names = cameras.tolist() if isinstance(cameras, Tensor) else cameras
            rows = numbered(map(str, names), self.cameras).to(images.device)
            if len(rows) != len(images):
                raise InputError(f"{len(images)} images need as many cameras, not {len(rows)}.")
        return embedding_of(self.trunk(images, rows))


def load(release: PathLike, payload: PathLike | None = None) -> Embedder:
    """Open a release, on the CPU, frozen, in evaluation mode and in Core mode.

    With `payload`, a file from `cotrain` or `consolidate`, `.mode` can be set to `"full"`.
    """
    opened = Release.open(Path(release))
    with torch.random.fork_rng(devices=[]):
        core = opened.trunk()
    if payload is None:
        model = Embedder(opened.description, core)
    else:
        terms, blueprint = load_payload(Path(payload), "trunk", digest_module(core))
        inside = [term for term in terms if term.target.startswith("trunk.")]
        for term in inside:
            term.target = term.target.removeprefix("trunk.")
        full = Switch(core, Payload(inside)).merge()
        model = Embedder(opened.description, core, full, blueprint.cameras)
    model.to(memory_format=torch.channels_last)
    return model.requires_grad_(False).eval()

"""A release as a module."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from mome.base.errors import InputError
from mome.base.files import PathLike
from mome.config.model import Model
from mome.config.params import load_settings
from mome.datasets.decode import decode
from mome.engine.custom import locate, trust
from mome.models.network import embedding_of, numbered
from mome.models.weights import digest_module
from mome.release.folder import Description, Release
from mome.switch.storage import load_payload
from mome.switch.switch import Mode, Payload, Switch, checked_mode
from mome.train.augment import Normalise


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
        full_model: Model | None = None,
    ) -> None:
        super().__init__()
        self.description, self.core, self.full = description, core, full
        self._cameras = {"core": description.cameras, "full": list(full_cameras)}
        self._mode: Mode = "core"
        self._full_model = full_model or description.model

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
    def digest(self) -> str:
        """Store it with embeddings: only those with the same digest can be compared."""
        return digest_module(self.trunk)

    @property
    def cameras(self) -> list[str]:
        """Those with an embedding in this mode. Any other adds zero."""
        embeds = getattr(self.trunk, "camera_embed", None) is not None
        return self._cameras[self._mode] if embeds else []

    def preprocess(self, files: Iterable[PathLike]) -> Tensor:
        """Decode, resize and normalise image files as training did, onto the module's device."""
        own, device = self.description, next(self.parameters()).device
        pixels = [
            decode(path.read_bytes(), path, own.height, own.width, own.resize)
            for path in map(Path, files)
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
        heads = len(self.trunk.widths)  # type: ignore[arg-type]
        return embedding_of(self.trunk(self._as_trained(images), rows)[:heads])

    def _as_trained(self, images: Tensor) -> Tensor:
        """A Full that was built on an imported Original has that model's pixel statistics."""
        core, full = (
            [model.mean, model.std] for model in (self.description.model, self._full_model)
        )
        if self._mode == "core" or core == full:
            return images
        mean, std, full_mean, full_std = images.new_tensor(core + full)[..., None, None]
        return (images * std + mean - full_mean) / full_std


def load(
    release: PathLike, payload: PathLike | None = None, *, backbone: PathLike | None = None
) -> Embedder:
    """Open a release, on the CPU, frozen, in evaluation mode and in Core mode.

    With `payload`, a file from `cotrain` or `consolidate`, `.mode` can be set to `"full"`.
    `backbone` is the Python file of a model that was built with a backbone of your own.
    """
    trust_backbone(None if backbone is None else Path(backbone))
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
        model = Embedder(opened.description, core, full, blueprint.cameras, blueprint.model)
    model.to(memory_format=torch.channels_last)
    return model.requires_grad_(False).eval()


def trust_backbone(file: Path | None) -> None:
    """The file named, or else the one that the study in the working folder names."""
    here = Path.cwd()
    if file is not None:
        if not file.is_file():
            raise InputError(f"there is no backbone file {file}. Correct the path.")
        trust(file.resolve())
    elif (here / "dvc.yaml").is_file() and not (here / "bundle.json").exists():
        with suppress(InputError, OSError):  # most models need no file, and the others say so
            trust(locate(load_settings(here / "params.yaml").model.backbone, here, "")[0])

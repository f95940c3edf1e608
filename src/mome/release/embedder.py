"""A release, or any model of a study, as a module."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mome.base.errors import InputError
from mome.base.files import PathLike
from mome.base.formats import header_of
from mome.config.model import Model
from mome.config.params import load_settings
from mome.datasets.decode import decode
from mome.datasets.photos import Photo, Photos, content_of, each_photo
from mome.engine.custom import locate, trust
from mome.models.network import index_names, join_features
from mome.models.weights import digest_module
from mome.release.folder import WEIGHTS, Description, Release
from mome.release.model_file import core_of, is_payload, open_model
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
        self.source: Path | None = None  # what `load` opened, by which its study is found
        self.data: list[str] = []  # the digests of the lists of images behind it, and any payload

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

    def preprocess(self, files: Photos) -> Tensor:
        """Decode, resize and normalise photos as training did: a batch on the module's device.

        Give one photo or several. Each is a path, a file's bytes, a binary file object, a PIL
        image, or an array of height x width x RGB.
        """
        return self.normalised([self.pixels(one, at) for at, one in enumerate(each_photo(files))])

    def pixels(self, photo: Photo, place: int = 0) -> NDArray[np.uint8]:
        """One photo at the model's size. An error names it by its path, or else by `place`."""
        own = self.description
        return decode(*content_of(photo, place), own.height, own.width, own.resize)

    def normalised(self, pixels: Sequence[NDArray[np.uint8]]) -> Tensor:
        own, device = self.description.model, next(self.parameters()).device
        return Normalise(own.mean, own.std, device)(torch.from_numpy(np.stack(pixels)).to(device))

    def forward(
        self, images: Tensor, cameras: Iterable[str | int] | Tensor | None = None
    ) -> Tensor:
        """`images` are normalised, batch x 3 x height x width. `cameras` are names, not rows."""
        shape = (3, self.description.height, self.description.width)
        if images.shape[1:] != shape or not images.is_floating_point():
            raise InputError(
                f"images must be floats of shape (batch, {', '.join(map(str, shape))}), not "
                f"{images.dtype} {tuple(images.shape)}. `preprocess` makes them from photos."
            )
        if cameras is None:  # photos that trained without one had the camera ""
            none = self.cameras.index("") if "" in self.cameras else -1
            rows = images.new_full(images.shape[:1], none, dtype=torch.int64)
        else:
            names = cameras.tolist() if isinstance(cameras, Tensor) else cameras
            rows = index_names(map(str, names), self.cameras).to(images.device)
            if len(rows) != len(images):
                raise InputError(f"{len(images)} images need as many cameras, not {len(rows)}.")
        heads = len(self.trunk.widths)  # type: ignore[arg-type]
        return join_features(self.trunk(self._as_trained(images), rows)[:heads])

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

    `release` may also be any model file of a study. A payload's file opens as Full, in that mode.
    With `payload`, a file from `cotrain` or `consolidate`, `.mode` can be set to `"full"`.
    `backbone` is the Python file of a model that was built with a backbone of your own.
    """
    trust_backbone(None if backbone is None else Path(backbone))
    if not (path := Path(release)).exists():
        raise InputError(f"{path} is not a release: there is no such folder or file. Correct it.")
    if payload is None and is_payload(path):
        model = load(core_of(path), path, backbone=backbone)
        model.mode = "full"
        return model
    if path.is_file():
        description, core = open_model(path)
    else:
        opened = Release.open(path)
        with torch.random.fork_rng(devices=[]):
            description, core = opened.description, opened.trunk()
    if payload is None:
        model = Embedder(description, core)
    else:
        terms, blueprint = load_payload(Path(payload), "trunk", digest_module(core))
        inside = [term for term in terms if term.target.startswith("trunk.")]
        for term in inside:
            term.target = term.target.removeprefix("trunk.")
        full = Switch(core, Payload(inside)).merge()
        model = Embedder(description, core, full, blueprint.cameras, blueprint.model)
    files = (path if path.is_file() else path / WEIGHTS, *([Path(payload)] if payload else []))
    model.source = path.absolute()
    model.data = sorted({own for file in files for own in (header_of(file) or {}).get("data", [])})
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

"""This module loads a release, or any model of a study, as a torch module."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mome.base.errors import InputError
from mome.base.files import Json, PathLike
from mome.base.formats import header_of
from mome.config.model import OWN_BACKBONES, Model
from mome.config.params import load_settings
from mome.datasets.decode import decode
from mome.datasets.photos import Photo, Photos, content_of, each_photo
from mome.engine.custom import trust
from mome.engine.user_code import trust_study_code
from mome.models.network import index_names, join_features
from mome.models.weights import digest_module
from mome.release.folder import WEIGHTS, Description, Release
from mome.release.model_file import core_of, is_payload, open_model
from mome.switch.storage import load_payload
from mome.switch.switch import Mode, Payload, Switch, checked_mode
from mome.train.augment import Normalise

_TRAINING_ONLY = {"attention", "centre_weight", "drop_path", "prompts"}


class Embedder(nn.Module):
    """An embedder turns images into retrieval embeddings, which are compared by cosine.

    If there is a payload, it is merged into a second trunk, so each mode costs one forward pass.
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
        self.source: Path | None = None  # the path that `load` opened, which leads to its study
        self.data: list[str] = []  # the digests of the image lists that it trained on

    @property
    def mode(self) -> Mode:
        return self._mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        if checked_mode(mode) == "full" and self.full is None:
            raise InputError(
                "Full needs its payload: use mome.load(release, payload=FILE).", "no-payload"
            )
        self._mode = mode

    @property
    def trunk(self) -> nn.Module:
        return self.full if self.full is not None and self._mode == "full" else self.core

    @property
    def digest(self) -> str:
        """The digest identifies the weights of the current mode."""
        return digest_module(self.trunk)

    @property
    def settings(self) -> Json:
        """These are all that determine the current mode's embeddings, besides its weights."""
        description = self.description
        model = self._full_model if self._mode == "full" else description.model
        if model.is_custom:
            shape = {"options": model.options, "source_digest": model.source_digest}
        else:
            section = (
                getattr(model, model.backbone) if model.backbone in OWN_BACKBONES else model.timm
            )
            shape = {"backbone": model.backbone, **section.model_dump(exclude=_TRAINING_ONLY)}
        preprocessing = description.model_dump(include={"height", "width", "resize"})
        pixels = {"mean": model.mean, "std": model.std, "mirror": model.mirror}
        return {**shape, **preprocessing, **pixels, "cameras": self.cameras}

    @property
    def cameras(self) -> list[str]:
        """These cameras have an embedding in the current mode. Any other camera adds zero."""
        embeds = getattr(self.trunk, "camera_embed", None) is not None
        return self._cameras[self._mode] if embeds else []

    def preprocess(self, files: Photos) -> Tensor:
        """Decode, resize and normalise photos as in training, into a batch on this device.

        Give one photo or several. Each is a path, a file's bytes, a binary file object, a PIL
        image, or an array of height x width x RGB.
        """
        return self.normalised([self.pixels(file, i) for i, file in enumerate(each_photo(files))])

    def pixels(self, photo: Photo, place: int = 0) -> NDArray[np.uint8]:
        """Decode a photo at the model's size. An error names its path, or else its `place`."""
        size = self.description.height, self.description.width
        return decode(*content_of(photo, place), *size, self.description.resize)

    def normalised(self, pixels: Sequence[NDArray[np.uint8]]) -> Tensor:
        model, device = self.description.model, next(self.parameters()).device
        return Normalise(model.mean, model.std, device)(
            torch.from_numpy(np.stack(pixels)).to(device)
        )

    def forward(
        self, images: Tensor, cameras: Iterable[str | int] | Tensor | None = None
    ) -> Tensor:
        """Embed a normalised batch x 3 x height x width tensor. `cameras` are camera names."""
        shape = (3, self.description.height, self.description.width)
        if images.shape[1:] != shape or not images.is_floating_point():
            raise InputError(
                f"images must be floats of shape (batch, {', '.join(map(str, shape))}), not "
                f"{images.dtype} {tuple(images.shape)}. `preprocess` makes them from photos.",
                "wrong-shape",
            )
        if cameras is None:  # photos that trained without one had the camera ""
            none = self.cameras.index("") if "" in self.cameras else -1
            rows = images.new_full(images.shape[:1], none, dtype=torch.int64)
        else:
            names = cameras.tolist() if isinstance(cameras, Tensor) else cameras
            rows = index_names(map(str, names), self.cameras).to(images.device)
            if len(rows) != len(images):
                raise InputError(
                    f"{len(images)} images need as many cameras, not {len(rows)}.", "camera-count"
                )
        heads = len(self.trunk.widths)  # type: ignore[arg-type]
        return join_features(self.trunk(self._renormalise(images), rows)[:heads])

    def _renormalise(self, images: Tensor) -> Tensor:
        """Normalise again for a Full that has the pixel statistics of an imported Original."""
        core, full = (
            [model.mean, model.std] for model in (self.description.model, self._full_model)
        )
        if self._mode == "core" or core == full:
            return images
        mean, std, full_mean, full_std = images.new_tensor(core + full)[..., None, None]
        return (images * std + mean - full_mean) / full_std


def load_embedder(
    release: PathLike, payload: PathLike | None = None, *, backbone: PathLike | None = None
) -> Embedder:
    """Open a model as `mome.load` does, but without asking whether it is withdrawn."""
    trust_backbone(None if backbone is None else Path(backbone))
    if not (path := Path(release)).exists():
        raise InputError(
            f"{path} is not a release: there is no such folder or file.", "not-a-release"
        )
    if payload is None and is_payload(path):
        model = load_embedder(core_of(path), path, backbone=backbone)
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
        terms, spec = load_payload(Path(payload), "trunk", digest_module(core))
        inside = [term for term in terms if term.target.startswith("trunk.")]
        for term in inside:
            term.target = term.target.removeprefix("trunk.")
        full = Switch(core, Payload(inside)).merge()
        model = Embedder(description, core, full, spec.cameras, spec.model)
    files = (path if path.is_file() else path / WEIGHTS, *([Path(payload)] if payload else []))
    model.source = path.absolute()
    model.data = sorted({key for file in files for key in (header_of(file) or {}).get("data", [])})
    model.to(memory_format=torch.channels_last)
    return model.requires_grad_(False).eval()


def trust_backbone(file: Path | None, objectives: Sequence[Path] = ()) -> None:
    """Allow these files to run, or if there are none, those of the study in the working folder."""
    here, given = Path.cwd(), [*filter(None, [file]), *objectives]
    for path in given:
        if not path.is_file():
            raise InputError(f"there is no file {path}. Correct the path.", "missing-code-file")
        trust(path.resolve())
    if not given and (here / "dvc.yaml").is_file() and not (here / "bundle.json").exists():
        with suppress(InputError, OSError):  # a model that needs the file reports that itself
            trust_study_code(load_settings(here / "params.yaml"), here)

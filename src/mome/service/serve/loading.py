"""This module opens a model for serving, under the rules of the study around it."""

from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import PathLike
from mome.base.progress import warn
from mome.engine.cluster.environment import idle_gpu, require_working_cuda, resolve_device
from mome.release.embedder import Embedder, load
from mome.service.releases import refuse_withdrawn


def load_for_command(release: Path, payload: Path | None, backbone: Path | None) -> Embedder:
    """Open a model as the commands do, where giving a payload selects Full."""
    model = load(release, payload, backbone=backbone)
    if payload:
        model.mode = "full"
    return model


def in_use(release: PathLike | Embedder) -> Embedder:
    """Return the model, unless its study has withdrawn it."""
    model = release if isinstance(release, Embedder) else load(release)
    refuse_withdrawn(model.description.digest, model.source)
    return model


def choose_device(asked: str) -> str:
    """Turn the value of `--device` into a device that works."""
    if asked not in ("auto", "cpu", "cuda"):
        raise InputError(f"--device is auto, cpu or cuda, not {asked!r}.", "bad-device")
    if (device := resolve_device(asked)) == "cuda":
        require_working_cuda()
    elif asked == "auto" and (why := idle_gpu()):
        warn(f"Embedding is on the CPU: {why}.", "gpu-unused")
    return device

"""This module opens a model for serving, under the rules of the study around it."""

from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import PathLike
from mome.base.progress import warn
from mome.engine.cluster.environment import idle_gpu, require_working_cuda, resolve_device
from mome.release.embedder import Embedder, load_embedder
from mome.service.rules import StudyRules


def load(
    release: PathLike,
    payload: PathLike | None = None,
    *,
    backbone: PathLike | None = None,
    allow_withdrawn: bool = False,
) -> Embedder:
    """Open a release, on the CPU, frozen, in evaluation mode and in Core mode.

    `release` may also be any model file of a study. A payload's file opens as Full, in that mode.
    With `payload`, a file from `cotrain` or `consolidate`, `.mode` can be set to `"full"`.
    `backbone` is the Python file of a model that was built with a backbone of your own.

    Unless `allow_withdrawn` is set, this raises an `InputError` if the study around the release or
    the working folder has withdrawn it, or cannot tell.
    """
    model = load_embedder(release, payload, backbone=backbone)
    if not allow_withdrawn:
        rules_for(model).refuse_withdrawn()
    return model


def load_for_command(release: Path, payload: Path | None, backbone: Path | None) -> Embedder:
    """Open a model as the commands do, where a payload selects Full. They check it themselves."""
    model = load_embedder(release, payload, backbone=backbone)
    if payload:
        model.mode = "full"
    return model


def as_model(release: PathLike | Embedder) -> Embedder:
    return release if isinstance(release, Embedder) else load_embedder(release)


def rules_for(model: Embedder, *paths: Path | None, ledger: Path | None = None) -> StudyRules:
    """Return the rules of the studies around a model and the other files of a command."""
    return StudyRules(model.description.digest, model.source, *paths, ledger=ledger)


def choose_device(asked: str) -> str:
    """Turn the value of `--device` into a device that works."""
    if asked not in ("auto", "cpu", "cuda"):
        raise InputError(f"--device is auto, cpu or cuda, not {asked!r}.", "bad-device")
    if (device := resolve_device(asked)) == "cuda":
        require_working_cuda()
    elif asked == "auto" and (why := idle_gpu()):
        warn(f"Embedding is on the CPU: {why}.", "gpu-unused")
    return device

"""This module runs a model over photos, a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from mome.base.errors import InputError, format_list, is_transient
from mome.base.progress import Progress, warn
from mome.datasets.manifest import ImageRecord
from mome.numerics.runtime import Runtime
from mome.release.embedder import Embedder

_BATCH = 64


@contextmanager
def reading_photo(file: Path, skipped: list[str] | None) -> Iterator[None]:
    """If the block cannot read its photo, add the reason to `skipped`, or stop without one."""
    try:
        yield
    except (InputError, OSError) as error:
        if is_transient(error):
            raise
        why = str(error)
        if isinstance(error, OSError):
            why = f"{file} cannot be read ({error.strerror}). Replace or remove it."
        if skipped is None:
            raise InputError(
                f"{why} To go on without it, give --skip-broken.", "broken-photo"
            ) from None
        skipped.append(why)


@torch.no_grad()
def embed_pixels(
    model: Embedder, pixels: Iterable[tuple[NDArray[np.uint8], str]]
) -> NDArray[np.float32]:
    """Return an embedding for each pair of decoded pixels and camera name."""
    Runtime(next(model.parameters()).device.type, threads=torch.get_num_threads()).activate()
    rest, rows = iter(pixels), bytearray()  # arrays kept from each batch would fragment the heap
    while batch := list(islice(rest, _BATCH)):
        frames, cameras = zip(*batch, strict=True)
        rows += model(model.normalised(frames), cameras).float().cpu().numpy().tobytes()
    embedding = np.frombuffer(rows, np.float32).reshape(-1, model.description.embedding_width)
    if not np.isfinite(embedding).all():
        raise InputError(
            "the model's outputs are not finite. Lower its lr and rebuild it.", "not-finite"
        )
    return embedding


def warn_of_cameras(model: Embedder, cameras: Iterable[str], remedy: str = "") -> None:
    if model.cameras and (unknown := sorted(set(cameras) - set(model.cameras))):
        listed = format_list(camera or "no camera" for camera in unknown)
        warn(
            f"The model knows cameras {format_list(model.cameras, 10)}. Images from {listed} get "
            f"no camera embedding.{remedy}",
            "unknown-camera",
        )


def embed_files(
    model: Embedder, root: Path, images: Sequence[ImageRecord], skipped: list[str] | None = None
) -> tuple[list[ImageRecord], NDArray[np.float32]]:
    """Return the images that could be read, and their embeddings."""
    progress, read = Progress("embedding", len(images)), []

    def decoded() -> Iterator[tuple[NDArray[np.uint8], str]]:
        for done, image in enumerate(images):
            progress.update(done)
            with reading_photo(root / image.path, skipped):
                yield model.pixels(root / image.path), image.camera
                read.append(image)

    return read, embed_pixels(model, decoded())

"""Running a release over a folder or a manifest."""

from pathlib import Path

import numpy as np
import torch

from mome.data.listing import list_images
from mome.data.manifest import plain_camera
from mome.data.veri import add_viewpoints
from mome.errors import InputError, some
from mome.files import digest_file, replacing
from mome.models.weights import digest_module
from mome.progress import Progress, log
from mome.release.embedder import Embedder

_BATCH = 64


@torch.no_grad()
def embed(model: Embedder, source: Path, output: Path, viewpoints: Path | None = None) -> int:
    """Write the arrays that `mome evaluate` and `mome audit` read. Returns their length."""
    if output.suffix != ".npz" or output.is_dir():
        raise InputError(f"{output}: name an output file that ends in .npz.")
    root, images = list_images(source)
    if viewpoints:
        images = add_viewpoints(images, viewpoints, "--viewpoints")
    elif any(plain_camera(camera) != camera for camera in model.cameras):
        log.warning("The model embeds VeRi-776's viewpoints: give them with --viewpoints DIR.")
    torch.backends.cudnn.allow_tf32 = False
    unknown = sorted({image.camera for image in images} - set(model.cameras))
    if model.cameras and unknown:
        log.warning(
            f"The model knows cameras {some(model.cameras, 10)}. Images from "
            f"{some(camera or 'no camera' for camera in unknown)} get no camera embedding."
        )
    embedding = np.empty((len(images), model.description.embedding_width), np.float32)
    progress = Progress("embedding", len(images))
    for start in range(0, len(images), _BATCH):
        batch = images[start : start + _BATCH]
        pixels = model.preprocess(root / image.path for image in batch)
        embedding[start : start + _BATCH] = model(pixels, [i.camera for i in batch]).cpu().numpy()
        progress.update(start + len(batch))

    with replacing(output) as temporary, temporary.open("wb") as file:
        np.savez(
            file,
            embedding=embedding,
            identity=[image.identity for image in images],
            camera=[plain_camera(image.camera) for image in images],
            path=[image.path for image in images],
            sha256=[digest_file(root / image.path) for image in images],
            model=digest_module(model.trunk),
        )
    return len(images)

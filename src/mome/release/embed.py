"""Running a release over a folder or a manifest."""

from pathlib import Path

import numpy as np
import torch

from mome.base.errors import InputError, some
from mome.base.files import digest_file, replacing
from mome.base.progress import Progress, log
from mome.datasets.listing import list_images
from mome.datasets.manifest import Image, plain_camera
from mome.datasets.tables import relative_to
from mome.datasets.viewpoints import add_viewpoints
from mome.deletion import ledger
from mome.deletion.ledger import Ledger
from mome.numerics.runtime import Runtime
from mome.release.embedder import Embedder

_BATCH = 64


def ledger_for(release: Path, named: Path | None, omit: bool) -> Ledger | None:
    """The ledger named; or, to `omit`, that of the release's study or of the one we are in."""
    if named:
        if not named.is_file():
            raise InputError(f"--ledger: there is no file {named}. Name a study's {ledger.FILE}.")
        return Ledger.read(named)
    folders = (*release.resolve().parents[:2], Path.cwd())
    found = next((one / ledger.FILE for one in folders if (one / ledger.FILE).is_file()), None)
    if omit and found is None:
        raise InputError(
            f"--omit-forgotten: neither {release}'s study nor this folder has {ledger.FILE}. "
            "Name it with --ledger FILE."
        )
    if found and not omit:
        log.warning("People in the ledger are embedded too, unless you give --omit-forgotten.")
    return Ledger.read(found) if found and omit else None


def _listed(source: Path, by_folder: bool, omit: Ledger | None) -> tuple[Path, list[Image]]:
    """With their digests. A forgotten person is known by name, by folder or by photo."""
    guessed = source.is_dir() and not by_folder
    omitted: list[Image] = []

    def is_theirs(image: Image) -> bool:
        folders = Path(image.path).parts[:-1] or [source.resolve().name]
        names = [image.identity, *(folders if guessed else ())]
        filed = relative_to(source.parent, Path(image.path))
        gone = not (source.parent / image.path).exists() and source.is_file()
        if omit and (any(map(omit.person, names)) or (gone and omit.had_copy_at(filed))):
            omitted.append(image)
            return True
        return False

    root, images = list_images(source, by_folder=by_folder, omit=is_theirs if omit else None)
    images = [image._replace(sha256=digest_file(root / image.path)) for image in images]
    kept = [image for image in images if not (omit and omit.owner(image.sha256))]
    if omit:
        log.info(f"Left out {len(omitted) + len(images) - len(kept)} images of forgotten people.")
    if not kept:
        raise InputError(f"{source} holds only forgotten people, so there is nothing to embed.")
    return root, kept


@torch.no_grad()
def embed(
    model: Embedder,
    source: Path,
    output: Path,
    viewpoints: Path | None = None,
    *,
    by_folder: bool = False,
    omit: Ledger | None = None,
) -> int:
    """Write the arrays that `mome evaluate` and `mome audit` read. Returns their length."""
    if output.suffix != ".npz" or output.is_dir():
        raise InputError(f"{output}: name an output file that ends in .npz.")
    root, images = _listed(source, by_folder, omit)
    if viewpoints:
        images = add_viewpoints(images, viewpoints, "--viewpoints")
    elif any(plain_camera(camera) != camera for camera in model.cameras):
        log.warning("The model embeds VeRi-776's viewpoints: give them with --viewpoints DIR.")
    Runtime(next(model.parameters()).device.type, threads=torch.get_num_threads()).activate()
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
            sha256=[image.sha256 for image in images],
            model=model.digest,
        )
    return len(images)

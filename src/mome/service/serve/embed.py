"""`mome embed` runs a model over a folder or a manifest, and writes a gallery."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from mome.base.errors import InputError, format_list, is_transient
from mome.base.files import digest_file
from mome.base.progress import Progress, log, warn
from mome.datasets.listing import list_images
from mome.datasets.manifest import ImageRecord, plain_camera
from mome.datasets.tables import relative_to
from mome.datasets.viewpoints import add_viewpoints
from mome.numerics.runtime import Runtime
from mome.release.embedder import Embedder
from mome.service import ledger
from mome.service.ledger import Ledger
from mome.service.serve.gallery import Gallery, ledger_file, locked
from mome.service.serve.pruning import with_request

_BATCH = 64


def ledger_for(release: Path, named: Path | None, omit: bool) -> Ledger | None:
    """Return the ledger named or, to `omit` the forgotten, that of the surrounding study."""
    file = ledger_file(release, named)
    if omit and file is None:
        raise InputError(
            f"--omit-forgotten: neither {release}'s study nor this folder has {ledger.FILE}. "
            "Name it with --ledger FILE.",
            "no-ledger",
        )
    if file and (omit or named):
        return with_request(file)
    if file:
        log.warning("People in the ledger are embedded too, unless you give --omit-forgotten.")
    return None


@contextmanager
def _reading(file: Path, skipped: list[str] | None) -> Iterator[None]:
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


def _listed(
    source: Path, by_folder: bool, omit: Ledger | None, skipped: list[str] | None
) -> tuple[Path, list[ImageRecord]]:
    """List and digest the images, leaving out forgotten people by name, folder or photo."""
    guessed = source.is_dir() and not by_folder
    omitted: list[ImageRecord] = []

    def is_left_out(image: ImageRecord) -> bool:
        folders = Path(image.path).parts[:-1] or [source.resolve().name]
        names = [image.identity, *(folders if guessed else ())]
        filed = relative_to(source.parent, Path(image.path))
        gone = source.is_file() and not (source.parent / image.path).is_file()
        if omit and (
            any(map(omit.person, names))
            or (gone and omit.may_be_deleted(image._replace(path=filed)))
        ):
            omitted.append(image)
        elif gone and skipped is not None:
            skipped.append(f"{source.parent / image.path} is missing. Correct its row of {source}.")
        else:
            return False
        return True

    root, images = list_images(source, by_folder=by_folder, omit=is_left_out)
    kept: list[ImageRecord] = []
    for image in images:
        with _reading(root / image.path, skipped):
            sha256 = digest_file(root / image.path)
            (omitted if omit and omit.owner(sha256) else kept).append(image._replace(sha256=sha256))
    if omit:
        log.info(f"Left out {len(omitted)} forgotten images.")
    return root, kept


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
            with _reading(root / image.path, skipped):
                yield model.pixels(root / image.path), image.camera
                read.append(image)

    return read, embed_pixels(model, decoded())


def embed(
    model: Embedder,
    source: Path,
    output: Path,
    viewpoints: Path | None = None,
    *,
    by_folder: bool = False,
    omit: Ledger | None = None,
    add: bool = False,
    skipped: list[str] | None = None,
) -> int:
    """Write the arrays that `mome search`, `evaluate` and `audit` read. Return their length.

    With `add`, the rows that `output` has are kept, and only photos that it lacks are embedded.
    If `skipped` is a list, each photo that cannot be read adds a line to it and is left out.
    """
    if output.suffix != ".npz" or output.is_dir():
        raise InputError(f"{output}: name an output file that ends in .npz.", "bad-suffix")
    root, images = _listed(source, by_folder, omit, skipped)
    if viewpoints:
        images = add_viewpoints(images, viewpoints, "--viewpoints")
    elif any(plain_camera(camera) != camera for camera in model.cameras):
        warn("The model embeds VeRi-776's viewpoints. Give --viewpoints DIR.", "no-viewpoints")
    warn_of_cameras(model, (image.camera for image in images))
    digest, width = model.digest, model.description.embedding_width
    with locked(output) if add else nullcontext():
        gallery = Gallery.of(output, [], np.empty((0, width), np.float32), digest)
        if add and output.exists():
            gallery = Gallery.read(output)
            gallery.require_model(model)
        rows = dict(zip(images, gallery.rows_of(images), strict=True))
        known = [image for image in images if rows[image] >= 0]
        new, embedding = embed_files(model, root, [i for i in images if rows[i] < 0], skipped)
        if not known and not new:
            cause = "only forgotten people, so there is nothing to embed."
            if skipped:
                cause = f"no photo that can be embedded. {skipped[0]}"
            raise InputError(f"{source} holds {cause}", "nothing-to-embed")
        if known:
            embedding = np.concatenate([gallery.embedding[[rows[i] for i in known]], embedding])
        if omit:
            gallery = gallery.take(~gallery.forgotten(omit))
        gallery = gallery.joined(Gallery.of(output, known + new, embedding, digest))
        gallery.write()
    if add:
        log.info(f"Embedded {len(new)} photos; {len(known)} were in the gallery already.")
    return len(gallery)

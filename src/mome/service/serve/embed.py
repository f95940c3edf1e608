"""`mome embed` runs a model over a folder or a manifest, and writes a gallery."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mome.base.errors import InputError
from mome.base.progress import log, warn
from mome.datasets.manifest import ImageRecord, plain_camera
from mome.datasets.viewpoints import add_viewpoints
from mome.release.embedder import Embedder
from mome.service.ledger import FILE, Ledger
from mome.service.rules import open_for_rules
from mome.service.serve.gallery import Gallery, locked
from mome.service.serve.inference import embed_files, warn_of_cameras
from mome.service.serve.loading import rules_for
from mome.service.serve.photo_lists import list_photos
from mome.service.serve.screening import Screening


def embed(
    model: Embedder,
    source: Path,
    output: Path,
    viewpoints: Path | None = None,
    *,
    by_folder: bool = False,
    pattern: str | None = None,
    include_forgotten: bool | None = None,
    ledger: Path | None = None,
    add: bool = False,
    replace: bool = False,
    skipped: list[str] | None = None,
) -> int:
    """Write the arrays that `mome search`, `evaluate` and `audit` read. Return their length.

    Forgotten people are left out unless `include_forgotten` is true. If it is false, and not just
    unset, there must be a ledger that says who they are. With `add`, the rows that `output` has are
    kept, and only photos that it lacks are embedded. If `skipped` is a list, each photo that cannot
    be read adds a line to it and is left out.
    """
    if output.suffix != ".npz" or output.is_dir():
        raise InputError(f"{output}: name an output file that ends in .npz.", "bad-suffix")
    if (add and replace) or (include_forgotten and ledger):
        options = "--add or --replace" if add and replace else "--include-forgotten or --ledger"
        raise InputError(f"give {options}, and not both.", "bad-options")
    rules = rules_for(model, output, source, ledger=ledger)
    if include_forgotten is False and not rules.knows_a_ledger:
        raise InputError(
            f"--omit-forgotten: this is in no study. Name a {FILE} with --ledger FILE.", "no-ledger"
        )

    def current_ledgers() -> list[Ledger]:
        ledgers = rules.ledgers()
        return [] if include_forgotten else ledgers

    def existing_rows() -> Gallery:
        if output.exists() and add:
            (gallery := Gallery.read(output)).require_model(model)
            return gallery
        if output.exists() and not replace:
            raise InputError(
                f"{output} already exists. Give --add to keep its rows, or --replace.",
                "output-exists",
            )
        return Gallery.of(output, [], np.empty((0, model.description.embedding_width)), model)

    ledgers, before = current_ledgers(), existing_rows()
    rules.check_output("gallery", output)
    studies = [open_for_rules(root) for root in rules.studies]
    photos = list_photos(source, studies, by_folder=by_folder, pattern=pattern)
    screening = Screening(photos, ledgers, skipped)
    images = _with_cameras(model, screening.allowed(ledgers), viewpoints)
    new = _embed_new(model, photos.root, images, before, skipped)
    if not len(new):
        cause = f"no photo that can be embedded. {skipped[0]}" if skipped else "nobody to enrol."
        raise InputError(f"{source} holds {cause}", "nothing-to-embed")
    # Embedding may take hours, so the gallery and the requests are read again.
    with locked(output):
        ledgers = current_ledgers()
        before = existing_rows()
        # A forgotten person's row must not come back because its photo now has another name.
        theirs = [
            *screening.forgotten_digests(ledgers),
            *before.take(before.forgotten(*ledgers)).column("sha256"),
        ]
        gallery = before.joined(new)
        gallery = gallery.take(~np.isin(gallery.column("sha256"), theirs))
        rules.record_output("gallery", output)
        gallery.write(rules.studies)
    if not rules.knows_a_ledger:
        log.info("This is in no study and has no --ledger, so nobody was left out.")
    return len(gallery)


def _with_cameras(
    model: Embedder, images: list[ImageRecord], viewpoints: Path | None
) -> list[ImageRecord]:
    def have_viewpoints(cameras: Sequence[str]) -> bool:
        return any(plain_camera(camera) != camera for camera in cameras)

    if viewpoints:
        plain = [image._replace(camera=plain_camera(image.camera)) for image in images]
        images = add_viewpoints(plain, viewpoints, "--viewpoints")
    elif have_viewpoints(model.cameras) and not have_viewpoints([i.camera for i in images]):
        warn("The model embeds VeRi-776's viewpoints. Give --viewpoints DIR.", "no-viewpoints")
    warn_of_cameras(model, (image.camera for image in images))
    return images


def _embed_new(
    model: Embedder,
    root: Path,
    images: Sequence[ImageRecord],
    before: Gallery,
    skipped: list[str] | None,
) -> Gallery:
    """Return a gallery of these images, which takes from `before` the embeddings that it has."""
    rows = dict(zip(images, before.rows_of(images), strict=True))
    known = [image for image in images if rows[image] >= 0]
    new, embedding = embed_files(model, root, [i for i in images if rows[i] < 0], skipped)
    if len(before):
        log.info(f"Embedded {len(new)} photos; {len(known)} were in the gallery already.")
    embedding = np.concatenate([before.embedding[[rows[image] for image in known]], embedding])
    return Gallery.of(before.file, known + new, embedding, model)

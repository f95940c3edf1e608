"""This module keeps forgotten people and photos out of galleries. It never imports torch."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from mome.base.errors import InputError
from mome.base.files import PathLike, real_path
from mome.base.places import enclosing_study
from mome.base.progress import warn
from mome.service.ledger import FILE, Ledger
from mome.service.releases import all_that_is_known, refuse_withdrawn
from mome.service.serve.gallery import Gallery, editing, ledger_file
from mome.study.study import Study

if TYPE_CHECKING:
    from mome.release.embedder import Embedder


def with_request(file: Path) -> Ledger:
    """Read a ledger. If it is still in its study, add the study's current request."""
    if (root := enclosing_study(file)) is None or real_path(root / FILE) != real_path(file):
        return Ledger.read(file)
    return all_that_is_known(Study(root, read_only=True), "who has asked to be forgotten")


def prune(gallery: PathLike, ledger: PathLike | None = None) -> tuple[int, int]:
    """Remove forgotten people and photos from a gallery. Return the rows removed and left.

    The ledger is that of the study around the gallery or the working folder, unless one is named.
    """
    file = Path(gallery)
    if (ledger_path := ledger_file(file, Path(ledger) if ledger else None)) is None:
        raise InputError(
            f"neither {file}'s study nor this folder has {FILE}. Name it with --ledger FILE.",
            "no-ledger",
        )
    with editing(file) as stored:
        forgotten = stored.forgotten(with_request(ledger_path))
        if forgotten.any():
            stored.take(~forgotten).write()
    if "sha256" not in stored.arrays:
        warn(f"{file} has no `sha256`, so only names were compared, and not photos.", "no-digests")
    try:
        refuse_withdrawn(stored.model or "", ledger_path)
    except InputError as error:
        warn(f"{file} must still be made again with another model: {error}", "gallery-withdrawn")
    return int(forgotten.sum()), int((~forgotten).sum())


def read_without_forgotten(file: Path, model: "Embedder") -> Gallery:
    """Read this model's gallery, without the rows that the model's study must forget."""
    gallery, ledger = Gallery.read(file), ledger_file(model.source or file)
    gallery.require_model(model)
    if ledger is None or not (forgotten := gallery.forgotten(with_request(ledger))).any():
        return gallery
    warn(
        f"{file} still holds {forgotten.sum()} forgotten images, which are ignored. Remove "
        f"them with: {shlex.join(['mome', 'prune', str(file), '--ledger', str(ledger)])}",
        "gallery-needs-pruning",
    )
    return gallery.take(~forgotten)

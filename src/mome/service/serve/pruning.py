"""This module keeps forgotten people and photos out of galleries. It never imports torch."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mome.base.errors import InputError
from mome.base.files import PathLike
from mome.base.progress import warn
from mome.service.ledger import FILE, Ledger
from mome.service.rules import StudyRules
from mome.service.serve.gallery import Gallery, editing

if TYPE_CHECKING:
    from mome.release.embedder import Embedder


def prune(gallery: PathLike, ledger: PathLike | None = None) -> tuple[int, int]:
    """Remove forgotten people and photos from a gallery. Return the rows removed and left.

    They are those of the study around the gallery or the working folder, and of `ledger`.
    """
    with editing(file := Path(gallery)) as stored:
        rules = StudyRules(stored.model, file, ledger=Path(ledger) if ledger else None)
        if not rules.knows_a_ledger:
            raise InputError(
                f"neither {file} nor this folder is in a study. Name a {FILE} with --ledger FILE.",
                "no-ledger",
            )
        forgotten = stored.forgotten(*rules.ledgers(allow_withdrawn=True))
        rules.record_output("gallery", file)
        if forgotten.any():
            stored.take(~forgotten).write(rules.studies)
    if "sha256" not in stored.arrays:
        warn(f"{file} has no `sha256`, so only names were compared, and not photos.", "no-digests")
    try:
        rules.refuse_withdrawn()
    except InputError as error:
        warn(f"{file} must still be made again with another model: {error}", "gallery-withdrawn")
    return int(forgotten.sum()), int((~forgotten).sum())


def read_without_forgotten(file: Path, model: "Embedder", ledgers: Sequence[Ledger]) -> Gallery:
    """Read this model's gallery, without the rows that these ledgers forget."""
    gallery = Gallery.read(file)
    gallery.require_model(model)
    if not (forgotten := gallery.forgotten(*ledgers)).any():
        return gallery
    warn(
        f"{file} still holds {forgotten.sum()} forgotten images, which are ignored. In the study, "
        f"remove them with: {shlex.join(['mome', 'prune', str(file.absolute())])}",
        "gallery-needs-pruning",
    )
    return gallery.take(~forgotten)

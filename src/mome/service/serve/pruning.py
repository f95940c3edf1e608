"""Keeping what a study must forget out of galleries. None of it needs a model."""

from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import PathLike, real_path
from mome.base.places import enclosing_study
from mome.base.progress import log
from mome.service.ledger import FILE, Ledger
from mome.service.releases import all_that_is_known, refuse_withdrawn
from mome.service.serve.gallery import editing, ledger_file
from mome.study.study import Study


def with_request(file: Path) -> Ledger:
    """A ledger's file and, if that is still in its study, the request that is yet to enter it."""
    if (root := enclosing_study(file)) is None or real_path(root / FILE) != real_path(file):
        return Ledger.read(file)
    return all_that_is_known(Study(root, read_only=True), "who has asked to be forgotten")


def prune(gallery: PathLike, ledger: PathLike | None = None) -> tuple[int, int]:
    """Remove forgotten people and photos from a gallery. Returns the rows removed, and those left.

    They are those of the study around the gallery or the working folder, unless `ledger` is named.
    """
    file = Path(gallery)
    if (found := ledger_file(file, Path(ledger) if ledger else None)) is None:
        raise InputError(
            f"neither {file}'s study nor this folder has {FILE}. Name it with --ledger FILE."
        )
    with editing(file) as own:
        forgotten = own.forgotten(with_request(found))
        if forgotten.any():
            own.take(~forgotten).write()
    if "sha256" not in own.arrays:
        log.warning(f"{file} has no `sha256`, so only names were compared, and not photos.")
    try:
        refuse_withdrawn(own.model or "", found)
    except InputError as error:
        log.warning(f"{file} must still be made afresh, by another model: {error}")
    return int(forgotten.sum()), int((~forgotten).sum())

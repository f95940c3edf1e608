"""Removing what an inventory lists, and leaving a receipt."""

import itertools
from collections import Counter
from pathlib import Path

from filelock import FileLock, Timeout

import mome
from mome.data import ledger
from mome.erase import dvc
from mome.erase.inventory import BUILT, LISTS, STORE, Inventory
from mome.erase.reach import prune
from mome.errors import InputError, Problems
from mome.files import write_json, write_text
from mome.formats import Format
from mome.pipeline.forgetting import enter

RECEIPT = Format("receipt", 1)


def purge(inventory: Inventory, *, sources: bool = False) -> Path:
    """Returns the receipt. One that is interrupted can be run again.

    So the ledger and the lists behind what stays are written first, and the lists by which the
    rest is recognised are removed last.
    """
    root, subjects = inventory.study.root, inventory.subjects
    _require_idle(root)
    with ledger.Ledger.editing(root) as book:
        enter(book, subjects.names, subjects.images)
        for person in enter(book, subjects.drawn, []):
            person.drawn = True
        for person in book.people.values():
            person.purged = True
    for digest in inventory.needed_lists:
        write_text(root / LISTS / f"{digest}.csv", inventory.lineage.text_of(digest))

    photos = sorted(inventory.sources.files) if sources else []
    built = sorted(inventory.built, key=lambda f: inventory.built[f] == "lists of images")
    failures = _remove([*photos, *built])
    if inventory.lock is not None:
        write_text(root / dvc.LOCK, inventory.lock)
    bundles = {file.parent for file in built if file.name == "bundle.json"}
    theirs = inventory.sources.folders if sources else []
    for folder in (*(root / name for name in BUILT), *bundles, *theirs):
        if folder.parent.resolve() == folder.parent:
            prune(folder)
    if failures:
        raise Problems(["the purge is not complete. Mend these, and run it again:", *failures])
    return _write_receipt(inventory, len(photos))


def _require_idle(root: Path) -> None:
    for path in (root / STORE).glob("*/*.lock"):
        try:
            with FileLock(path, timeout=0):
                continue
        except Timeout:
            raise InputError(
                f"a {path.parent.name} job of this study is running. Stop it, or let it finish."
            ) from None


def _remove(files: list[Path]) -> list[str]:
    failures = []
    for file in files:
        try:
            file.unlink(missing_ok=True)
        except OSError as error:
            failures.append(f"{file}: {error.strerror}")
    return failures


def _write_receipt(inventory: Inventory, photos: int) -> Path:
    """It names nobody, so it counts the files whose paths might."""
    root = inventory.study.root
    with ledger.Ledger.editing(root) as book:
        recorded = {release.digest for release in book.content.releases}
        for digest in inventory.withdraw.keys() - recorded:
            book.note_release(digest, [])
        for release in book.content.releases:
            if release.digest in inventory.withdraw:
                release.withdrawn, release.data = ledger.today(), []
        paths = (root / ledger.FOLDER / "receipts" / f"{n}.json" for n in itertools.count(1))
        path = next(path for path in paths if not path.exists())
        plain = [
            file for file, group in inventory.built.items() if group not in ("bundles", "copies")
        ]
        content = {
            "date": ledger.today(),
            "package": mome.__version__,
            "people": len(book.people),
            "release": inventory.current_release,
            "withdraw": sorted(inventory.withdraw),
            "sources": {"removed": photos, "left": len(inventory.sources.files) - photos},
            "removed": dict(sorted(Counter(inventory.built.values()).items())),
            "files": sorted(map(inventory.name, plain)),
            "kept_aggregates": sorted(map(inventory.name, inventory.published)),
            "left_to_the_user": len(inventory.yours),
            "unreachable": inventory.unreachable,
        }
        write_json(path, RECEIPT.stamp(content))
    return path

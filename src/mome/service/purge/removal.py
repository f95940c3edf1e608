"""Removing what an inventory lists, and leaving a receipt."""

import itertools
from collections import Counter
from contextlib import suppress
from pathlib import Path

import mome
from mome.base.errors import Problems
from mome.base.files import write_json, write_text
from mome.base.formats import Format
from mome.datasets.manifest import list_digest, write_list
from mome.engine.running import exclusive_lock
from mome.service import ledger
from mome.service.forgetting import add_to_ledger
from mome.service.purge import dvc
from mome.service.purge.inventory import LISTS, Inventory
from mome.service.purge.journal import SOURCES, Journal
from mome.service.purge.reach import remove_empty_folders
from mome.service.purge.written import PRIVATE

RECEIPT = Format("receipt", 1)


def purge(inventory: Inventory, *, sources: bool = False) -> Path:
    """Remove what the inventory lists, and return the receipt. A second run finishes a first."""
    root, subjects = inventory.study.root, inventory.subjects
    with exclusive_lock(root):
        with ledger.Ledger.editing(root) as book:
            add_to_ledger(book, subjects.names, subjects.images, subjects.photos)
            for person in add_to_ledger(book, subjects.drawn, []):
                person.drawn = True
            for entry in (entry for entry in book.entries if not entry.purged):
                entry.purged, entry.purged_on = True, ledger.today()
            for digest, data in inventory.releases.items():
                if digest in inventory.withdraw and not book.release(digest):
                    book.add_release(digest, data)
            book.update_withdrawals(inventory.lists.get, inventory.current_release)
        for digest in inventory.needed_lists:
            images = inventory.lists[digest]
            write_list(root / LISTS / f"{digest}.csv", images, roles=list_digest(images) != digest)
        photos = dict.fromkeys(sorted(inventory.sources.files) if sources else [], SOURCES)
        folders = inventory.sources.folders if sources else []
        journal = inventory.unfinished.extended(
            photos | inventory.built, folders, inventory.withdraw
        )
        journal.write()

        failures = _remove([*photos, *inventory.built])
        if inventory.lock is not None:
            write_text(root / dvc.LOCK, inventory.lock)
        _tidy_folders(root, journal)
        if failures:
            raise Problems(["the purge is not complete. Mend these, and run it again:", *failures])
        receipt = _write_receipt(inventory, journal)
        journal.remove()
    return receipt


def _tidy_folders(root: Path, journal: Journal) -> None:
    """Remove the folders that the purge emptied, unless they are the user's."""
    for folder in (*(root / name for name in PRIVATE), *journal.folders):
        if folder.parent.resolve() == folder.parent:
            remove_empty_folders(folder)
    for file, group in journal.files.items():
        if group not in ("copies", SOURCES):
            with suppress(OSError):  # This stops at the first folder that is not empty.
                for folder in itertools.takewhile(lambda parent: parent != root, file.parents):
                    with suppress(FileNotFoundError):
                        folder.rmdir()


def _remove(files: list[Path]) -> list[str]:
    failures = []
    for file in files:
        try:
            file.unlink(missing_ok=True)
        except OSError as error:
            failures.append(f"{file}: {error.strerror}")
    return failures


def _write_receipt(inventory: Inventory, journal: Journal) -> Path:
    """Write a receipt. It names nobody, so it only counts the files whose paths might."""
    root, counts = inventory.study.root, Counter(journal.files.values())
    photos = counts.pop(SOURCES, 0)
    with ledger.Ledger.editing(root) as book:
        recorded = {release.digest for release in book.content.releases}
        for digest in journal.withdraw - recorded:
            book.add_release(digest, [])
        for release in book.content.releases:
            if release.digest in journal.withdraw:
                release.withdrawn, release.data = release.withdrawn or ledger.today(), []
        paths = (root / ledger.FOLDER / "receipts" / f"{n}.json" for n in itertools.count(1))
        path = next(path for path in paths if not path.exists())
        named = ("bundles", "copies", SOURCES)
        plain = [file for file, group in journal.files.items() if group not in named]
        content = {
            "date": ledger.today(),
            "package": mome.__version__,
            "people": len(book.people),
            "photos": len(book.content.photos),
            "release": inventory.current_release,
            "withdraw": sorted(journal.withdraw),
            "sources": {"removed": photos, "left": len(inventory.sources.files - {*journal.files})},
            "removed": dict(sorted(counts.items())),
            "files": sorted(map(inventory.name, plain)),
            "kept_aggregates": sorted(map(inventory.name, inventory.published)),
            "left_to_the_user": len(inventory.yours),
            "unreachable": inventory.unreachable,
        }
        write_json(path, RECEIPT.stamp(content))
    return path

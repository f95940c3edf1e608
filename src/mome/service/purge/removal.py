"""Removing what an inventory lists, and leaving a receipt."""

import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import mome
from mome.base.copies import record_copy
from mome.base.errors import InputError, Problem, Problems
from mome.base.files import write_json, write_text
from mome.base.formats import Format
from mome.datasets.manifest import list_digest, write_list
from mome.engine.monitor import PROGRESS_FOLDER
from mome.engine.running import exclusive_lock
from mome.service import ledger
from mome.service.forgetting import add_to_ledger
from mome.service.purge import dvc
from mome.service.purge.findings import NOT_BUILT, Trace
from mome.service.purge.inventory import COPIES, LISTS, Inventory
from mome.service.purge.journal import SOURCES, Journal
from mome.service.purge.reach import remove_empty_folders
from mome.service.purge.user_files import BUNDLES, EXPORTS, TEMPORARY
from mome.service.purge.written import PRIVATE
from mome.service.recording import record_request
from mome.service.serve.gallery import editing
from mome.study.study import Study

RECEIPT = Format("receipt", 1)


def purge(inventory: Inventory, *, sources: bool = False) -> Path:
    """Remove what the inventory lists, and return the receipt. A second run finishes a first.

    If anything that it knows of remains, it removes the rest, writes the receipt, and then raises.
    """
    root = inventory.study.root
    with exclusive_lock(root):
        book = _update_ledger(inventory)
        _update_record(inventory)
        for digest in inventory.needed_lists:
            images = inventory.lists[digest]
            write_list(root / LISTS / f"{digest}.csv", images, roles=list_digest(images) != digest)
        photos = dict.fromkeys(sorted(inventory.sources.files) if sources else [], SOURCES)
        folders = [*inventory.folders, *(inventory.sources.folders if sources else [])]
        plan = photos | inventory.built
        journal = inventory.unfinished.extended(plan, folders, inventory.withdraw)
        journal.write()

        failures: list[str] = []
        for file in inventory.galleries:
            with _noting_failure(file, failures), editing(file) as gallery:
                gallery.take(~gallery.forgotten(book)).write()
        for store, entry in inventory.shared_entries:
            with _noting_failure(entry, failures):
                store.remove(entry)
        failures += _remove(list(plan))
        if inventory.lock is not None:
            write_text(root / dvc.LOCK, inventory.lock)
        _tidy_folders(root, journal)
        _require_none(failures)
        remaining = {
            path: why
            for path, why in inventory.outstanding.items()
            if sources or inventory.traces[path] is not Trace.PHOTOS
        }
        receipt = _write_receipt(inventory, journal, len(remaining))
        journal.remove()
    _require_none([f"{inventory.name(path)} {why}." for path, why in remaining.items()])
    return receipt


def _require_none(remaining: list[str]) -> None:
    if remaining:
        heading = "the purge is not finished. Deal with these, and run it again:"
        raise Problems([Problem(heading, "purge-unfinished"), *remaining])


def _update_ledger(inventory: Inventory) -> ledger.Ledger:
    """Record the request before anything is removed, and then mark its people as purged."""
    root, subjects = inventory.study.root, inventory.subjects
    with ledger.Ledger.editing(root) as book:
        if _requests_in(book) != _requests_in(subjects.ledger):
            raise InputError(
                "the ledger changed while the purge was being prepared, so nothing was removed. "
                "Run it again.",
                "ledger-changed",
            )
        add_to_ledger(book, subjects.names, subjects.images, subjects.photos)
        for person in filter(None, map(book.person, subjects.drawn)):
            person.drawn = True
        requests = _requests_in(book)
    # This also notes what the photos look like, which can no longer be done once they are purged.
    record_request(Study(root, read_only=True))
    with ledger.Ledger.editing(root) as book:
        for key, entry in (book.people | book.content.photos).items():
            entry.purged = entry.purged or key in requests
        for digest, data in inventory.releases.items():
            if digest in inventory.withdraw and not book.release(digest):
                book.add_release(digest, data)
        book.update_withdrawals(inventory.lists.get, inventory.current_release)
    return book


def _requests_in(book: ledger.Ledger) -> set[str]:
    return {*book.people, *book.content.photos}


def _update_record(inventory: Inventory) -> None:
    """Record what must be left, since a later inventory may have no other way to find it."""
    for copy in inventory.recorded:
        if copy.kind in ("photo", "leftover", "output") and copy.path not in inventory.traces:
            with suppress(OSError):
                if not copy.path.exists():
                    copy.remove_entry()
    studies = [inventory.study.root]
    for path in inventory.outstanding:
        if path in inventory.sources.unreached:
            record_copy(studies, "photo", path)
        elif path in inventory.in_use_elsewhere:
            record_copy(studies, "output", path)
        elif inventory.traces[path] in (Trace.SHARED, Trace.PHOTOS):
            record_copy(studies, "leftover", path)


@contextmanager
def _noting_failure(path: Path, failures: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        failures.append(str(error))
    except OSError as error:
        failures.append(f"{path}: {error.strerror}")


def _remove(files: list[Path]) -> list[str]:
    failures: list[str] = []
    for file in files:
        with _noting_failure(file, failures):
            file.unlink(missing_ok=True)
    return failures


def _tidy_folders(root: Path, journal: Journal) -> None:
    """Remove the folders that the purge emptied, unless they are the user's."""
    for folder in (*(root / name for name in (*PRIVATE, PROGRESS_FOLDER)), *journal.folders):
        if folder.parent.resolve() == folder.parent:
            remove_empty_folders(folder)
    for file, group in journal.files.items():
        if group not in (COPIES, SOURCES) and file.is_relative_to(root):
            with suppress(OSError):  # This stops at a link, or at a folder that is not empty.
                for folder in itertools.takewhile(lambda parent: parent != root, file.parents):
                    with suppress(FileNotFoundError):
                        folder.rmdir()


def _write_receipt(inventory: Inventory, journal: Journal, outstanding: int) -> Path:
    """Write a receipt. It names nobody, so it only counts the files whose paths might."""
    root, counts = inventory.study.root, Counter(journal.files.values())
    photos = counts.pop(SOURCES, 0)
    with ledger.Ledger.editing(root) as book:
        for digest in journal.withdraw:
            release = book.release(digest) or book.add_release(digest, [])
            release.withdrawn, release.data = release.withdrawn or ledger.today(), []
        if {inventory.traces[path] for path in inventory.outstanding} <= NOT_BUILT:
            for entry in book.entries:
                if entry.purged and entry.withdrew is not None:  # Format 1 kept no dates.
                    entry.purged_on = entry.purged_on or ledger.today()
        paths = (root / ledger.FOLDER / "receipts" / f"{n}.json" for n in itertools.count(1))
        path = next(path for path in paths if not path.exists())
        named = (BUNDLES, COPIES, EXPORTS, SOURCES, TEMPORARY)
        plain = [file for file, group in journal.files.items() if group not in named]
        left = inventory.sources.files - {*journal.files} | inventory.sources.unreached
        content = {
            "date": ledger.today(),
            "package": mome.__version__,
            "people": len(book.people),
            "photos": len(book.content.photos),
            "release": inventory.current_release,
            "withdraw": sorted(journal.withdraw),
            "sources": {"removed": photos, "left": len(left)},
            "removed": dict(sorted(counts.items())),
            "files": sorted(map(inventory.name, plain)),
            "galleries_pruned": len(inventory.galleries),
            "shared_entries_removed": len(inventory.shared_entries),
            "outstanding": outstanding,
            "kept_aggregates": sorted(map(inventory.name, inventory.published)),
            "left_to_the_user": len(inventory.yours | inventory.outstanding),
            "unreachable": inventory.unreachable,
        }
        write_json(path, RECEIPT.stamp(content))
    return path

"""Sorting what lies outside a study: entries of shared stores, and what earlier purges left."""

from collections.abc import Iterable
from pathlib import Path

from mome.base.copies import RecordedCopy
from mome.base.errors import InputError
from mome.engine.shared_store import SharedStore, stores_used_by
from mome.service.purge.findings import Findings, Trace
from mome.study.provenance import read_mome_header


def sort_shared_stores(findings: Findings, study: Path) -> list[tuple[SharedStore, Path]]:
    """Return the entries to remove. Each is only a copy, so removing it breaks no other study."""
    doomed, by_photo = [], findings.lineage_by_photo({})
    for store in stores_used_by(study):
        try:
            entries = store.entries()
        except InputError:
            why = "is a shared store that cannot be read. Mount its disk"
            findings.leave(store.root, Trace.UNREACHABLE, why)
            continue
        for entry in entries:
            record, users = read_mome_header(entry / "record.json"), set(store.users(entry))
            if study not in users:
                if by_photo.of_file(record).images:
                    why = "holds their data, but is another study's. Purge that study"
                    findings.leave(entry / "record.json", Trace.SHARED, why)
                continue
            if findings.lineage.of_file(record):
                doomed.append((store, entry))
            if findings.trace_of(record):
                findings.traces[entry] = Trace.SHARED
                for user in users - {study}:
                    copy = user / ".mome/store" / entry.parent.name / entry.stem / "record.json"
                    if _may_remain(copy):
                        findings.leave(copy, Trace.SHARED, f"is a copy in {user}. Purge that study")
    return doomed


def sort_leftovers(findings: Findings, recorded: Iterable[RecordedCopy]) -> None:
    """List what an earlier purge had to leave. Without its lists, it may not be recognisable."""
    for copy in (copy for copy in recorded if copy.kind == "leftover"):
        if copy.path in findings.traces or copy.path in findings.built:
            continue
        is_there = _may_remain(copy.path, copy.entry.stat().st_mtime_ns)
        if is_there and findings.lineage.of_file(read_mome_header(copy.path)):
            findings.leave(copy.path, Trace.SHARED, "was left by an earlier purge. Delete it")


def _may_remain(file: Path, noted_ns: float = float("inf")) -> bool:
    """Return false only if a file is known to be gone, or to have been replaced since that time."""
    try:
        return file.stat().st_mtime_ns <= noted_ns
    except PermissionError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        return False

"""Removes the store's entries that no job, lock file or release of a study uses."""

import shutil
from pathlib import Path

from mome.engine.garbage import unused_entries
from mome.engine.shared_store import stores_used_by
from mome.service.forgetting import ledger_of
from mome.service.purge.inventory import LISTS
from mome.service.recording import keep_releases
from mome.study.provenance import read_mome_header
from mome.study.study import Study


def garbage_of(study: Study) -> list[Path]:
    """Return the unused entries. A release stays until it is withdrawn, as it may be deployed."""
    releases = ledger_of(study).content.releases
    kept = {release.digest for release in releases if not release.withdrawn}

    def is_kept(entry: Path) -> bool:
        header = read_mome_header(entry / "0/core.safetensors") or {}
        return header.get("described", {}).get("digest") in kept

    return [entry for entry in unused_entries(study) if not is_kept(entry)]


def collect(study: Study, entries: list[Path]) -> None:
    """Remove entries, but keep their image lists, which tell a later purge whom a model saw."""
    keep_releases(study)
    names = {entry.parts[-2:] for entry in entries}
    for store in stores_used_by(study.home):
        for shared in (shared for shared in store.entries() if shared.parts[-2:] in names):
            store.leave(study.home, shared)
    for entry in entries:
        for file in entry.glob("*.csv"):
            if header := read_mome_header(file):
                (study.home / LISTS).mkdir(exist_ok=True)
                shutil.copyfile(file, study.home / LISTS / f"{header['data'][0]}.csv")
        # The record goes first, so that a half-removed entry is never restored.
        (entry / "record.json").unlink(missing_ok=True)
        shutil.rmtree(entry)
        entry.with_suffix(".lock").unlink(missing_ok=True)

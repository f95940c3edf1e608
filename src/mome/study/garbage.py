"""Emptying the store of what no job, lock file or release of a study uses."""

import shutil
from pathlib import Path

from mome.engine.garbage import unused_entries
from mome.service.purge.inventory import LISTS
from mome.service.recording import keep_releases
from mome.study.provenance import own_header
from mome.study.study import Study


def garbage_of(study: Study) -> list[Path]:
    """A release stays until it is withdrawn, since it may be deployed."""
    kept = {release.digest for release in study.ledger.content.releases if not release.withdrawn}

    def is_kept(entry: Path) -> bool:
        header = own_header(entry / "0/core.safetensors") or {}
        return header.get("described", {}).get("digest") in kept

    return [entry for entry in unused_entries(study) if not is_kept(entry)]


def collect(study: Study, entries: list[Path]) -> None:
    """Their lists of images stay, since a later purge knows by those whom a model has seen."""
    keep_releases(study)
    for entry in entries:
        for file in entry.glob("*.csv"):
            if header := own_header(file):
                (study.home / LISTS).mkdir(exist_ok=True)
                shutil.copyfile(file, study.home / LISTS / f"{header['data'][0]}.csv")
        (entry / "record.json").unlink(missing_ok=True)  # first, so that no half is ever restored
        shutil.rmtree(entry)
        entry.with_suffix(".lock").unlink(missing_ok=True)

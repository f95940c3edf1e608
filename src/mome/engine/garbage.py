"""The store's entries that nothing uses any more."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path

from mome.engine.dry_run import DryRun
from mome.engine.dvc import md5_of
from mome.engine.project import Project
from mome.engine.store import digest_path

_MD5 = re.compile(r"\b[0-9a-f]{32}(?:\.dir)?")


def unused_entries(project: Project) -> list[Path]:
    """Those that no job of today's graph would restore, and whose outputs are not in use.

    An output is in use if it is on disk, or in `dvc.lock` as it is or was ever committed.
    """
    forecast, jobs = DryRun(project), list(project.graph.jobs())
    current = {entry.folder for job in jobs if (entry := forecast.of(job).entry)}
    stale = (job for job in jobs if forecast.of(job).entry is None)
    paths = (project.root / output.path for job in stale for output in job.outputs)
    on_disk, locked = {project.digest(path) for path in paths if path.exists()}, _locked(project)

    def in_use(folder: Path) -> bool:
        outputs = [path for path in folder.iterdir() if path.name != "record.json"]
        return bool(outputs) and (
            all(digest_path(path) in on_disk for path in outputs)
            or (bool(locked) and all(md5_of(path) in locked for path in outputs))
        )

    folders = sorted(folder for folder in project.private.glob("store/*/*") if folder.is_dir())
    return [folder for folder in folders if folder not in current and not in_use(folder)]


def _locked(project: Project) -> set[str]:
    lock, text = project.root / "dvc.lock", ""
    with suppress(OSError):  # without git, there is only today's
        history = [
            "git",
            "log",
            "--all",
            "--patch",
            "--full-history",
            "-m",
            "--format=",
            "--",
            lock.name,
        ]
        text = subprocess.run(history, cwd=project.root, capture_output=True, text=True).stdout
    found = set(_MD5.findall(text + (lock.read_text(encoding="utf-8") if lock.is_file() else "")))
    # The lock names a folder by its listing, which DVC's cache holds.
    listings = (project.root / f".dvc/cache/files/md5/{one[:2]}/{one[2:]}" for one in found)
    texts = (file.read_text() for file in listings if file.suffix == ".dir" and file.is_file())
    return found.union(*map(_MD5.findall, texts))

"""Finds the store's entries that nothing uses any more."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path

from mome.engine.dry_run import DryRun
from mome.engine.dvc import dvc_cache_folder, md5_of
from mome.engine.project import Project
from mome.engine.store import digest_path

_MD5 = re.compile(r"\b[0-9a-f]{32}(?:\.dir)?")


def unused_entries(project: Project) -> list[Path]:
    """Return the entries that no job would restore and whose outputs are not in use.

    An output is in use if it is on disk, in `dvc.lock`, or in any committed version of `dvc.lock`.
    """
    dry_run = DryRun(project)
    entries = [(job, dry_run.status(job).entry) for job in project.graph.jobs()]
    current = {entry.folder for _, entry in entries if entry}
    stale = (job for job, entry in entries if entry is None)
    on_disk = {digest for job in stale for digest in project.output_digests(job)}
    locked = _locked_md5s(project.root)

    def in_use(folder: Path) -> bool:
        outputs = [path for path in folder.iterdir() if path.name != "record.json"]
        return bool(outputs) and (
            all(digest_path(path) in on_disk for path in outputs)
            or (bool(locked) and all(md5_of(path) in locked for path in outputs))
        )

    folders = sorted(folder for folder in project.private.glob("store/*/*") if folder.is_dir())
    return [folder for folder in folders if folder not in current and not in_use(folder)]


def _locked_md5s(root: Path) -> set[str]:
    lock = root / "dvc.lock"
    text = lock.read_text(encoding="utf-8") if lock.is_file() else ""
    with suppress(OSError):  # Without git, only the present lock file counts.
        log = ["git", "log", "--all", "--patch", "--full-history", "-m", "--format=", "--"]
        text += subprocess.run([*log, lock.name], cwd=root, capture_output=True, text=True).stdout
    md5s = set(_MD5.findall(text))
    # The lock file names a folder by the digest of its listing, which is in DVC's cache.
    cache = dvc_cache_folder(root) / "files/md5"
    listings = (cache / md5[:2] / md5[2:] for md5 in md5s if md5.endswith(".dir"))
    return md5s.union(*(_MD5.findall(file.read_text()) for file in listings if file.is_file()))

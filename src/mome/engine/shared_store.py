"""A store outside the study, through which several studies or users share finished jobs.

Each study's own store stays complete. A shared entry is a copy of one of its entries, so removing
it can cost time but never breaks a study.

    ROOT/group/SCRIPT/KEY/         Everyone who may use ROOT can read this entry.
    ROOT/user-UID/SCRIPT/KEY/      Only its owner can read this sensitive entry.
    ROOT/*/SCRIPT/KEY.users/       Each file here names a study that uses the entry.
"""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from mome.base.errors import InputError
from mome.base.files import digest_text, write_text
from mome.base.progress import log
from mome.engine.store import StoreEntry

STORES_USED = ".mome/shared_stores"
"""Each file in this folder of a study names a shared store that the study has used."""


class SharedStore:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._group, self._private = root / "group", root / f"user-{os.getuid()}"

    def entry(self, local: StoreEntry, *, sensitive: bool) -> StoreEntry:
        return local.in_store(self._private if sensitive else self._group)

    def join(self, study: Path) -> None:
        """Make the store if it is new, and note in the study that it is in use."""
        try:
            self.root.mkdir(mode=0o700, exist_ok=True)
            for area in (self._group, self._private):
                self._make_folder(area)
                if not (area / ".gitignore").exists():
                    self._write(area / ".gitignore", "*\n")
        except OSError as error:
            raise self._unreachable(error) from None
        private = self._private.lstat()
        if private.st_uid != os.getuid() or stat.S_IMODE(private.st_mode) & 0o077:
            raise InputError(
                f"cluster.store: other users can open {self._private}, which is for sensitive "
                "outputs. It must be a folder of your own with mode 700.",
                "store-not-private",
            )
        if not (note := study / STORES_USED / _name_for(self.root)).exists():
            write_text(note, str(self.root))

    @contextmanager
    def sharing(self, study: Path, local: StoreEntry, shared: StoreEntry) -> Iterator[None]:
        """Fill the local entry from the shared one before the block, or the reverse after it.

        While the block builds the entry, other studies that need it wait.
        """
        self.join(study)
        self._make_folder(shared.folder.parent)
        lock, built = self._lock(shared.folder), local.is_intact()
        with suppress(Timeout):
            lock.acquire(blocking=False)
        if not lock.is_locked and built:  # Another study is building it, and will share it.
            yield
            return
        if not lock.is_locked:
            log.info("waiting for another study, which is building this job")
            lock.acquire()
        try:
            if not built and shared.is_intact():
                self._copy(shared.folder, local.folder)
                log.info(f"copied from the shared store, {self.root}")
            yield
            self._make_folder(users := shared.folder.with_suffix(".users"))
            self._write(users / _name_for(study), str(study))
            if not shared.is_intact():
                self._copy(local.folder, shared.folder)
        finally:
            lock.release()

    def entries(self) -> list[Path]:
        """Return the folders of the entries that this user can read, and of half-copied ones."""
        try:
            areas = [area for area in self.root.iterdir() if area in (self._group, self._private)]
            scripts = [path for area in areas for path in area.iterdir() if path.is_dir()]
            folders = [path for script in scripts for path in script.iterdir() if path.is_dir()]
        except OSError as error:
            raise self._unreachable(error) from None
        return sorted(folder for folder in folders if folder.suffix != ".users")

    def users(self, entry: Path) -> list[Path]:
        """Return the studies that use an entry. Each has its own copy."""
        files = entry.with_suffix(".users").glob("[!.]*")
        return sorted(Path(file.read_text(encoding="utf-8")) for file in files)

    def leave(self, study: Path, entry: Path) -> None:
        """Note that a study no longer uses an entry, and remove it if no other study does."""
        with self._lock(entry):
            (entry.with_suffix(".users") / _name_for(study)).unlink(missing_ok=True)
            if not self.users(entry):
                self._delete(entry)

    def remove(self, entry: Path) -> None:
        """Remove an entry, whoever uses it."""
        with self._lock(entry):
            self._delete(entry)

    def _delete(self, entry: Path) -> None:
        """The lock file stays, because another study may be waiting on it."""
        for suffix in ("", ".draft", ".users"):
            with suppress(FileNotFoundError):
                shutil.rmtree(entry.with_suffix(suffix))

    def _lock(self, entry: Path) -> FileLock:
        return FileLock(entry.with_suffix(".lock"), mode=self._mode(entry) & 0o666)

    def _mode(self, path: Path) -> int:
        """Return a folder's mode, which is the root's without access for other groups."""
        if path.is_relative_to(self._private):
            return 0o700
        # The setgid bit gives the folder's group to the lock files that are made in it.
        return self.root.stat().st_mode & 0o770 | stat.S_ISGID

    def _make_folder(self, folder: Path) -> None:
        with suppress(FileExistsError):
            folder.mkdir(mode=0o700)
            self._permit(folder)

    def _write(self, file: Path, text: str) -> None:
        write_text(file, text)
        self._permit(file)

    def _permit(self, path: Path) -> None:
        """Set the store's permissions and group on a new path, whatever the user's umask is."""
        if (mode := self._mode(path)) & 0o070:
            with suppress(PermissionError):  # The root's owner need not be in its group.
                os.chown(path, -1, self.root.stat().st_gid)
        path.chmod(mode if path.is_dir() else mode & 0o666)

    def _copy(self, source: Path, target: Path) -> None:
        draft = target.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        try:
            shutil.copytree(source, draft, copy_function=shutil.copyfile)
            for path in [*draft.rglob("*"), draft] if target.is_relative_to(self.root) else []:
                self._permit(path)
            shutil.rmtree(target, ignore_errors=True)
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _unreachable(self, error: OSError) -> InputError:
        return InputError(
            f"cluster.store: {self.root} cannot be used ({error.strerror}). Mount its disk, or "
            "correct the path or its permissions. If it was deleted, make an empty folder there.",
            "store-unreachable",
        )


def stores_used_by(study: Path) -> list[SharedStore]:
    """Return every shared store that a study has used, whatever its settings say now."""
    notes = sorted(study.glob(f"{STORES_USED}/[!.]*"))
    return [SharedStore(Path(note.read_text(encoding="utf-8"))) for note in notes]


def _name_for(path: Path) -> str:
    return digest_text(str(path))[:32]

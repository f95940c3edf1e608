"""The store keeps the outputs of each finished job under its cache key.

Both engines delete a job's outputs before running it, and neither knows what the other built. The
store belongs to neither, so a job that has ever finished is restored instead of being run again.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from mome.base.errors import CheckFailed, InputError, is_transient
from mome.base.files import Json, atomic_write, digest_file, digest_json, write_json
from mome.base.formats import Format
from mome.engine.spec import StageOutput

RECORD = Format("record", 1)


def digest_folder(folder: Path) -> str:
    """Digest a folder's files, except hidden ones, which Snakemake may have left there."""
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return digest_json({path.relative_to(folder).as_posix(): digest_file(path) for path in files})


def digest_path(path: Path) -> str:
    return digest_folder(path) if path.is_dir() else digest_file(path)


class StoreEntry:
    """A folder in the store that holds one job's numbered outputs and a `record.json`."""

    def __init__(self, store: Path, script: str, key: str, outputs: Sequence[StageOutput]) -> None:
        self.folder = store / Path(script).stem / key[:32]
        self._outputs = outputs

    def _paths(self, folder: Path) -> list[Path]:
        return [folder / f"{i}{Path(output.path).suffix}" for i, output in enumerate(self._outputs)]

    @property
    def paths(self) -> list[Path]:
        return self._paths(self.folder)

    def in_store(self, store: Path) -> "StoreEntry":
        """Return the entry of the same job in another store."""
        return StoreEntry(store, self.folder.parent.name, self.folder.name, self._outputs)

    def lock(self) -> FileLock:
        """Return the entry's lock. If two jobs have the same key, one waits for the other."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder.with_suffix(".lock"))

    def digests(self) -> list[str] | None:
        """Return the recorded digests of the outputs, or `None` if the job has not finished."""
        try:
            record = RECORD.read_json(self.folder / "record.json")
            return [output["digest"] for output in record["outputs"]]
        except (InputError, OSError, KeyError) as error:
            if is_transient(error):
                raise
            return None

    def is_intact(self) -> bool:
        return self.digests() == [path.exists() and digest_path(path) for path in self.paths]

    def fill(self, root: Path, drafts: Sequence[Path]) -> None:
        """Copy outputs that a command wrote into the study to their drafts in the store."""
        for output, draft in zip(self._outputs, drafts, strict=True):
            if (path := root / output.path).is_dir():
                shutil.copytree(path, draft, ignore=shutil.ignore_patterns(".snakemake_timestamp"))
            elif path.exists():
                shutil.copyfile(path, draft)

    @contextmanager
    def building(
        self,
        record: Json,
        inputs: Sequence[Path],
        data_behind: Callable[[Path], list[str] | None] = lambda path: None,
    ) -> Iterator[list[Path]]:
        """Yield paths for the outputs, which enter the store only if the block finishes."""
        draft = self.folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        paths = self._paths(draft)
        try:
            yield paths
            inherited = sorted({digest for path in inputs for digest in data_behind(path) or []})
            outputs = []
            for output, path in zip(self._outputs, paths, strict=True):
                if not path.exists():
                    raise CheckFailed(
                        f"{record['job']} did not write {output.path}.", "output-missing"
                    )
                data = inherited if (stated := data_behind(path)) is None else stated
                outputs.append(
                    {
                        "path": output.path,
                        "kind": output.kind,
                        "digest": digest_path(path),
                        "data": data,
                    }
                )
            content = {**record, "read": inherited, "outputs": outputs}
            write_json(draft / "record.json", RECORD.stamp(content))
            shutil.rmtree(self.folder, ignore_errors=True)
            draft.rename(self.folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def restore(self, root: Path) -> None:
        """Copy the outputs into the study. A link would let an edit there corrupt the store."""
        os.utime(self.folder)  # The newest entry of a job is the one in use.
        for output, stored in zip(self._outputs, self.paths, strict=True):
            target = root / output.path
            if stored.is_dir():
                copy = target.with_name(f".{target.name}.tmp")
                shutil.rmtree(copy, ignore_errors=True)
                shutil.copytree(stored, copy, copy_function=shutil.copyfile)
                shutil.rmtree(target, ignore_errors=True)
                copy.rename(target).touch()
            else:
                for leftover in target.parent.glob(f".{target.name}.*.tmp"):
                    leftover.unlink(missing_ok=True)
                with atomic_write(target) as temporary:
                    shutil.copyfile(stored, temporary)

"""Finished jobs, kept by fingerprint.

Both engines delete a job's outputs before running it, and neither knows what the other built. The
store belongs to neither, so a job that has ever finished is restored instead of being run again.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from mome.base.errors import InputError
from mome.base.files import Json, digest_file, digest_json, replacing, write_json
from mome.base.formats import Format, header_of, parse_json
from mome.datasets.manifest import digest_of_list_file
from mome.engine.graph import Output

RECORD = Format("record", 1)


def digest_folder(folder: Path) -> str:
    """Hidden files are not content: Snakemake leaves its own."""
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return digest_json({path.relative_to(folder).as_posix(): digest_file(path) for path in files})


def digest_path(path: Path) -> str:
    return digest_folder(path) if path.is_dir() else digest_file(path)


def data_behind(path: Path) -> list[str] | None:
    """The digests of the image lists that an artefact says it came from, if it can say."""
    match path.suffix:
        case ".csv":
            return [digest_of_list_file(path)]
        case "" if (path / "core.safetensors").is_file():  # a release
            return data_behind(path / "core.safetensors")
        case ".pack" | ".safetensors":
            return (header_of(path) or {}).get("data")
        case ".json":
            return parse_json(path).get("data")
    return None


class Entry:
    """One job's place in the store: its outputs, numbered, beside a `record.json`."""

    def __init__(
        self, store: Path, script: str, fingerprint: str, outputs: Sequence[Output]
    ) -> None:
        self.folder = store / Path(script).stem / fingerprint[:32]
        self._outputs = outputs

    def _paths(self, folder: Path) -> list[Path]:
        return [folder / f"{i}{Path(output.path).suffix}" for i, output in enumerate(self._outputs)]

    @property
    def paths(self) -> list[Path]:
        return self._paths(self.folder)

    def lock(self) -> FileLock:
        """Two jobs can share a fingerprint, as Original does across splits; one then waits."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder.with_suffix(".lock"))

    def digests(self) -> list[str] | None:
        """Of the outputs, as recorded; `None` if the job has not finished."""
        try:
            return [
                one["digest"] for one in RECORD.read_json(self.folder / "record.json")["outputs"]
            ]
        except (InputError, OSError, KeyError):
            return None

    def is_intact(self) -> bool:
        found = [digest_path(path) if path.exists() else None for path in self._paths(self.folder)]
        return found == self.digests()

    @contextmanager
    def building(self, record: Json, inputs: Sequence[Path]) -> Iterator[list[Path]]:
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
                    raise RuntimeError(f"the stage did not write {output.path}")
                data = inherited if (own := data_behind(path)) is None else own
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
        os.utime(self.folder)  # marks it as the one in use
        for output, stored in zip(self._outputs, self._paths(self.folder), strict=True):
            target = root / output.path
            if stored.is_dir():
                copy = target.with_name(f".{target.name}.tmp")
                shutil.rmtree(copy, ignore_errors=True)
                shutil.copytree(stored, copy, copy_function=shutil.copyfile)
                shutil.rmtree(target, ignore_errors=True)
                copy.rename(target).touch()
            else:
                for killed in target.parent.glob(f".{target.name}.*.tmp"):
                    killed.unlink(missing_ok=True)
                with replacing(target) as temporary:
                    shutil.copyfile(stored, temporary)

"""A head is stored as `weights.safetensors`, which may be shared, and `private/`, which may not.

The private state is named by the digest of its weights file. Renaming that one file into place
therefore commits a removal. Any other state is a leftover, which the next command deletes.
"""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.numpy import load_file, save, save_file

from mome.base.errors import InputError
from mome.base.files import atomic_write, write_text
from mome.base.formats import Format, damaged_file_error
from mome.config.head import HeadSettings
from mome.head.linear import Classifier, FitState, Head, RemovalRecord
from mome.head.objective import LabelledRows

EXPORTED, STATE = Format("head", 1), Format("head-state", 1)
WEIGHTS, PRIVATE = "weights.safetensors", "private"

_ARRAYS = ("weights", "noise", "gradient")
_TEXTS = ("identity", "path", "sha256")


def _exported(head: Head) -> bytes:
    """Return the shared file's bytes, which do not show whether any rows were removed."""
    header = {
        "classes": head.classes,
        "features": "scaled to unit length",
        "model": head.model,
        **head.settings.model_dump(include={"loss", "epsilon", "delta"}),
        "seeded": head.settings.seed is not None,
    }
    return save({"weight": np.ascontiguousarray(head.weights.T)}, EXPORTED.metadata(header))


def _state_of(folder: Path, weights: bytes) -> Path:
    return folder / PRIVATE / f"{hashlib.sha256(weights).hexdigest()[:32]}.safetensors"


def _write_durably(path: Path, write: Callable[[Path], object]) -> None:
    with atomic_write(path) as temporary:
        try:
            write(temporary)
        except SafetensorError as error:
            raise OSError(0, str(error), str(path)) from None
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
    if os.name == "posix":  # flush the rename too, before anything depends on it
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _write(folder: Path, head: Head, before_commit: Callable[[], object] | None = None) -> None:
    texts = json.dumps({key: head.about[key].tolist() for key in _TEXTS}).encode()
    tensors = {
        **{name: getattr(head.fitted, name) for name in _ARRAYS},
        **{key: values for key, values in head.about.items() if key not in _TEXTS},
        "features": head.data.features,
        "columns": head.data.columns,
        "texts": np.frombuffer(texts, np.uint8),
    }
    header = {
        "settings": head.settings.model_dump(),
        "classes": head.classes,
        "model": head.model,
        "ledger": [asdict(entry) for entry in head.history],
    }
    plain = {name: np.ascontiguousarray(values) for name, values in tensors.items()}
    state = _state_of(folder, weights := _exported(head))
    _write_durably(state, lambda path: save_file(plain, path, STATE.metadata(header)))
    if before_commit:
        before_commit()
    _write_durably(folder / WEIGHTS, lambda path: path.write_bytes(weights))


def read_state(path: Path) -> Head:
    header = STATE.read_header(path)
    try:
        tensors, settings = load_file(path), HeadSettings(**header["settings"])
        texts = json.loads(tensors["texts"].tobytes())
        texts.setdefault("sha256", [""] * len(texts["path"]))  # version 0.2.0 stored no digests
        about = {key: np.array(texts[key], str) for key in _TEXTS}
        return Head(
            settings,
            header["classes"],
            LabelledRows(settings.loss, tensors["features"], tensors["columns"]),
            about | {key: tensors[key] for key in ("row", "learnt")},
            FitState.without_hessians(*(tensors[name] for name in _ARRAYS)),
            header["model"],
            [RemovalRecord(**entry) for entry in header["ledger"]],
        )
    except (KeyError, SafetensorError, TypeError, ValueError) as error:
        raise damaged_file_error(path, f"{type(error).__name__}: {error}") from None


def _committed(folder: Path) -> Path:
    """Return the state that the weights belong to, and delete what an interrupted write left."""
    states = sorted((folder / PRIVATE).glob("[!.]*.safetensors"))
    if not (folder / WEIGHTS).exists() and states:
        # The user moved the weights out. If there are two states, the later has forgotten more.
        weights = _exported(max(map(read_state, states), key=lambda head: len(head.history)))
        _write_durably(folder / WEIGHTS, lambda path: path.write_bytes(weights))
    if (state := _state_of(folder, (folder / WEIGHTS).read_bytes())) not in states:
        raise InputError(
            f"{folder / WEIGHTS} is not the one that {folder / PRIVATE} belongs to. "
            "Delete it, and it is written again.",
            "weights-of-other-head",
        )
    drafts = [*(folder / PRIVATE).glob(".*tmp*"), *folder.glob(f".{WEIGHTS}.*.tmp")]
    for leftover in {*states, *drafts} - {state}:
        leftover.unlink()
    return state


@contextmanager
def _locked(folder: Path, wait: float) -> Iterator[Path]:
    if not (folder / PRIVATE).is_dir():
        raise InputError(
            f"{folder} is not a head. Name a folder from `mome head fit`.", "not-a-head"
        )
    try:
        with FileLock(folder / PRIVATE / "lock", timeout=wait):
            yield _committed(folder)
    except Timeout:
        raise InputError(
            f"another command is using {folder}. Try again later.", "head-busy"
        ) from None


def require_new(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists. Name a new folder.", "output-exists")


def write_head(folder: Path, head: Head) -> None:
    """Write a new head. Its folder appears complete or not at all."""
    require_new(folder := folder.absolute())
    folder.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{folder.name}.draft."
    for killed in (path for path in folder.parent.iterdir() if path.name.startswith(prefix)):
        shutil.rmtree(killed)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=prefix) as temporary:
        (private := Path(temporary, "head", PRIVATE)).mkdir(mode=0o700, parents=True)
        write_text(private / ".gitignore", "*\n")
        write_text(private / "lock", "")
        _write(private.parent, head)
        private.parent.rename(folder)


def read_weights(path: str | os.PathLike[str]) -> Classifier:
    """Read a classifier from the shared file alone."""
    classes = EXPORTED.read_header(Path(path))["classes"]
    return Classifier(classes, load_file(path)["weight"].T)


def read_head(folder: str | os.PathLike[str], wait: float = 60) -> Head:
    """Read a copy of a head into memory, after any removal that is under way."""
    with _locked(Path(folder), wait) as state:
        return read_state(state)


@contextmanager
def editing(folder: Path, before_commit: Callable[[], object] | None = None) -> Iterator[Head]:
    """Yield a locked head, and save it only if the block finishes."""
    with _locked(folder, wait=0) as state:
        yield (head := read_state(state))
        try:
            _write(folder, head, before_commit)
        finally:
            _committed(folder)

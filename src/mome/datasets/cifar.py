"""The official CIFAR archives (Krizhevsky, 2009), unpacked once into one file per image.

Everything else, a replay included, can then treat them like any folder of images, and a deleted
class's files can really be deleted.
"""

import io
import pickle
import re
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock
from PIL import Image

from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError, format_list
from mome.base.files import write_json
from mome.base.formats import Format
from mome.base.progress import Progress

MARKER_FILE = "unpacked.json"
MARKER = Format("unpacked", 1)


class _Archive(NamedTuple):
    file: str
    folder: str
    batches: dict[str, str]  # whether each batch file is for "train" or "test"
    labels_key: str
    meta_file: str
    names_key: str


_CIFAR10_BATCHES = {f"data_batch_{n}": "train" for n in range(1, 6)} | {"test_batch": "test"}
_ARCHIVES = {
    "cifar10": _Archive(
        "cifar-10-python.tar.gz",
        "cifar-10-batches-py",
        _CIFAR10_BATCHES,
        "labels",
        "batches.meta",
        "label_names",
    ),
    "cifar100": _Archive(
        "cifar-100-python.tar.gz",
        "cifar-100-python",
        {"train": "train", "test": "test"},
        "fine_labels",
        "meta",
        "fine_label_names",
    ),
}
_ARRAY_PARTS = re.compile(
    r"numpy\.(ndarray|dtype|_?core\.(multiarray\._reconstruct|numeric\._frombuffer))|_codecs\.encode"
)


class _ArraysOnly(pickle.Unpickler):
    """Loads NumPy arrays, and refuses anything else that could run code."""

    def find_class(self, module: str, name: str) -> Any:
        if not _ARRAY_PARTS.fullmatch(f"{module}.{name}"):
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is never loaded")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def find_archive(root: Path, dataset: str) -> Path | None:
    """Find the `.tar.gz` or the folder of batches. Other formats and image folders have none."""
    if (archive := _ARCHIVES.get(dataset)) is None or (root / "train").is_dir():
        return None
    for folder in (root, root / archive.folder):
        if any((folder / name).is_file() for name in (archive.meta_file, *archive.batches)):
            return folder
    return next((path for path in (root, root / archive.file) if path.is_file()), None)


def ensure_unpacked(source: Path, dataset: str, target: Path, cache: DigestCache) -> None:
    """Unpack the archive once. An image that is later edited or deleted is not restored."""
    archive, marker = _ARCHIVES[dataset], target / MARKER_FILE
    names = [archive.meta_file, *archive.batches]
    files = [source] if source.is_file() else [source / name for name in names]
    _refuse_if_missing(source, [file.name for file in files if not file.is_file()])
    digests = [cache.digest(file) for file in files]
    with FileLock(target.with_name(f".{target.name}.lock")):
        if marker.exists() and MARKER.read_json(marker)["from"] == digests:
            return
        if target.exists() and not marker.exists():
            raise InputError(f"{source} is unpacked into {target}, which is in use. Move it away.")
        contents = _members(source) if source.is_file() else {f.name: f.read_bytes() for f in files}
        _refuse_if_missing(source, [name for name in names if name not in contents])
        draft = target.with_name(f".{target.name}.tmp")
        shutil.rmtree(draft, ignore_errors=True)
        try:
            _write_images(source, archive, contents, draft)
            write_json(draft / marker.name, MARKER.stamp({"from": digests}))
            shutil.rmtree(target, ignore_errors=True)
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _refuse_if_missing(source: Path, missing: list[str]) -> None:
    if missing:
        raise InputError(
            f"data.root: {source} lacks {format_list(missing)}. Download the whole Python "
            "version of the dataset, and check data.format.",
            "incomplete-dataset",
        )


def _members(path: Path) -> dict[str, bytes]:
    try:
        with tarfile.open(path) as archive:
            files = ((m.name, archive.extractfile(m)) for m in archive if m.isfile())
            return {PurePosixPath(name).name: file.read() for name, file in files if file}
    except (EOFError, tarfile.TarError, zlib.error):
        message = f"data.root: {path} is truncated, or is not an archive. Download it again."
        raise InputError(message, "damaged-archive") from None


def _write_images(source: Path, archive: _Archive, contents: dict[str, bytes], to: Path) -> None:
    def load(file: str) -> dict[str, Any]:
        loaded = _ArraysOnly(io.BytesIO(contents[file]), encoding="latin1").load()
        return {_text(key): value for key, value in loaded.items()}

    images, name = {}, archive.meta_file
    try:
        classes = dict(enumerate(map(_text, load(name)[archive.names_key])))
        if unsafe := [label for label in classes.values() if not re.fullmatch(r"\w[\w -]*", label)]:
            raise ValueError(f"{unsafe[0]!r} cannot name a folder")
        for name, half in archive.batches.items():
            batch = load(name)
            labels = batch[archive.labels_key]
            pixels = np.asarray(batch["data"], np.uint8).reshape(len(labels), 3, 32, 32)
            for row, label in enumerate(labels):
                # The bytes of a BMP file, and so retain.csv, do not depend on a compressor.
                images[to / half / classes[label] / f"{name}_{row:05d}.bmp"] = pixels[row]
    except (AttributeError, EOFError, LookupError, TypeError, ValueError, pickle.PickleError) as e:
        raise InputError(
            f"data.root: {name} in {source} is not CIFAR's ({type(e).__name__}: {e}). "
            "Download it again.",
            "damaged-archive",
        ) from None
    progress = Progress("unpacking", len(images))
    for done, (path, image) in enumerate(images.items(), start=1):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.transpose(1, 2, 0)).save(path)
        progress.update(done)


def _text(value: str | bytes) -> str:
    return value.decode("latin1") if isinstance(value, bytes) else value

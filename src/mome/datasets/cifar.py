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
    batches: dict[str, str]  # each one's half
    labels: str
    meta: str
    names: str


_ARCHIVES = {
    "cifar10": _Archive(
        "cifar-10-python.tar.gz",
        "cifar-10-batches-py",
        {**{f"data_batch_{number}": "train" for number in range(1, 6)}, "test_batch": "test"},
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
    def find_class(self, module: str, name: str) -> Any:
        if not _ARRAY_PARTS.fullmatch(f"{module}.{name}"):
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is never loaded")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def find_archive(root: Path, dataset: str) -> Path | None:
    """The `.tar.gz`, or the folder of batches; `None` for other formats and folders of images."""
    if (archive := _ARCHIVES.get(dataset)) is None or (root / "train").is_dir():
        return None
    for folder in (root, root / archive.folder):
        if any((folder / name).is_file() for name in (archive.meta, *archive.batches)):
            return folder
    return next((path for path in (root, root / archive.file) if path.is_file()), None)


def ensure_unpacked(source: Path, dataset: str, target: Path, cache: DigestCache) -> None:
    """From then on the images are source data: an edited or deleted one stays so."""
    archive, marker = _ARCHIVES[dataset], target / MARKER_FILE
    names = [archive.meta, *archive.batches]
    files = [source] if source.is_file() else [source / name for name in names]
    _require(source, [file.name for file in files if not file.is_file()])
    wanted = [cache.digest(file) for file in files]
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        if marker.exists() and MARKER.read_json(marker)["from"] == wanted:
            return
        if target.exists() and not marker.exists():
            raise InputError(f"{source} is unpacked into {target}, which is in use. Move it away.")
        contents = _members(source) if source.is_file() else {f.name: f.read_bytes() for f in files}
        _require(source, [name for name in names if name not in contents])
        draft = target.with_name(f".{target.name}.tmp")
        shutil.rmtree(draft, ignore_errors=True)
        try:
            _write_images(source, archive, contents, draft)
            write_json(draft / marker.name, MARKER.stamp({"from": wanted}))
            shutil.rmtree(target, ignore_errors=True)
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _require(source: Path, missing: list[str]) -> None:
    if missing:
        raise InputError(
            f"data.root: {source} lacks {format_list(missing)}. Download the whole Python version of the "
            "dataset, and check data.format."
        )


def _members(path: Path) -> dict[str, bytes]:
    try:
        with tarfile.open(path) as archive:
            files = ((m.name, archive.extractfile(m)) for m in archive if m.isfile())
            return {PurePosixPath(name).name: file.read() for name, file in files if file}
    except (EOFError, tarfile.TarError, zlib.error):
        raise InputError(
            f"data.root: {path} is truncated, or no archive. Fetch it again."
        ) from None


def _write_images(source: Path, archive: _Archive, contents: dict[str, bytes], to: Path) -> None:
    def entry(file: str, *keys: str) -> list[Any]:
        loaded = _ArraysOnly(io.BytesIO(contents[file]), encoding="latin1").load()
        texts = {_text(key): value for key, value in loaded.items()}
        return [texts[key] for key in keys]

    batches, name = [], archive.meta
    try:
        classes = [_text(one) for one in entry(name, archive.names)[0]]
        if odd := [one for one in classes if not re.fullmatch(r"\w[\w -]*", one)]:
            raise ValueError(f"{odd[0]!r} cannot name a folder")
        for name, half in archive.batches.items():
            rows, labels = entry(name, "data", archive.labels)
            pixels = np.asarray(rows, np.uint8).reshape(len(labels), 3, 32, 32)
            named = [dict(enumerate(classes))[label] for label in labels]
            batches.append((half, name, pixels.transpose(0, 2, 3, 1), named))
    except (AttributeError, EOFError, LookupError, TypeError, ValueError, pickle.PickleError) as e:
        raise InputError(
            f"data.root: {name} in {source} is not CIFAR's ({type(e).__name__}: {e}). "
            "Download it again."
        ) from None
    progress, done = Progress("unpacking", sum(len(batch[3]) for batch in batches)), 0
    for half, name, pixels, named in batches:
        for own in set(named):
            (to / half / own).mkdir(parents=True, exist_ok=True)
        for number, (image, own) in enumerate(zip(pixels, named, strict=True)):
            # BMP, because its bytes, and so retain.csv, do not depend on a compressor's version.
            Image.fromarray(image).save(to / half / own / f"{name}_{number:05d}.bmp")
            progress.update(done := done + 1)


def _text(value: str | bytes) -> str:
    return value.decode("latin1") if isinstance(value, bytes) else value

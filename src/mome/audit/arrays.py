"""Reads the embeddings of any model from an `.npz` file."""

import errno
import tokenize
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mome.base.errors import InputError

_DAMAGE = (
    EOFError,
    RuntimeError,
    SyntaxError,
    ValueError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class Arrays:
    """The arrays of one file. Only `embedding` and `identity` are required."""

    file: Path
    embedding: NDArray[np.floating]
    identity: NDArray[np.str_]
    camera: NDArray[np.str_] | None
    path: NDArray[np.str_] | None
    sha256: NDArray[np.str_] | None
    model: str | None
    settings: str | None = None  # all else that determines the embeddings, from `mome embed`


def read_arrays(file: Path) -> Arrays:
    names = ("embedding", "identity", "camera", "path", "sha256", "model", "settings")
    return checked_arrays(file, load_arrays(file, *names))


def checked_arrays(file: Path, arrays: dict[str, NDArray], *, empty: bool = False) -> Arrays:
    """Validate a file's arrays. With `empty`, a file that has no rows is allowed."""
    for name in ("embedding", "identity"):
        if name not in arrays:
            raise InputError(
                f"{file} has no array `{name}`. Save it with "
                "numpy.savez(FILE, embedding=..., identity=..., camera=...).",
                "missing-array",
            )
    embedding = arrays["embedding"]
    if embedding.ndim != 2 or not (embedding.size or empty) or embedding.dtype.kind not in "fiu":
        raise InputError(
            f"{file}: `embedding` must be numbers with a row per image, not {embedding.dtype} "
            f"of shape {embedding.shape}.",
            "bad-array",
        )
    if len(bad := np.flatnonzero(~np.isfinite(embedding).all(axis=1))):
        raise InputError(
            f"{file}: `embedding` has NaN or infinity in {len(bad)} rows, first in row {bad[0]}. "
            "Embed those images again, or leave them out.",
            "not-finite",
        )

    def column(name: str) -> NDArray[np.str_]:
        return as_text(file, name, arrays[name], len(embedding))

    return Arrays(
        file,
        embedding if embedding.dtype.kind == "f" else embedding.astype(np.float64),
        column("identity"),
        column("camera") if "camera" in arrays else None,
        column("path") if "path" in arrays else None,
        column("sha256") if "sha256" in arrays else None,
        str(arrays["model"]) if "model" in arrays else None,
        str(arrays["settings"]) if "settings" in arrays else None,
    )


def read_column(arrays: Arrays, name: str, *, required: bool) -> NDArray[np.str_] | None:
    """Read another array of the same file, which must have one value for each row."""
    if (values := load_arrays(arrays.file, name).get(name)) is None:
        if required:
            raise InputError(
                f"{arrays.file} has no array `{name}`. Name one that it has.", "missing-array"
            )
        return None
    return as_text(arrays.file, name, values, len(arrays.embedding))


def load_arrays(file: Path, *names: str) -> dict[str, NDArray]:
    """Load those of the named arrays that the file has, or all of them if none is named."""
    if not file.is_file():
        raise InputError(f"there is no file {file}. Correct the path.", "missing-file")
    if not zipfile.is_zipfile(file):
        raise InputError(
            f"{file} is not an .npz archive, or is truncated. Save it with numpy.savez.",
            "damaged-file",
        )
    try:
        with np.load(file, allow_pickle=False) as archive:
            return {
                key: np.asarray(archive[key]) for key in archive.files if key in names or not names
            }
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise InputError(
            f"{file} cannot be read ({error}). Restore it, or save it with plain arrays of numbers "
            "or text; Python objects are never unpickled.",
            "damaged-file",
        ) from None


def as_text(file: Path, name: str, values: NDArray, rows: int) -> NDArray[np.str_]:
    if values.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"{file}: `{name}` has shape {values.shape}, but `embedding` has {rows} rows. "
            "Give one value per row.",
            "bad-array",
        )
    values = values.ravel()
    if values.dtype.kind == "f" and np.isfinite(values).all() and (values == np.rint(values)).all():
        values = values.astype(np.int64)
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8", "replace")
    if values.dtype.kind not in "iuU":
        raise InputError(
            f"{file}: `{name}` must be text or whole numbers, not {values.dtype}.", "bad-array"
        )
    return values.astype(str)

"""Accepting photos as a program holds them: paths, uploads, PIL images and arrays."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from mome.base.errors import InputError
from mome.base.files import PathLike, require_regular_file

Photo = PathLike | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray
Photos = Photo | Iterable[Photo]

_BYTES = (bytes, bytearray, memoryview)


def each_photo(photos: Any) -> list[Photo]:
    """Return one photo or several as a list. A numeric array is several only with four axes."""
    if isinstance(photos, np.ndarray):
        several = photos.ndim == 4 or (photos.ndim == 1 and photos.dtype.kind in "OU")
    else:
        single = isinstance(photos, (str, *_BYTES)) or hasattr(photos, "read")
        several = isinstance(photos, Iterable) and not single
    if batch := list(photos) if several else [photos]:
        return batch
    raise InputError("no photo was given. Give at least one.")


def path_of(photo: Photo) -> Path | None:
    return Path(photo) if isinstance(photo, str | os.PathLike) else None


def content_of(photo: Any, place: int) -> tuple[bytes | Image.Image, Path]:
    """Return what to decode, and its name for errors: its path, or its place in the batch."""
    if path := path_of(photo):
        return require_regular_file(path).read_bytes(), path
    name = Path(f"photo {place}")
    content = photo.read() if hasattr(photo, "read") else photo
    if isinstance(content, _BYTES):
        return bytes(content), name
    if isinstance(content, np.ndarray):
        content = _from_array(content, name)
    if not isinstance(content, Image.Image):
        raise InputError(
            f"{name} is of type {type(photo).__name__}. Give a path, a file's bytes, a file that "
            "is open in binary mode, a PIL image, or a NumPy array of height x width x RGB."
        )
    if not content.width * content.height:
        raise InputError(f"{name} has no pixels. If it is a crop, correct its box.")
    return content, name


def _from_array(pixels: np.ndarray, name: Path) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise InputError(
            f"{name} is an array of shape {pixels.shape}. Give height x width x RGB, or height x "
            "width for grey; if the colours come first, use array.transpose(1, 2, 0)."
        )
    if pixels.dtype.kind == "f" and ((pixels >= 0) & (pixels <= 1)).all():
        pixels = np.rint(pixels * 255).astype(np.uint8)
    if pixels.dtype != np.uint8 and (pixels.dtype, pixels.ndim) != (np.uint16, 2):
        raise InputError(
            f"{name} is an array of {pixels.dtype}, whose scale is not known. Give uint8 from 0 "
            "to 255, or floats from 0 to 1."
        )
    return Image.fromarray(pixels)

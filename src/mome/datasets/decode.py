"""Decoding an image file to RGB pixels."""

import hashlib
import io
import struct
import warnings
from pathlib import Path

import numpy as np
import pi_heif
from numpy.typing import NDArray
from PIL import Image, ImageOps, features

from mome.base.errors import InputError
from mome.numerics.arithmetic import PORTABLE, is_portable
from mome.numerics.resize import resized

MOST_PIXELS = 178_956_970
"""This is Pillow's own limit, which it checks from the header before it decodes anything."""

FINGERPRINT = "JPEG fingerprint "
STRETCHED = "mome.stretched"
"""This key is in the `info` of a deep image that was scaled by its own range of values."""

_UNDECODABLE = (EOFError, OSError, RuntimeError, SyntaxError, TypeError, ValueError, struct.error)
_FEWEST_LEVELS = 64  # A deep image that spans fewer of the 256 levels does not use its range.

pi_heif.register_heif_opener()
# Pillow warns of large images and odd metadata, and `catch_warnings` is not safe among threads.
warnings.filterwarnings("ignore", module=r"PIL\.")


def decoder() -> str:
    """Name all the decoding libraries. Naming only those used could reveal a forgotten file."""
    if is_portable():  # Any version that decodes alike then gives the same pack.
        return jpeg_fingerprint()
    parts = {name: features.version(name) for name in ("pil", "jpg", "libjpeg_turbo", "webp")}
    parts["libheif"] = pi_heif.libheif_version()
    return ", ".join(f"{name} {version}" for name, version in parts.items() if version)


def jpeg_fingerprint() -> str:
    """Digest a test card after a trip through JPEG, to compare two libraries by behaviour."""
    card, digest = (np.arange(37 * 29 * 3) ** 2 % 251).astype(np.uint8), hashlib.sha256()
    for subsampling in ("4:4:4", "4:2:2", "4:2:0"):
        file = io.BytesIO()
        Image.fromarray(card.reshape(37, 29, 3)).save(file, "JPEG", subsampling=subsampling)
        digest.update(Image.open(file).tobytes())
    return FINGERPRINT + digest.hexdigest()[:16]


def is_jpeg(content: bytes) -> bool:
    return content.startswith(b"\xff\xd8")


def resizing() -> str:
    """Return the `resize` method of the arithmetic that is in force."""
    return PORTABLE if is_portable() else "bicubic"


def open_image(content: bytes | Image.Image, path: Path) -> Image.Image:
    """Decode a file's bytes, or an open image, in full, upright and as 8-bit RGB."""
    try:
        opened = content if isinstance(content, Image.Image) else Image.open(io.BytesIO(content))
        tiles = getattr(opened, "tile", ()) if opened.format in ("PNG", "TIFF") else ()
        deep = any(";16" in str(tile.args) for tile in tiles)
        image = ImageOps.exif_transpose(opened)
        if image.mode[0] in "IF":
            return _eight_bit(image).convert("RGB")
        image = image.convert("RGB")
        if deep and np.asarray(image).max() < _FEWEST_LEVELS:  # Pillow has dropped the low bytes
            raise ValueError("its colours use 14 bits or fewer of 16; scale them to 8 or 16")
        return image
    except Image.DecompressionBombError:
        message = f"{path} has more than {MOST_PIXELS:,} pixels, which is the limit. Scale it down."
        raise InputError(message, "image-too-large") from None
    except _UNDECODABLE as error:
        unknown = isinstance(error, Image.UnidentifiedImageError)
        cause = "not an image" if unknown else str(error).strip()
        message = f"{path} cannot be decoded ({cause}). Replace or remove it."
        raise InputError(message, "undecodable-image") from None


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale a deep grey image by its type's range or, if that would flatten it, by its own."""
    values = np.asarray(image).astype(np.float64)
    if not np.isfinite(values).all():
        raise ValueError("some of its values are not finite")
    low, high = values.min(), values.max()
    if image.mode == "F" and high <= 1:
        levels = np.rint(values * 255)
    else:
        levels = values // (256 if image.mode.startswith("I;16") or high > 255 else 1)
    fits = levels.min() >= 0 and levels.max() <= 255
    whole = np.ptp(levels) >= _FEWEST_LEVELS or len(np.unique(levels)) == len(np.unique(values))
    if low == high or (fits and whole):
        return Image.fromarray(levels.clip(0, 255).astype(np.uint8))
    stretched = Image.fromarray(np.rint((values - low) / (high - low) * 255).astype(np.uint8))
    stretched.info[STRETCHED] = True
    return stretched


def decode(
    content: bytes | Image.Image, path: Path, height: int, width: int, resize: str = "bicubic"
) -> NDArray[np.uint8]:
    """Return the pixels that a model sees, as height x width x 3."""
    if resize == PORTABLE:
        return resized(np.asarray(open_image(content, path)), height, width)
    resampling = Image.Resampling[resize.upper()]
    return np.asarray(open_image(content, path).resize((width, height), resampling))

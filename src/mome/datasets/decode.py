"""From an image file to RGB pixels."""

import io
import struct
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, features

from mome.base.errors import InputError

MOST_PIXELS = 178_956_970
"""Pillow's own bound, which it reads from the header, before any decoding."""

_UNDECODABLE = (EOFError, OSError, SyntaxError, TypeError, ValueError, struct.error)


def decoder() -> str:
    """Another build may turn the same file into other pixels."""
    parts = {name: features.version(name) for name in ("pil", "jpg", "libjpeg_turbo", "webp")}
    return ", ".join(f"{name} {version}" for name, version in parts.items() if version)


def open_image(content: bytes, path: Path) -> Image.Image:
    """Decode a file's bytes in full, upright and as 8-bit RGB."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of large images, and of odd metadata
            image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
            # `convert` would clip 16-bit greys to white, not scale them.
            if image.mode.startswith("I;16") or (
                image.mode == "I" and np.asarray(image).max() > 255
            ):
                grey = (np.asarray(image) >> 8).clip(0, 255)
                image = Image.fromarray(grey.astype(np.uint8))
            return image.convert("RGB")
    except Image.DecompressionBombError:
        raise InputError(
            f"{path} has more than {MOST_PIXELS:,} pixels, which is the limit. Scale it down."
        ) from None
    except _UNDECODABLE as error:
        cause = "not an image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(f"{path} cannot be decoded ({cause}). Replace or remove it.") from None


def decode(
    content: bytes, path: Path, height: int, width: int, resize: str = "bicubic"
) -> NDArray[np.uint8]:
    """The pixels a model sees, as height x width x 3."""
    resampling = Image.Resampling[resize.upper()]
    return np.asarray(open_image(content, path).resize((width, height), resampling))

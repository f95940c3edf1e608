"""From an image file to RGB pixels."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, features

from mome.errors import InputError


def decoder() -> str:
    """Another build may turn the same file into other pixels."""
    parts = {name: features.version(name) for name in ("pil", "jpg", "libjpeg_turbo", "webp")}
    return ", ".join(f"{name} {version}" for name, version in parts.items() if version)


def open_image(content: bytes, path: Path) -> Image.Image:
    """Decode a file's bytes in full, upright and as 8-bit RGB."""
    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
        if image.mode.startswith("I;16"):  # `convert` would clip these to white, not scale them
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return image.convert("RGB")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = "not an image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(f"{path} cannot be decoded ({cause}). Replace or remove it.") from None


def decode(
    content: bytes, path: Path, height: int, width: int, resize: str = "bicubic"
) -> NDArray[np.uint8]:
    """The pixels a model sees, as height x width x 3."""
    resampling = Image.Resampling[resize.upper()]
    return np.asarray(open_image(content, path).resize((width, height), resampling))

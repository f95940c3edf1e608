"""Pseudonyms give an auditor only what a replay needs: pixels, grouped under made-up names."""

import hashlib
import secrets
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from mome.base.files import digest_file, digest_json
from mome.datasets.manifest import ImageRecord
from mome.datasets.pack import Pack


class Pseudonyms:
    """The names are random and are never stored. They sort in the same order as the real names,
    because training depends on that order.

    The image files are new too. The real files carry metadata, and anyone who knew their digests
    could test a guess at the names against the certificate's digest of the list.
    """

    def __init__(self, identities: Iterable[str]) -> None:
        names = sorted(set(identities))
        drawn = secrets.SystemRandom().sample(range(16**12), len(names))
        self._names = dict(zip(names, sorted(f"p{number:012x}" for number in drawn), strict=True))
        self._first: dict[str, ImageRecord] = {}

    def write(self, pack: Pack, folder: Path) -> list[ImageRecord]:
        """Save the pack's images and list them. Those from the first call are not saved again."""
        listed = {}
        for image, pixels in zip(pack.images, pack.pixels, strict=True):
            key = digest_json([image, hashlib.sha256(pixels.tobytes()).hexdigest()])
            listed[key] = self._first.get(key) or self._save(image, pixels, folder)
        self._first = self._first or listed
        return list(listed.values())

    def _save(self, image: ImageRecord, pixels: NDArray[np.uint8], folder: Path) -> ImageRecord:
        name = self._names[image.identity]
        path, text = f"{name}/{secrets.token_hex(8)}.png", PngInfo()
        text.add_text("Title", path)  # so that no two bundles share a file's digest
        (folder / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / path, pnginfo=text)
        return ImageRecord(path, digest_file(folder / path), name, image.camera)

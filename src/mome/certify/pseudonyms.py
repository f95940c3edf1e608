"""Retained images as an auditor needs them and no more: pixels, grouped under made-up names."""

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
    """Drawn afresh and kept nowhere. They sort as the names do, since training goes by that order.

    The files are new too. The real ones carry metadata, and whoever knew their digests could test
    a guess at the names against the certificate's digest of the list.
    """

    def __init__(self, identities: Iterable[str]) -> None:
        names = sorted(set(identities))
        drawn = secrets.SystemRandom().sample(range(16**12), len(names))
        self._names = {n: f"p{one:012x}" for n, one in zip(names, sorted(drawn), strict=True)}
        self._first: dict[str, ImageRecord] = {}

    def write(self, pack: Pack, folder: Path) -> list[ImageRecord]:
        """The pack's list, disguised. An image that the first call wrote is not written again."""
        listed = {}
        for image, pixels in zip(pack.images, pack.pixels, strict=True):
            key = digest_json([image, hashlib.sha256(pixels.tobytes()).hexdigest()])
            listed[key] = self._first.get(key) or self._saved(image, pixels, folder)
        self._first = self._first or listed
        return list(listed.values())

    def _saved(self, image: ImageRecord, pixels: NDArray[np.uint8], folder: Path) -> ImageRecord:
        name = self._names[image.identity]
        path, text = f"{name}/{secrets.token_hex(8)}.png", PngInfo()
        text.add_text("Title", path)  # so that no two bundles share a file's digest
        (folder / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / path, pnginfo=text)
        return ImageRecord(path, digest_file(folder / path), name, image.camera)

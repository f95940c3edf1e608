"""Packs: decoded images in one memory-mapped safetensors file, with the list they came from."""

import hashlib
import json
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mome.base.errors import InputError
from mome.base.files import atomic_write, canonical_json
from mome.base.formats import Format, damaged_file_error, layout_of
from mome.base.progress import Progress
from mome.datasets.decode import decode, decoder, resizing
from mome.datasets.manifest import ImageRecord, list_digest
from mome.datasets.threads import in_threads

PACK = Format("pack", 2)
"""The list follows the pixels, as JSON. Version 1 kept it in the header, at most 100 MB."""


@dataclass(frozen=True)
class Pack:
    images: Sequence[ImageRecord]
    pixels: NDArray[np.uint8]  # image, height, width, RGB
    decoder: str = ""
    stored: tuple[Path, int] | None = None  # the file, and where its pixels start

    @classmethod
    def open(cls, path: Path) -> "Pack":
        header = PACK.read_header(path)
        table, start = layout_of(path)
        # Copy-on-write, because torch wants a writable array. Nothing writes to it.
        pixels = np.memmap(path, np.uint8, "c", start, tuple(table["pixels"]["shape"]))
        return cls(listed_in(path), pixels, header["decoder"], (path, start))

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[2]

    @cached_property
    def digest(self) -> str:
        """The digest of the list, which a model trained on this pack records as its data."""
        return list_digest(self.images)

    @cached_property
    def pixel_digest(self) -> str:
        return hashlib.sha256(np.ascontiguousarray(self.pixels).data).hexdigest()

    def subset(self, images: Sequence[ImageRecord]) -> "Pack":
        """Copy these images into a pack in memory."""
        return Pack(images, self.pixels[self.rows_of(images)], self.decoder)

    def rows_of(self, images: Iterable[ImageRecord]) -> list[int]:
        row = {image.path: index for index, image in enumerate(self.images)}
        return [row[image.path] for image in images]

    def write_subset(self, path: Path, images: Sequence[ImageRecord]) -> None:
        _write(path, images, self.size, self._frames(self.rows_of(images)), self.decoder)

    def _frames(self, rows: Sequence[int]) -> Iterator[NDArray[np.uint8]]:
        """Read rows from the file, since pages of the memory map would count against a job."""
        if self.stored is None:
            yield from (self.pixels[row] for row in rows)
            return
        (path, start), length = self.stored, self.pixels.strides[0]
        with path.open("rb") as file:
            for row in rows:
                file.seek(start + row * length)
                yield np.frombuffer(file.read(length), np.uint8)


def listed_in(path: Path) -> list[ImageRecord]:
    """Read a pack's list of images, without its pixels."""
    if (header := PACK.read_header(path))["version"] == 1:
        return [ImageRecord(*row) for row in header["images"]]
    table, start = layout_of(path)
    try:
        with path.open("rb") as file:
            file.seek(start + table["list"]["data_offsets"][0])
            return [ImageRecord(*row) for row in json.load(file)]
    except (KeyError, TypeError, ValueError):
        raise damaged_file_error(path, "its list of images cannot be read") from None


def decoded(root: Path, images: Sequence[ImageRecord], size: tuple[int, int]) -> Pack:
    """Decode a few images into a pack in memory."""
    files = (root / image.path for image in images)
    return Pack(images, np.stack([decode(f.read_bytes(), f, *size, resizing()) for f in files]))


def pack_files(
    path: Path,
    root: Path,
    images: Sequence[ImageRecord],
    size: tuple[int, int],
    filed_as: Callable[[str], str] = str,
    threads: int = 1,
) -> None:
    """Decode the listed files, checking each against its digest."""
    resize = resizing()

    def frame(image: ImageRecord) -> NDArray[np.uint8]:
        file = root / filed_as(image.path)
        content = file.read_bytes()
        if hashlib.sha256(content).hexdigest() != image.sha256:
            raise InputError(f"{file} changed after it was listed. Run again.", "image-changed")
        return decode(content, file, *size, resize)

    def frames() -> Iterator[NDArray[np.uint8]]:
        progress = Progress("decoding", len(images))
        for done, pixels in enumerate(in_threads(frame, images, threads), start=1):
            yield pixels
            progress.update(done)

    _write(path, images, size, frames(), decoder())


def _write(
    path: Path,
    images: Sequence[ImageRecord],
    size: tuple[int, int],
    frames: Iterable[NDArray[np.uint8]],
    decoded_by: str,
) -> None:
    # Streamed here, since safetensors' own writer needs the whole array in memory.
    shape = [len(images), *size, 3]
    listed, end = canonical_json([image[:4] for image in images]).encode(), int(np.prod(shape))
    table = {
        "__metadata__": PACK.metadata({"data": [list_digest(images)], "decoder": decoded_by}),
        "pixels": {"dtype": "U8", "shape": shape, "data_offsets": [0, end]},
        "list": {"dtype": "U8", "shape": [len(listed)], "data_offsets": [end, end + len(listed)]},
    }
    encoded = canonical_json(table).encode()
    encoded += b" " * (-len(encoded) % 8)
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        file.write(struct.pack("<Q", len(encoded)) + encoded)
        for frame in frames:
            file.write(frame.tobytes())
        file.write(listed)

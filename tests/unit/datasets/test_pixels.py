"""Phone photos, deep images, and packs."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from errors import raises_code
from mome.base import formats
from mome.base.files import digest_file
from mome.datasets.decode import STRETCHED, decoder, open_image
from mome.datasets.manifest import ImageRecord
from mome.datasets.pack import Pack, pack_files
from own import photo

HEIC = Path(__file__).with_name("turned.heic")
"""`RAMP` on its side, with the orientation that turns it upright. pi-heif cannot write one."""

RAMP = np.repeat(np.linspace(20, 230, 32), 16).reshape(32, 16).astype(np.uint8)
UNIT = (RAMP - 20) / 210


def opened(file):
    return open_image(file.read_bytes(), file)


def test_a_phone_photo_is_read_upright():
    assert np.abs(np.asarray(opened(HEIC)) - RAMP[..., None].astype(int)).max() <= 4
    assert "libheif" in decoder()
    with raises_code("undecodable-image", HEIC):
        open_image(HEIC.read_bytes()[:-40], HEIC)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (RAMP.astype(np.uint16) * 256 + 7, RAMP),
        ((RAMP // 8).astype(np.uint16) * 257, RAMP // 8),
        (RAMP.astype(np.float32), RAMP),
        (RAMP.astype(np.float32) / 255, RAMP),
        ((UNIT * 4095).astype(np.uint16), None),
        ((29_315 + UNIT * 1700).astype(np.uint16), None),
        ((20 + UNIT * 17).astype(np.float32), None),
        ((UNIT * 2e6 - 1e6).astype(np.int32), None),
    ],
    ids=["16-bit", "dim", "to 255", "to 1", "12-bit", "centikelvin", "celsius", "signed"],
)
def test_a_deep_image_is_scaled_by_its_types_range_or_else_by_its_own(tmp_path, values, expected):
    Image.fromarray(values).save(file := tmp_path / "a.tif")
    image = opened(file)
    assert (STRETCHED in image.info) == (expected is None)
    wanted, slack = (UNIT * 255, 1) if expected is None else (expected.astype(int), 0)
    assert np.abs(np.asarray(image)[..., 0] - wanted).max() <= slack


def test_a_deep_image_that_cannot_be_scaled_stops(tmp_path):
    Image.fromarray(np.where(UNIT, UNIT, np.nan).astype(np.float32)).save(tmp_path / "a.tif")
    with raises_code("undecodable-image", "finite"):
        opened(tmp_path / "a.tif")
    assert np.asarray(open_image(colour_png(UNIT * 65_535), tmp_path)).max() == 255
    with raises_code("undecodable-image", "14 bits"):
        open_image(colour_png(UNIT * 4095), tmp_path)


def colour_png(values):
    """With 16 bits to a channel, which Pillow does not write."""
    rows = b"".join(b"\0" + np.repeat(row, 3).astype(">u2").tobytes() for row in values)
    size = struct.pack(">IIBBBBB", *values.shape[::-1], 16, 2, 0, 0, 0)
    chunks = (b"IHDR" + size, b"IDAT" + zlib.compress(rows), b"IEND")
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_a_pack_holds_a_list_longer_than_a_header_whatever_the_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "LONGEST_HEADER", 2000)
    files = [photo(tmp_path / f"{number}.png", str(number)) for number in range(300)]
    images = [ImageRecord(file.name, digest_file(file), "Zoë", "") for file in files]
    for threads in (1, 3):
        pack_files(tmp_path / f"{threads}.pack", tmp_path, images, (24, 12), threads=threads)
    assert digest_file(tmp_path / "1.pack") == digest_file(tmp_path / "3.pack")
    assert Pack.open(tmp_path / "3.pack").images == images
    assert np.array_equal(load_file(tmp_path / "3.pack")["pixels"][299], Image.open(files[299]))
    files[200].write_bytes(b"")
    with raises_code("image-changed", "200.png"):
        pack_files(tmp_path / "bad.pack", tmp_path, images, (24, 12), threads=3)

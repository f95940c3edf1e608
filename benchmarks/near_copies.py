"""How often the build's search for near copies is wrong, and what it costs on a large dataset.

    python benchmarks/near_copies.py FOLDER... [--copies 500] [--scale 10]

Each folder is a dataset in Market-1501's layout. Every person in it asks in turn, and a false
alarm is an image of another identity that then stops the build. Byte-identical files do not
count, since they are left out without a question. `--scale` times the search in a dataset that
many times as large as the first, whose extra hashes are the real ones with fixed bits flipped.
"""

import argparse
import io
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mome.base.digest_cache import DigestCache
from mome.config.data import Data
from mome.datasets.perceptual import near_pairs, perceptual_hash
from mome.datasets.scan import scan_images

EDITS = {
    "JPEG 50": (lambda photo: photo, 50),
    "half size, JPEG 75": (lambda photo: ImageOps.scale(photo, 0.5), 75),
    "double size, JPEG 75": (lambda photo: ImageOps.scale(photo, 2), 75),
    "mirrored, JPEG 75": (ImageOps.mirror, 75),
    "5% cropped from each side": (lambda photo: crop(photo, 0.05), 95),
}


def crop(photo, share):
    x, y = round(photo.width * share), round(photo.height * share)
    return photo.crop((x, y, photo.width - x, photo.height - y))


def hash_of_copy(file, edit, quality, scratch):
    edit(Image.open(file).convert("RGB")).save(content := io.BytesIO(), "JPEG", quality=quality)
    (scratch / "copy.jpg").write_bytes(content.getvalue())
    return perceptual_hash(scratch / "copy.jpg")


def measure(root, copies, scratch):
    data = Data(format="market", root=str(root), height=128, width=64)
    images = scan_images(root, data, DigestCache(scratch / "none", read_only=True), scratch).images
    started = time.process_time()
    hashed = {image: value for image in images if (value := perceptual_hash(root / image.path))}
    seconds = time.process_time() - started
    print(f"{root}: {len(hashed)} of {len(images)} images hashed in {seconds:.1f} s")
    images, hashes = list(hashed), list(hashed.values())
    pairs = [(images[a], images[b]) for a, b in near_pairs(hashes, hashes)]
    pairs = [(a, b) for a, b in pairs if a.sha256 != b.sha256]
    people = {image.identity for image in images if image.identity.strip("0") not in ("", "-1")}
    alarms = [(a, b) for a, b in pairs if a.identity in people and a.identity != b.identity]
    stopped = {a.identity for a, _ in alarms}
    print(f"  {len(stopped)} of {len(people)} people's requests stop, at {len(alarms)} pairs")
    for a, b in alarms[:40]:
        print(f"    {a.path} {b.path}")
    bursts = {a for a, b in pairs if a.identity in people and a.identity == b.identity}
    print(f"  {len(bursts)} photos, if requested singly, match another of the same person")
    sample = random.Random(0).sample(images, min(copies, len(images)))
    for name, (edit, quality) in EDITS.items():
        edited = (hash_of_copy(root / image.path, edit, quality, scratch) for image in sample)
        caught = sum(
            any(near_pairs([hashed[image]], [value]))
            for image, value in zip(sample, edited, strict=True)
            if value
        )
        print(f"  {name}: {caught} of {len(sample)} copies found")
    return hashes


def time_search(hashes, scale):
    rng = np.random.default_rng(0)
    masks = [0, *(int.from_bytes(rng.bytes(16)) << 64 for _ in range(scale - 1))]
    larger = [f"{int(value, 16) ^ mask:048x}" for mask in masks for value in hashes]
    for forgotten in (100, 10_000):
        wanted, started = random.Random(0).sample(larger, forgotten), time.process_time()
        list(near_pairs(wanted, larger))
        print(f"{forgotten} photos among {len(larger)}: {time.process_time() - started:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--copies", type=int, default=500)
    parser.add_argument("--scale", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        first, *_ = [measure(root, options.copies, Path(scratch)) for root in options.folders]
    if options.scale:
        time_search(first, options.scale)


if __name__ == "__main__":
    main()

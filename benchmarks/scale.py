"""Time and memory of `prepare`, `split` and `evaluate`, at Market-1501's size and ten times it.

python benchmarks/scale.py [--images 13000] [--factor 10] [--tiny]
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from mome.study import scaffold

SHOTS = 20
SMALL_MODEL = [
    "model.backbone=transreid",
    "model.pretrained=null",
    "model.transreid={width: 16, depth: 2, heads: 1, patch: 32, stride: 32, parts: 0}",
    "core.recipe={steps: 1, lr: 1e-3}",
    "split.test_fraction=0.5",
]


def make_study(root: Path, images: int, tiny: bool) -> None:
    """JPEGs of 128 x 64, no two with the same bytes; a hundredth of the people have asked."""
    settings = ["data.height=16", "data.width=8"] if tiny else SMALL_MODEL
    scaffold.init(root, "custom-resnet", settings)
    rng, encoded = np.random.default_rng(0), []
    for _ in range(500):
        coarse = Image.fromarray(rng.integers(0, 256, (16, 8, 3), np.uint8))
        coarse.resize((8, 16) if tiny else (64, 128)).save(buffer := io.BytesIO(), "JPEG")
        encoded.append(buffer.getvalue())
    people = [f"person {number}" for number in range(images // SHOTS)]
    for number, person in enumerate(people):
        (folder := root / "data/photos" / person).mkdir(parents=True)
        for shot in range(SHOTS):
            content = encoded[(number * SHOTS + shot) % len(encoded)] + f"{person}/{shot}".encode()
            (folder / f"{shot}.jpg").write_bytes(content)
    (root / "data/request.csv").write_text("\n".join(people[::100]))


def run(root: Path, stage: str) -> tuple[float, float]:
    """Processor seconds, which other work on the machine disturbs least, and peak memory in MB."""
    job = subprocess.Popen(
        [sys.executable, f"stages/{stage}.py"], cwd=root, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(job.pid, 0)
    if status:
        sys.exit(f"{stage} failed:\n" + "".join(p.read_text() for p in root.glob(f"logs/{stage}*")))
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=13_000)
    parser.add_argument("--factor", type=int, default=10)
    parser.add_argument("--tiny", action="store_true", help="16 x 8 images, and no training")
    given = parser.parse_args()
    stages = ["prepare", "split", "pretrained", "core", "evaluate"]
    stages, found = stages[:2] if given.tiny else stages, []
    for images in (given.images, given.images * given.factor):
        with tempfile.TemporaryDirectory() as folder:
            make_study(Path(folder), images, given.tiny)
            found.append({stage: run(Path(folder), stage) for stage in stages})
    print(f"| Stage | {given.images:,} images | {given.images * given.factor:,} | Ratio |")
    print("|---|---:|---:|---:|")
    for stage in ("prepare", "split", "evaluate")[: len(stages)]:
        cells = [f"{own[stage][0]:.1f} s, {own[stage][1]:,.0f} MB" for own in found]
        print(
            f"| `{stage}` | {' | '.join(cells)} | {found[1][stage][0] / found[0][stage][0]:.1f} |"
        )


if __name__ == "__main__":
    main()

"""Times the `attacks` and `audit` stages on synthetic scores of Market-1501's size.

    python benchmarks/attacks.py [--scored ROWS]

The study is `market-baselines`: 33 baseline rows, with embeddings of width 256. With validation
identities, only the 12 rows that the sweeps choose are scored. `--scored 33` times them all.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mome.audit.cosines import unit_vectors
from mome.audit.embedding_audit import Draw
from mome.audit.mia.membership import audit_membership
from mome.audit.scores import ROLES, SIGNALS, SplitScores, write_scores
from mome.audit.split_audit import audit_split
from mome.config.audits import Attacks, Audit
from mome.datasets.manifest import ImageRecord
from mome.numerics.arithmetic import PORTABLE, arithmetic
from timing import Result, seconds, shown

WIDTH, CHOSEN = 256, 12
PARTS = {  # the first identity, the number of identities, and the number of images
    "retain": (0, 375, 1489),
    "held_out": (0, 375, 4960),
    "forget": (375, 336, 5800),
    "validation": (711, 40, 687),
    "query": (751, 750, 3368),
    "gallery": (751, 750, 13115),
}
MODELS = [
    *(f"methods/{name}" for name in ("original", "retrain", "core", "full_cotrained", "full")),
    *(f"references/{seed}" for seed in (2001, 2002, 2003)),
    *(f"shadows/{seed}" for seed in (3001, 3002)),
]


def write_study(folder: Path, baselines: int) -> list[ImageRecord]:
    rng = np.random.default_rng(0)
    role = np.repeat(list(PARTS), [images for *_, images in PARTS.values()])
    identity = np.concatenate([first + np.arange(n) % ids for first, ids, n in PARTS.values()])
    names, embedded = (
        np.char.zfill(np.arange(1, 1502).astype(str), 4),
        np.isin(role, ["forget", "gallery"]),
    )
    shared = rng.standard_normal((1501, WIDTH), np.float32)[identity[embedded]]
    header = {"roles": ROLES, "identities": names.tolist(), "images": "", "data": [], "census": {}}
    for model in (*MODELS, *(f"baselines/row_{number}" for number in range(baselines))):
        embedding = shared + 1.5 * rng.standard_normal(shared.shape, np.float32)
        arrays = {signal: rng.uniform(0.1, 5, len(role)) for signal in SIGNALS} | {
            "role": np.array([ROLES.index(name) for name in role], np.uint8),
            "identity": identity.astype(np.int32),
            "embedded": np.flatnonzero(embedded),
            "embedding": unit_vectors(embedding).astype(np.float16),
        }
        write_scores(folder / f"{model}.safetensors", arrays, header)
    rows = enumerate(zip(names[identity].tolist(), role.tolist(), strict=True))
    return [
        ImageRecord(f"{name}/{row}.jpg", str(row), name, "1", part) for row, (name, part) in rows
    ]


def measure(scored: int = CHOSEN) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder, arithmetic(PORTABLE):
        roles = write_study(Path(folder), scored)
        files = sorted(Path(folder).glob("*/*.safetensors"))
        stages = {
            "attacks": lambda: audit_membership(SplitScores.open(files), Attacks()),
            "audit": lambda: audit_split(
                SplitScores.open(files), Draw.of(roles, 4, 0), Audit(), Attacks(), 0
            ),
        }
        for stage, work in stages.items():
            size = f"`{stage}` at Market-1501's size, with {scored} of 33 baseline rows scored"
            yield Result(size, shown(seconds(work)), "", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scored", type=int, default=CHOSEN)
    for result in measure(parser.parse_args().scored):
        print(f"{result.work}: {result.ours}")

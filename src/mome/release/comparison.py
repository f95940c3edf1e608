"""This module compares two releases on the same test images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from mome.audit.paired import paired_comparison
from mome.audit.retrieval import Embedded, few_queries
from mome.base.files import Json
from mome.base.progress import Progress
from mome.datasets.manifest import ImageRecord, plain_camera, with_role
from mome.release.embedder import load_embedder

_BATCH = 64


def compare(old: Path, new: Path, root: Path, test: Sequence[ImageRecord], device: str) -> Json:
    """Compare their retrieval. Each release decodes the files at its own size, as in service."""
    sets, comparison = (with_role(test, "query"), with_role(test, "gallery")), None
    if all(sets):
        comparison = paired_comparison(
            *(_embed(release, root, sets, device) for release in (old, new))
        )
    comparison = comparison or {"queries": 0, "people": 0}
    few = comparison["queries"] and few_queries(comparison["queries"], comparison["people"])
    return comparison | {"warnings": [few] if few else []}


@torch.no_grad()
def _embed(
    release: Path, root: Path, sets: tuple[list[ImageRecord], list[ImageRecord]], device: str
) -> tuple[Embedded, Embedded]:
    model, images, parts = load_embedder(release).to(device), [*sets[0], *sets[1]], []
    progress = Progress("comparing releases", len(images))
    for start in range(0, len(images), _BATCH):
        batch = images[start : start + _BATCH]
        pixels = model.preprocess([root / image.path for image in batch])
        parts.append(model(pixels, [image.camera for image in batch]).cpu().numpy())
        progress.update(start + len(batch))
    columns = zip(*((i.identity, plain_camera(i.camera), i.sha256) for i in images), strict=True)
    both, queries = Embedded(np.concatenate(parts), *map(np.array, columns)), len(sets[0])
    return both.take(np.arange(queries)), both.take(np.arange(queries, len(images)))

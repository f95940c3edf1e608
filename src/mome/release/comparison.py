"""Running two releases over the same test images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from mome.audit.paired import paired_comparison
from mome.audit.retrieval import Embedded, few_queries
from mome.base.files import Json
from mome.base.progress import Progress
from mome.datasets.manifest import ImageRecord, plain_camera, with_role
from mome.release.embedder import load

_BATCH = 64


def compare(old: Path, new: Path, root: Path, test: Sequence[ImageRecord], device: str) -> Json:
    """Each decodes the files at its own size, as it would in service."""
    sets, found = (with_role(test, "query"), with_role(test, "gallery")), None
    if all(sets):
        found = paired_comparison(
            *(_embedded(release, root, sets, device) for release in (old, new))
        )
    found = found or {"queries": 0, "people": 0}
    few = found["queries"] and few_queries(found["queries"], found["people"])
    return found | {"warnings": [few] if few else []}


@torch.no_grad()
def _embedded(
    release: Path, root: Path, sets: tuple[list[ImageRecord], list[ImageRecord]], device: str
) -> tuple[Embedded, Embedded]:
    model, images, parts = load(release).to(device), [*sets[0], *sets[1]], []
    progress = Progress("comparing releases", len(images))
    for start in range(0, len(images), _BATCH):
        batch = images[start : start + _BATCH]
        pixels = model.preprocess([root / image.path for image in batch])
        parts.append(model(pixels, [image.camera for image in batch]).cpu().numpy())
        progress.update(start + len(batch))
    columns = zip(*((i.identity, plain_camera(i.camera), i.sha256) for i in images), strict=True)
    whole, asking = Embedded(np.concatenate(parts), *map(np.array, columns)), len(sets[0])
    return whole.take(np.arange(asking)), whole.take(np.arange(asking, len(images)))

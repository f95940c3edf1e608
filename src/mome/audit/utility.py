"""Measures a model's retrieval or accuracy, in percent, on each part of a split."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mome.audit.retrieval import Embedded, retrieve
from mome.base.files import Json
from mome.datasets.manifest import MODALITIES, ImageRecord, cameras_of, plain_camera
from mome.datasets.splits.roles import FULL


def retrievals(embedding: NDArray[np.floating], images: Sequence[ImageRecord]) -> Json:
    """Return the retrieval metrics of the test set, and within each part of the training set.

    Where the images have two modalities, `reverse` searches the queries with the gallery.
    """
    _, sha256, identity, _, role = (np.array(column) for column in zip(*images, strict=True))
    camera = np.array([plain_camera(image.camera) for image in images])
    everything = Embedded(embedding, identity, camera, sha256)

    def retrieval(asking: str, among: str) -> Json | None:
        result = retrieve(everything.take(role == asking), everything.take(role == among))
        return result._asdict() if result else None

    tests = {"test": retrieval("query", "gallery")}
    if cameras_of(images) == sorted(MODALITIES):
        tests["reverse"] = retrieval("gallery", "query")
    return tests | {name: retrieval(name, name) for name in (*FULL, "validation")}


def accuracies(correct: NDArray[np.bool_], identity: NDArray, role: NDArray) -> Json:
    """Measure `retain` on test images and `forget` on training images, as the paper does."""
    test, deleted = role == "query", np.isin(identity, identity[role == "forget"])
    parts = {
        "retain": test & ~deleted,
        "forget": role == "forget",
        "forget_test": test & deleted,
        "test": test,
    }
    return {name: 100 * float(correct[p].mean()) if p.any() else None for name, p in parts.items()}

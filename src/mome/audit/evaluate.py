"""Computes the retrieval metrics of two files of embeddings, for `mome evaluate`."""

import numpy as np

from mome.audit.arrays import Arrays
from mome.audit.retrieval import Embedded, Retrieval, retrieve
from mome.base.errors import InputError, format_list
from mome.base.progress import warn
from mome.datasets.labels import JUNK


def evaluate(query: Arrays, gallery: Arrays) -> Retrieval:
    both = f"{query.file} and {gallery.file}"
    widths = query.embedding.shape[1], gallery.embedding.shape[1]
    if widths[0] != widths[1]:
        raise InputError(
            f"{both} hold embeddings of width {widths[0]} and {widths[1]}. "
            "Embed both with one model.",
            "different-models",
        )
    made_by = ((query.model, gallery.model), (query.settings, gallery.settings))
    if any(first and second and first != second for first, second in made_by):
        raise InputError(
            f"{both} come from different models. Embed both with one model.", "different-models"
        )
    if bool(query.model) != bool(gallery.model):
        warn(
            f"Only one of {both} says which model made it. Check that one model made both.",
            "unknown-model",
        )
    if (query.camera is None) != (gallery.camera is None):
        raise InputError(
            f"only one of {both} has `camera`. Give it in both, or in neither.", "missing-array"
        )

    images = _photo_keys(query, gallery)

    def embedded(arrays: Arrays, image: np.ndarray) -> Embedded:
        camera = np.full(len(image), "") if arrays.camera is None else arrays.camera
        everything = Embedded(arrays.embedding, arrays.identity, camera, image)
        junk = arrays.identity == JUNK
        return everything.take(~junk) if junk.any() else everything

    result = retrieve(embedded(query, images[0]), embedded(gallery, images[1]))
    if result is None:
        asked, held = (format_list(np.unique(a.identity).tolist(), 3) for a in (query, gallery))
        raise InputError(
            f"no query in {query.file} has a match in {gallery.file} that is another photo, from "
            f"another camera. Check that both write identities the same way ({asked}; against "
            f"{held}).",
            "no-matches",
        )
    return result


def _photo_keys(query: Arrays, gallery: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Return a key for each row of both files, which is equal where they hold the same photo."""
    if query.sha256 is not None and gallery.sha256 is not None:
        return query.sha256, gallery.sha256
    asked, held = (
        np.array([str(hash(row.astype(np.float32).tobytes())) for row in arrays.embedding])
        for arrays in (query, gallery)
    )
    if query.path is not None and gallery.path is not None:
        # A copy in another folder has another path, but the same embedding.
        copies, paths = dict(zip(held, gallery.path, strict=True)), set(gallery.path)
        pairs = zip(query.path, asked, strict=True)
        return np.array([p if p in paths else copies.get(key, p) for p, key in pairs]), gallery.path
    if np.array_equal(query.embedding, gallery.embedding):  # one set is searched against itself
        return np.arange(len(asked)), np.arange(len(held))
    if query.camera is not None and gallery.camera is not None:
        cameras = set(query.camera), set(gallery.camera)
        if cameras[0] & cameras[1] and len(cameras[0] | cameras[1]) > 1:
            # The files number their cameras alike, so the same-camera rule leaves the photo out.
            return np.arange(len(asked)), -1 - np.arange(len(held))
    return asked, held  # all that marks a photo is its embedding

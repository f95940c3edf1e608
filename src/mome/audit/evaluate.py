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
    if query.model and gallery.model and query.model != gallery.model:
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

    images: list[np.ndarray]
    if query.sha256 is not None and gallery.sha256 is not None:
        images = [query.sha256, gallery.sha256]
    elif query.path is not None and gallery.path is not None:
        images = [query.identity + "/" + query.path, gallery.identity + "/" + gallery.path]
    elif np.array_equal(query.embedding, gallery.embedding):  # a set searched against itself
        images = [np.arange(len(query.identity))] * 2
    else:  # all that marks a query's own image in the gallery is its embedding
        images = [
            np.array([hash(row.astype(np.float32).tobytes()) for row in arrays.embedding])
            for arrays in (query, gallery)
        ]

    def embedded(arrays: Arrays, image: np.ndarray) -> Embedded:
        camera = np.full(len(image), "") if arrays.camera is None else arrays.camera
        everything = Embedded(arrays.embedding, arrays.identity, camera, image)
        junk = arrays.identity == JUNK
        return everything.take(~junk) if junk.any() else everything

    result = retrieve(embedded(query, images[0]), embedded(gallery, images[1]))
    if result is None:
        asked, held = (format_list(np.unique(a.identity).tolist(), 3) for a in (query, gallery))
        raise InputError(
            f"no query in {query.file} has a match from another camera in {gallery.file}. Check "
            f"that both write identities the same way ({asked}; against {held}).",
            "no-matches",
        )
    return result

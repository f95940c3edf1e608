"""The nearest rows of a gallery to each photo, by exact cosine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mome.audit.cosines import cosine_rows
from mome.base.errors import InputError
from mome.datasets.market import parse_name
from mome.datasets.photos import Photo, Photos, each_photo, path_of
from mome.release.embedder import Embedder
from mome.service.serve.embed import embedded, warn_of_cameras
from mome.service.serve.gallery import Gallery

Cameras = str | int | Sequence[str | int] | None


@dataclass(frozen=True)
class Hit:
    """An image of the gallery."""

    similarity: float
    match: bool | None  # whether that reaches the threshold; `None` if there is none
    identity: str
    camera: str
    path: str
    sha256: str


def nearest(
    model: Embedder,
    gallery: Gallery,
    photos: Photos,
    k: int,
    cameras: Cameras = None,
    threshold: float | None = None,
) -> list[list[Hit]]:
    """For each photo, its `k` best hits, the nearest first and ties in the gallery's order."""
    if k < 1:
        raise InputError(f"k is the number of images to list, 1 or more, not {k}.")
    if threshold is None:
        threshold = gallery.threshold
    elif not -1 <= threshold <= 1:
        raise InputError(f"the threshold is a cosine, from -1 to 1, not {threshold:g}.")
    gallery.require_model(model)
    listed = each_photo(photos)
    names = _cameras_of(listed, cameras)
    warn_of_cameras(model, names, " Name one with --camera.")
    queries = embedded(model, ((model.pixels(one, at), names[at]) for at, one in enumerate(listed)))
    if not len(gallery):
        return [[] for _ in listed]
    columns = [gallery.column(name) for name in ("identity", "camera", "path", "sha256")]

    def hit(row: int, cosine: float) -> Hit:
        match = None if threshold is None else cosine >= threshold
        return Hit(cosine, match, *(str(column[row]) for column in columns))

    return [
        [
            hit(row, float(cosines[row].clip(-1, 1)))
            for row in np.argsort(-cosines, kind="stable")[:k]
        ]
        for cosines in cosine_rows(queries, gallery.embedding)
    ]


def _cameras_of(photos: Sequence[Photo], cameras: Cameras) -> list[str]:
    """Unless they are given, they come from names like Market-1501's, as they do for `embed`."""
    if cameras is None:
        named = (parse_name(path.name) if path else None for path in map(path_of, photos))
        return [name[1] if name else "" for name in named]
    if isinstance(cameras, str | int):
        return [str(cameras)] * len(photos)
    if len(cameras) != len(photos):
        raise InputError(f"{len(photos)} photos need as many cameras, not {len(cameras)}.")
    return list(map(str, cameras))

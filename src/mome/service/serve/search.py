"""A search finds the rows of a gallery that are nearest to each photo, by exact cosine."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mome.audit.cosines import cosine_rows
from mome.base.errors import InputError
from mome.base.files import PathLike
from mome.datasets.market import parse_name
from mome.datasets.photos import Photo, Photos, each_photo, path_of
from mome.release.embedder import Embedder
from mome.service.serve.gallery import COLUMNS
from mome.service.serve.inference import embed_pixels, warn_of_cameras
from mome.service.serve.loading import as_model, rules_for
from mome.service.serve.pruning import read_without_forgotten

Cameras = str | int | Sequence[str | int] | None


@dataclass(frozen=True)
class Hit:
    """A hit is one image of the gallery, with its similarity to the photo."""

    similarity: float
    match: bool | None  # whether that reaches the threshold; `None` if there is no threshold
    identity: str
    camera: str
    path: str
    sha256: str


def search(
    release: PathLike | Embedder,
    gallery: PathLike,
    photos: Photos,
    k: int = 5,
    *,
    cameras: Cameras = None,
    threshold: float | None = None,
) -> list[list[Hit]]:
    """Return, for each photo, the `k` nearest images in this model's gallery, the nearest first.

    `release` is anything that `mome.load` opens, or its result. `photos` is one photo or several,
    in any form that `preprocess` takes. `threshold` replaces the one that `calibrate` stored.
    """
    if k < 1:
        raise InputError(f"k is the number of images to list, 1 or more, not {k}.", "bad-k")
    if threshold is not None and not -1 <= threshold <= 1:
        raise InputError(f"the threshold is from -1 to 1, not {threshold:g}.", "bad-threshold")
    model, file = as_model(release), Path(gallery)
    rows = read_without_forgotten(file, model, rules_for(model, file).ledgers())
    threshold = rows.threshold if threshold is None else threshold
    listed = each_photo(photos)
    names = _cameras_of(listed, cameras)
    warn_of_cameras(model, names, " Name one with --camera.")
    queries = embed_pixels(model, ((model.pixels(p, i), names[i]) for i, p in enumerate(listed)))
    if not len(rows):
        return [[] for _ in listed]
    columns = [rows.column(name) for name in COLUMNS]

    def hit(row: int, cosine: float) -> Hit:
        match = None if threshold is None else cosine >= threshold
        return Hit(cosine, match, *(str(column[row]) for column in columns))

    return [
        [hit(i, float(cosines[i].clip(-1, 1))) for i in np.argsort(-cosines, kind="stable")[:k]]
        for cosines in cosine_rows(queries, rows.embedding)
    ]


def _cameras_of(photos: Sequence[Photo], cameras: Cameras) -> list[str]:
    """Return the cameras given, or else those in file names like Market-1501's."""
    if cameras is None:
        named = (parse_name(path.name) if path else None for path in map(path_of, photos))
        return [name[1] if name else "" for name in named]
    if isinstance(cameras, str | int):
        return [str(cameras)] * len(photos)
    if len(cameras) != len(photos):
        raise InputError(f"{len(photos)} photos have {len(cameras)} cameras.", "camera-count")
    return list(map(str, cameras))

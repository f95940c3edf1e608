"""This module finds the photos that the paths in a request name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from mome.base.errors import InputError, Problem, Problems, format_list, suggest
from mome.datasets.boxes import crops_showing, cut_from
from mome.datasets.manifest import ImageRecord
from mome.datasets.requests.reading import Request
from mome.service.ledger import Ledger

_MOST_HINTS = 20  # each hint at the nearest path takes a pass over all images

_composed = partial(unicodedata.normalize, "NFC")


def _paths_of(image: ImageRecord) -> set[str]:
    """Return the paths that name an image: its own and, for a crop, its frame's."""
    return {_composed(image.path), *(_composed(cut[0]) for cut in [cut_from(image.path)] if cut)}


def candidate_paths(written: str, root: Path | None = None) -> list[str]:
    """Return what a written path could be, relative to the folder of images, likeliest first.

    It may start further up, on any machine, provided that it passes through a folder with the
    same name as `root`. With no `root`, it may start anywhere.
    """
    written = _composed(written)
    parts = [part for part in re.split(r"[/\\]", written) if part not in ("", ".")]
    paths = [written, "/".join(parts)]
    if root and Path(written).is_absolute():
        paths.append(Path(os.path.relpath(written, root)).as_posix())
    name = root and _composed(Path(os.path.normpath(root)).name)
    inside = (at for at in range(1, len(parts)) if not root or parts[at - 1] == name)
    return [*paths, *("/".join(parts[at:]) for at in inside)]


def images_at_paths(
    paths: Iterable[str], images: Iterable[ImageRecord], root: Path | None = None
) -> dict[str, list[ImageRecord]]:
    """Return the images that each path names, leaving out the paths that name none."""
    filed = defaultdict(list)
    for image in images:
        for path in _paths_of(image):
            filed[path].append(image)
    listed = {
        path: next(filter(filed.__contains__, candidate_paths(path, root)), None) for path in paths
    }
    return {path: filed[key] for path, key in listed.items() if key is not None}


def match_photos(
    request: Request, images: Sequence[ImageRecord], root: Path | None, ledger: Ledger | None = None
) -> frozenset[ImageRecord]:
    """Return a request's photos, each of which must be among `images` or in the ledger."""
    ledger = ledger or Ledger.empty()
    matches = images_at_paths(request.photos, images, root) if request.photos else {}
    if unmatched := [
        path
        for path in request.photos
        if path not in matches and not any(map(ledger.photo_at, candidate_paths(path, root)))
    ]:
        listed = {image.path for image in images}
        example = f", such as {min(listed)}" if listed else ""
        problems = (
            Problem(
                f"{request.path}, line {request.photos[path]}: {path!r} matches no photo."
                + (_hint(path, listed) if count < _MOST_HINTS else ""),
                "unknown-photo",
            )
            for count, path in enumerate(unmatched)
        )
        raise Problems([f"{request.path}: Write each path as the data has it{example}.", *problems])
    for path, photos in matches.items():
        earlier = (entry for photo in photos for entry in ledger.photos_at(photo.path))
        if any(entry.purged for entry in earlier) and not any(map(ledger.covers, photos)):
            raise InputError(
                f"{request.path}, line {request.photos[path]}: the photo at {path!r} was purged, "
                "and another is there now. Remove the row; to forget this one too, rename it and "
                "list its new path.",
                "photo-replaced",
            )
    return frozenset(photo for photos in matches.values() for photo in photos)


def digests_with_overlaps(
    photos: Collection[ImageRecord], images: Iterable[ImageRecord]
) -> set[str]:
    """Return the digests of these photos, and of the crops that overlap them."""
    asked = {photo.sha256 for photo in photos} - {""}
    marked = (image._replace(identity="asked" * (image.sha256 in asked)) for image in images)
    return asked | crops_showing(marked, bool) if any(cut_from(p.path) for p in photos) else asked


def add_photos_to_ledger(
    ledger: Ledger, photos: Collection[ImageRecord], images: Sequence[ImageRecord]
) -> None:
    """Add single photos to the ledger, with the paths of their copies, which a purge removes."""
    paths = defaultdict(set)
    for image in (*photos, *images) if photos else ():
        paths[image.sha256].add(image.path)
    digests_of = {
        photo: digests_with_overlaps([photo], images) for photo in sorted(photos) if photo.sha256
    }
    ledger.add_photo_requests(
        (photo, digests, _paths_of(photo).union(*(paths[digest] for digest in digests)))
        for photo, digests in digests_of.items()
    )


def _hint(written: str, listed: Collection[str]) -> str:
    path = candidate_paths(written)[1].casefold()
    if any(f"/{path}/" in f"/{other.casefold()}" for other in listed):
        return " That is a folder: list its photos, or name the person under `identity`."
    stem = PurePosixPath(path).stem
    alike = sorted(other for other in listed if PurePosixPath(other).stem.casefold() == stem)
    return suggest(written, alike) or (
        f" That file name is in {format_list(alike, 3)}." if alike else ""
    )

"""From the paths that a request gives to the photos that they name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path, PurePosixPath

from mome.base.errors import InputError, Problems, format_list, suggest
from mome.datasets.boxes import crops_showing, cut_from
from mome.datasets.manifest import ImageRecord
from mome.datasets.requests.reading import Request
from mome.service.ledger import Ledger

_HINTED = 20  # paths; looking for the nearest takes a pass over the images for each


def _composed(path: str) -> str:
    return unicodedata.normalize("NFC", path)


def spellings(image: ImageRecord) -> set[str]:
    """The paths that name an image: its own and, for a crop, its frame's."""
    return {_composed(image.path), *(_composed(cut[0]) for cut in [cut_from(image.path)] if cut)}


def readings(written: str, root: Path | None = None) -> list[str]:
    """What a path could be, relative to the folder of images; the likeliest comes first.

    It may start further up, on any machine, provided that it passes through a folder named as
    `root` is. With no `root`, any start will do.
    """
    written = _composed(written)
    parts = [part for part in re.split(r"[/\\]", written) if part not in ("", ".")]
    found = [written, "/".join(parts)]
    if root and Path(written).is_absolute():
        found.append(Path(os.path.relpath(written, root)).as_posix())
    inside = (at for at in range(1, len(parts)) if not root or parts[at - 1] == _named(root))
    return [*found, *("/".join(parts[at:]) for at in inside)]


def _named(root: Path) -> str:
    return _composed(Path(os.path.normpath(root)).name)


def named_among(
    paths: Iterable[str], images: Iterable[ImageRecord], root: Path | None = None
) -> dict[str, list[ImageRecord]]:
    """The images that each path names, for those paths that name any."""
    filed = defaultdict(list)
    for image in images:
        for path in spellings(image):
            filed[path].append(image)
    found = {path: next(filter(filed.__contains__, readings(path, root)), None) for path in paths}
    return {path: filed[listed] for path, listed in found.items() if listed is not None}


def matched_photos(
    request: Request, images: Sequence[ImageRecord], root: Path | None, ledger: Ledger | None = None
) -> frozenset[ImageRecord]:
    """A request's photos, each of which must be among `images` or already in the ledger."""
    found = named_among(request.photos, images, root) if request.photos else {}
    entered: Callable[[str], object] = ledger.photo_at if ledger else lambda path: None
    unmatched = [
        path
        for path in request.photos
        if path not in found and not any(map(entered, readings(path, root)))
    ]
    if unmatched:
        listed = {image.path for image in images}
        example = f", such as {min(listed)}" if listed else ""
        problems = (
            f"{request.path}, line {request.photos[path]}: {path!r} matches no photo."
            + (_hint(path, listed) if count < _HINTED else "")
            for count, path in enumerate(unmatched)
        )
        raise Problems([f"{request.path}: Write each path as the data has it{example}.", *problems])
    for path, own in found.items():
        earlier = (entry for image in own if ledger for entry in ledger.photos_at(image.path))
        if ledger and any(entry.purged for entry in earlier) and not any(map(ledger.covers, own)):
            raise InputError(
                f"{request.path}, line {request.photos[path]}: the photo at {path!r} was purged, "
                "and another is there now. Remove the row; to forget this one too, rename it and "
                "list its new path."
            )
    return frozenset(image for own in found.values() for image in own)


def going_with(photos: Collection[ImageRecord], images: Iterable[ImageRecord]) -> set[str]:
    """The digests of these photos, and of the crops that overlap them."""
    asked = {photo.sha256 for photo in photos} - {""}
    marked = (image._replace(identity="asked" * (image.sha256 in asked)) for image in images)
    return asked | crops_showing(marked, bool) if any(cut_from(p.path) for p in photos) else asked


def enter_photos(
    ledger: Ledger, photos: Collection[ImageRecord], images: Sequence[ImageRecord]
) -> None:
    """With the paths of their copies among `images`, which a purge removes too."""
    paths = defaultdict(set)
    for image in (*photos, *images) if photos else ():
        paths[image.sha256].add(image.path)
    going = {photo: going_with([photo], images) for photo in sorted(photos) if photo.sha256}
    ledger.add_photo_requests(
        (photo, digests, spellings(photo).union(*(paths[digest] for digest in digests)))
        for photo, digests in going.items()
    )


def _hint(written: str, listed: Collection[str]) -> str:
    plain = readings(written)[1].casefold()
    if any(f"/{plain}/" in f"/{path.casefold()}" for path in listed):
        return " That is a folder: list its photos, or name the person under `identity`."
    stem = PurePosixPath(plain).stem
    alike = sorted(path for path in listed if PurePosixPath(path).stem.casefold() == stem)
    return suggest(written, alike) or (
        f" That file name is in {format_list(alike, 3)}." if alike else ""
    )

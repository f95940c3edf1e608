"""Lists of images: what every reader produces, and what every artefact cites as its data."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from mome.errors import InputError
from mome.files import Json, digest_text, write_text

MODALITIES = ("visible", "thermal")
"""The cameras of a cross-modal dataset."""

_VIEWPOINT = "/view"


class Image(NamedTuple):
    """One image. Identities and cameras are text: `007` and `7` are two people."""

    path: str  # relative to `data.root`, with forward slashes
    sha256: str
    identity: str
    camera: str
    role: str = ""


def to_csv(images: Iterable[Image], *, roles: bool = True) -> str:
    columns = Image._fields if roles else Image._fields[:-1]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(image[: len(columns)] for image in images)
    return text.getvalue()


def write_list(path: Path, images: Iterable[Image], *, roles: bool = True) -> None:
    write_text(path, to_csv(images, roles=roles))


def read_list(path: Path) -> list[Image]:
    try:
        with path.open(newline="", encoding="utf-8") as file:
            header, *rows = csv.reader(file)
        valid = tuple(header) in (Image._fields, Image._fields[:-1])
    except (ValueError, csv.Error):
        valid = False
    if not valid:
        raise InputError(
            f"{path} is not a list of images with the columns {', '.join(Image._fields[:-1])}. "
            "Restore it, or build it again."
        )
    for line, row in enumerate(rows, start=2):
        if len(row) != len(header):
            raise InputError(
                f"{path}, line {line}: {len(row)} columns instead of {len(header)}. "
                "Restore the file, or build it again."
            )
    return [Image(*row) for row in rows]


def list_digest(images: Iterable[Image]) -> str:
    """The digest of the images' CSV without roles; for `retain`, that of `retain.csv`."""
    return digest_text(to_csv(images, roles=False))


def having(images: Iterable[Image], *roles: str) -> list[Image]:
    return [image for image in images if image.role in roles]


def identities_of(images: Iterable[Image]) -> list[str]:
    return sorted({image.identity for image in images})


def cameras_of(images: Iterable[Image]) -> list[str]:
    return sorted({image.camera for image in images})


def with_viewpoint(camera: str, viewpoint: int) -> str:
    """A name for the pair, which a model embeds as it would a camera."""
    return f"{camera}{_VIEWPOINT}{viewpoint}"


def plain_camera(camera: str) -> str:
    """Without its viewpoint: what retrieval's same-camera rule compares."""
    return camera.partition(_VIEWPOINT)[0]


def census(images: Sequence[Image]) -> Json:
    return {"images": len(images), "identities": len(identities_of(images))}

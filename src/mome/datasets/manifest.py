"""Lists of images: what every reader produces, and what every artefact cites as its data."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from mome.base.errors import InputError
from mome.base.files import Json, digest_file, digest_text, require_regular_file, write_text

MODALITIES = ("visible", "thermal")
"""A cross-modal dataset uses these as its cameras."""

_VIEWPOINT = "/view"
_FORMULA = re.compile(r"^(?='*\s*[=+@-])")
_ANY_FORMULA = re.compile(r"""[,\n]"?'*\s*[=+@-]""")
_ESCAPED = '"path"'
LIST_STARTS = tuple(f"{first},sha256,identity,camera".encode() for first in ("path", _ESCAPED))


class ImageRecord(NamedTuple):
    """One image. Identities and cameras are text: `007` and `7` are two people."""

    path: str  # relative to `data.root`, with forward slashes
    sha256: str
    identity: str
    camera: str
    role: str = ""


def to_csv(images: Iterable[ImageRecord], *, roles: bool = True) -> str:
    """Return the text from which a list's digest is computed."""
    columns = ImageRecord._fields if roles else ImageRecord._fields[:-1]
    return _csv_text([columns, *(image[: len(columns)] for image in images)])


def _csv_text(rows: Iterable[Sequence[str]]) -> str:
    # Before Python 3.13 a carriage return is quoted only if it is part of the line's end.
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n").writerows(rows)
    return "".join(f"{line[:-2]}\n" for line in lines)


def write_list(path: Path, images: Iterable[ImageRecord], *, roles: bool = True) -> None:
    """Write a list. A cell that looks like a formula is escaped, and the header records that."""
    listed = list(images)
    text = to_csv(listed, roles=roles)
    if _ANY_FORMULA.search(text):
        inert = (ImageRecord(*(_FORMULA.sub("'", cell) for cell in image)) for image in listed)
        if (escaped := to_csv(inert, roles=roles)) != text:
            text = _ESCAPED + escaped.removeprefix("path")
    write_text(path, text)


def read_list(path: Path) -> list[ImageRecord]:
    try:
        with require_regular_file(path).open(newline="", encoding="utf-8") as file:
            header, *rows = csv.reader(file)
        valid = tuple(header) in (ImageRecord._fields, ImageRecord._fields[:-1])
    except (ValueError, csv.Error):
        valid = False
    if not valid:
        raise InputError(
            f"{path} is not a list of images with the columns path, sha256, identity, camera. "
            "Restore it, or build it again."
        )
    for line, row in enumerate(rows, start=2):
        if len(row) != len(header):
            raise InputError(
                f"{path}, line {line}: {len(row)} columns instead of {len(header)}. "
                "Restore the file, or build it again."
            )
    if _is_escaped(path):
        rows = [[c.removeprefix("'") if _FORMULA.match(c) else c for c in row] for row in rows]
    return [ImageRecord(*row) for row in rows]


def _is_escaped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(LIST_STARTS[1])) == LIST_STARTS[1]


def digest_of_list_file(path: Path) -> str:
    """Return the digest by which artefacts cite this file: that of its unescaped text."""
    if not _is_escaped(path):
        return digest_file(path)
    images = read_list(path)
    return digest_text(to_csv(images, roles=any(image.role for image in images)))


def list_digest(images: Iterable[ImageRecord]) -> str:
    """Digest the images' CSV text without roles. For the retain set, that is `retain.csv`."""
    return digest_text(to_csv(images, roles=False))


def with_role(images: Iterable[ImageRecord], *roles: str) -> list[ImageRecord]:
    return [image for image in images if image.role in roles]


def identities_of(images: Iterable[ImageRecord]) -> list[str]:
    return sorted({image.identity for image in images})


def cameras_of(images: Iterable[ImageRecord]) -> list[str]:
    return sorted({image.camera for image in images})


def with_viewpoint(camera: str, viewpoint: int) -> str:
    """Name a camera and viewpoint together, so that a model embeds the pair as one camera."""
    return f"{camera}{_VIEWPOINT}{viewpoint}"


def plain_camera(camera: str) -> str:
    """Drop a camera's viewpoint, which retrieval's same-camera rule ignores."""
    return camera.partition(_VIEWPOINT)[0]


def describe_counts(images: Sequence[ImageRecord]) -> Json:
    return {"images": len(images), "identities": len(identities_of(images))}


def shuffled(names: Iterable[str], seed: int, purpose: str) -> list[str]:
    """Shuffle by a hash of each name, so that one name's place does not depend on the others."""
    return sorted(names, key=lambda name: digest_text(f"{seed}/{purpose}/{name}"))

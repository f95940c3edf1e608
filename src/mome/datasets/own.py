"""A user's own images: a folder for each identity, or a manifest.

Each reader adds what is wrong to a list and goes on, so that one pass finds every problem.
"""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from mome.base.errors import InputError, noting, some
from mome.base.files import real
from mome.base.progress import log
from mome.datasets.manifest import Image
from mome.datasets.names import normalise
from mome.datasets.sheets import (
    Garbled,
    Numeral,
    Rows,
    header_at,
    heading,
    identity_columns,
    read_sheets,
)
from mome.datasets.walk import SUFFIXES, is_image, is_litter, visible_files

ROLES = ("train", "query", "gallery")

_PICTURES = [f"{one}{more}" for one in ("image", "img", "photo") for more in ("", " path", " file")]
_HEADINGS = {
    "path": ("path", "file", "filename", "file name", "filepath", "file path", *_PICTURES),
    "camera": ("camera", "cam", "camid", "camera id", "cam id"),
    "role": ("role",),
}
_MAYBE_ROLES = ("split", "subset", "set", "partition")
_POSITIONS = {"path": 0, "identity": 1, "camera": 2, "role": 3}


def identity_folders(root: Path) -> list[tuple[Path, str]]:
    """Each identity's folder, relative to `root`, and the role of the images in it."""
    if not root.is_dir():
        raise InputError(
            f"data.root: there is no folder {root}. Set it to the one that holds a folder for "
            "each identity; a relative path starts at the study."
        )
    top = _folders_in(root)
    if not any(name.lower() == "train" and _folders_in(root / name) for name in top):
        return [(Path(name), "train") for name in top]
    if unknown := [name for name in top if name.lower() not in ROLES]:
        raise InputError(
            f"data.root: {root} has a folder train, so its folders are read as roles, and "
            f"{some(unknown)} is none of {', '.join(ROLES)}. Move it, or use a manifest."
        )
    return [(Path(role, name), role.lower()) for role in top for name in _folders_in(root / role)]


def _folders_in(folder: Path) -> list[str]:
    return sorted(e.name for e in os.scandir(folder) if e.is_dir() and not is_litter(e.name))


def read_folders(root: Path, problems: list[str]) -> list[Image]:
    """An identity's images may lie at any depth in its folder. There are no cameras."""
    folders, images, unread = identity_folders(root), [], []
    # A link from one person's folder to another's does not make them one person.
    others = {real(root / path) for folder, _ in folders for path in (folder, *folder.parents)}
    for folder, role in folders:
        try:
            files = visible_files(root / folder, avoiding=others)
        except OSError as error:
            problems.append(f"{error.filename}: {error.strerror}. Make it readable.")
            continue
        for file in (folder / file for file in files):
            if is_image(file.name):
                images.append(Image(file.as_posix(), "", normalise(folder.name), "", role))
            else:
                unread.append(file.as_posix())
    for parent in {root, *(root / folder.parent for folder, _ in folders)}:
        for entry in (e for e in os.scandir(parent) if not e.is_dir() and not is_litter(e.name)):
            if entry.is_symlink() and not Path(entry).exists():
                problems.append(f"{entry.path} is a broken link. Mend or remove it.")
            elif is_image(entry.name):
                unread.append(Path(entry).relative_to(root).as_posix())
    if unread:
        log.warning(
            f"data.root: ignoring files that are not images in an identity's folder: "
            f"{some(sorted(unread))}"
        )
    if not images:
        raise InputError(
            f"data.root: {root} has no folder with images ({', '.join(SUFFIXES)}). "
            "Give each identity a folder, or set data.format to manifest."
        )
    if lacking := _lacking_roles(images):
        problems.append(f"data.root: {root} has no images in a folder {lacking}. Add some.")
    return [image for image in images if is_text(root, image, problems)]


def _lacking_roles(images: Sequence[Image]) -> str:
    roles = {image.role for image in images}
    return "" if roles <= {"train"} else " or ".join(role for role in ROLES if role not in roles)


def is_text(root: Path, image: Image, problems: list[str]) -> bool:
    """Whether a list can hold its path, and a request can name its identity."""
    if not image.identity:
        problems.append(f"{str(root / image.path)!a}: its identity is blank. Rename its folder.")
    elif re.search(r"[\ud800-\udfff]", image.path):
        problems.append(f"{str(root / image.path)!a}: its name is not UTF-8. Rename it.")
    else:
        return True
    return False


def read_manifest(path: Path, problems: list[str]) -> list[Image]:
    """In order of path, whatever the order of the rows. The files need not exist."""
    if not path.is_file():
        raise InputError(
            f"data.root: there is no file {path}. Set it to the manifest, a CSV or xlsx file; a "
            "relative path starts at the study."
        )
    found: dict[str, dict[str, tuple[int, Image]]] = {}
    for line, image in manifest_rows(path, problems):
        listed = found.setdefault(image.path, {})
        for other_line, other in listed.values():
            # A query may be in the gallery too; retrieval keeps it from finding itself.
            apart = image.role != other.role and "train" in (image.role, other.role)
            if apart or image[:4] != other[:4]:
                problems.append(
                    f"{path}, lines {other_line} and {line}: {image.path} is listed with two "
                    "identities, cameras or roles. Keep one."
                )
        listed.setdefault(image.role, (line, image))
    images = sorted(image for listed in found.values() for _, image in listed.values())
    if lacking := _lacking_roles(images):
        problems.append(f"{path}: no row has the role {lacking}. Add some, or remove the column.")
    return images


def manifest_rows(
    path: Path, problems: list[str], *, roles: bool = True
) -> Iterator[tuple[int, Image]]:
    """Each row, with its line. For a study, with `roles`, paths are made relative to the file."""
    columns, width, rows = _table(path)
    if not roles or not any(_at(cells, columns.get("role")) for _, cells in rows):
        columns.pop("role", None)
    _check_numerals(path, [_at(cells, columns["identity"]) for _, cells in rows], problems)
    for line, cells in rows:
        row, where = {name: _at(cells, at) for name, at in columns.items()}, f"{path}, line {line}"
        with noting(problems):
            role = row.get("role", "train").lower()
            if any(cells[width:]):
                raise InputError(f"{where}: more values than columns. Quote any commas.")
            swallowed = (cell.partition("\n")[2] for cell in cells)
            if any(is_image(part) for text in swallowed for part in re.split(r"[,;\s]", text)):
                raise InputError(f"{where}: a quote runs on over later rows. Close or remove it.")
            if not row["path"] or not normalise(row["identity"]):
                raise InputError(f"{where}: no path or no identity. Fill it in.")
            if isinstance(row["identity"], Garbled):
                raise InputError(
                    f"{where}: the spreadsheet holds the identity {row['identity']} as a date, a "
                    "fraction, a rounded or formatted number, or a formula. Make the column text."
                )
            if role not in ROLES:
                raise InputError(f"{where}: the role {role!r} is none of {', '.join(ROLES)}.")
            file, camera = _as_filed(path.parent, row["path"]), normalise(row.get("camera", ""))
            file = relative_to(path.parent, Path(file)) if roles else file
            yield line, Image(file, "", normalise(row["identity"]), camera, role if roles else "")


def _at(cells: Sequence[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def _named(cells: Sequence[str], column: str) -> int | None:
    headings = [heading(cell) for cell in cells]
    return next((headings.index(name) for name in _HEADINGS[column] if name in headings), None)


def _is_header(cells: Sequence[str]) -> bool:
    return _named(cells, "path") is not None and bool(identity_columns(cells))


def _table(path: Path) -> tuple[dict[str, int], int, Rows]:
    """The columns by name, how many there are, and the rows of images."""

    def lists_an_image(row: tuple[int, list[str]]) -> bool:
        return len(row[1]) > 1 and is_image(row[1][0])

    sheets = {
        name: rows
        for name, rows in read_sheets(path, _is_header).items()
        if header_at(rows, _is_header) is not None or any(map(lists_an_image, rows[:2]))
    }
    if len(sheets) > 1:
        raise InputError(f"{path}: the sheets {some(sheets)} each list images. Join them in one.")
    rows = next(iter(sheets.values()), [])
    if (at := header_at(rows, _is_header)) is not None:
        header, titles, rows = rows[at][1], rows[:at], rows[at + 1 :]
        first, *others = identity_columns(header)
        if others:
            either = " or ".join(header[column] for column in (first, *others))
            raise InputError(f"{path}: {either} could be the identities. Call that `identity`.")
        named = {name: _named(header, name) for name in _HEADINGS}
        columns = {"identity": first} | {k: v for k, v in named.items() if v is not None}
        width = len(header)
        for column in (c for c, name in enumerate(header) if heading(name) in _MAYBE_ROLES):
            if any(_at(cells, column).lower() == "train" for _, cells in rows):
                columns.setdefault("role", column)
    else:
        skipped = int(bool(rows) and sum(map(bool, rows[0][1])) == 1)
        columns, width, titles, rows = dict(_POSITIONS), 4, rows[:skipped], rows[skipped:]
    if misplaced := [line for line, cells in titles if any(map(is_image, cells))]:
        raise InputError(f"{path}, line {misplaced[0]}: an image is above the header, or alone.")
    if not rows or (at is None and not lists_an_image(rows[0])):
        raise InputError(
            f"{path} is not a manifest. It needs a header with the columns path, identity and, "
            "optionally, camera and role, and then a row for each image."
        )
    return columns, width, rows


def _check_numerals(path: Path, identities: list[str], problems: list[str]) -> None:
    """Some of 0042's rows may have become 42, and a request for either would miss the rest."""
    numerals = {cell for cell in identities if isinstance(cell, Numeral)}
    for padded in sorted({cell for cell in identities if cell.startswith("0") and cell != "0"}):
        if (bare := padded.lstrip("0") or "0") in numerals:
            problems.append(
                f"{path}: the spreadsheet holds {bare} as a number, which could be {padded} "
                "without its zeros. Format the column as text, and type those identities again."
            )


def _as_filed(folder: Path, written: str) -> str:
    """A spreadsheet and a file system may differ in their slashes, and in composing accents."""
    spellings = (
        unicodedata.normalize(form, slashed) if form else slashed  # type: ignore[arg-type]
        for slashed in (written, PureWindowsPath(written).as_posix())
        for form in ("", "NFC", "NFD")
    )
    found = next((name for name in spellings if os.path.lexists(folder / name)), None)
    return found or written.replace("\\", "/")


def relative_to(folder: Path, file: Path) -> str:
    if file.is_absolute():
        inside = (base for base in (folder.absolute(), folder.resolve()) if base in file.parents)
        file = Path(os.path.relpath(file, next(inside, folder.resolve())))
    return file.as_posix()

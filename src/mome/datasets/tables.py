"""The `manifest` format: a table with a row for each image, or for each box in a frame."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.base.files import expand_home
from mome.base.progress import log
from mome.config.data import Data
from mome.datasets.boxes import WHOLE, Box, crop_path
from mome.datasets.cells import Garbled, Numeral
from mome.datasets.columns import ManifestTable, ignored, numbers_in, read_table
from mome.datasets.crops import FOLDER, require_fitting
from mome.datasets.layouts.ambiguous import AmbiguousLayout
from mome.datasets.locating import FileFinder, require_found
from mome.datasets.manifest import ImageRecord
from mome.datasets.names import normalise
from mome.datasets.roles import with_roles
from mome.datasets.source import Source
from mome.datasets.walk import is_image

_APART = 3  # rows with one fault that each get a message


def images_folder(study: Path, data: Data) -> Path:
    """Where the manifest's paths start. `data.images` is in the study, or beside the manifest."""
    beside = (study / expand_home(data.root)).parent
    if data.images is None:
        return beside
    named = [folder / expand_home(data.images) for folder in (study, beside)]
    return next((folder for folder in named if folder.is_dir()), named[0])


def has_boxes(study: Path, data: Data) -> bool | None:
    """`None` if the manifest cannot be read."""
    with suppress(InputError, OSError):
        return bool(read_table(study / expand_home(data.root), data.columns, most=100).box)
    return None


def read(source: Source) -> list[ImageRecord]:
    path, data, folder = (
        _existing(source.named),
        source.data,
        images_folder(source.study, source.data),
    )
    table = read_table(path, data.columns)
    require_found(source, table, folder)
    for doubt in ignored(path, table, data.columns):
        raise doubt
    crops = source.study / FOLDER if table.box else None
    images = _images(path, table, FileFinder(folder, crops), data.roles, source.problems)
    if table.box and all(image.path.endswith("@whole.bmp") for image in images) and images:
        raise AmbiguousLayout(f"{path}: its column of boxes is empty.", {"columns": {"bbox": None}})
    if table.box and "boxes" not in data.confirmed:
        uncut = [i.path for i in images if not os.path.lexists(f"{crops}/{i.path}")]
        column = table.title(table.columns["bbox"]) if table.box == ("bbox",) else None
        require_fitting(folder, uncut, column)
    return images


def read_manifest(path: Path, problems: list[str]) -> list[ImageRecord]:
    """In order of path, whatever the order of the rows. The files need not exist."""
    return _images(path, _unboxed(_existing(path)), FileFinder(path.parent), {}, problems)


def manifest_rows(
    path: Path, problems: list[str], *, roles: bool = True
) -> Iterator[tuple[int, ImageRecord]]:
    """Each row, with its line. For a study, with `roles`, paths are made relative to the file."""
    return _rows(path, _unboxed(path), FileFinder(path.parent), problems, roles=roles)


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise InputError(
            f"data.root: there is no file {path}. Set it to the manifest, a CSV or xlsx file; a "
            "relative path starts at the study."
        )
    return path


def _unboxed(path: Path) -> ManifestTable:
    table = read_table(path, {})
    if table.box:
        log.warning(f"{path}: only a study cuts boxes out, so the whole images are read.")
    while table.box:
        del table.columns[table.box[0]]
    return table


def _images(
    path: Path,
    table: ManifestTable,
    files: FileFinder,
    roles: Mapping[str, str],
    problems: list[str],
) -> list[ImageRecord]:
    rows = list(_rows(path, table, files, problems, roles=True))
    images = with_roles([image for _, image in rows], roles, str(path), problems)
    first: dict[str, tuple[int, ImageRecord]] = {}
    clashes = []
    for (line, _), image in zip(rows, images, strict=True):
        other_line, other = first.setdefault(image.path, (line, image))
        # A query may be in the gallery too; retrieval keeps it from finding itself.
        if image != other and (
            image[:4] != other[:4] or {image.role, other.role} != {"query", "gallery"}
        ):
            clashes.append(f"{image.path} on lines {other_line} and {line}")
    if clashes:
        problems.append(
            f"{path}: these are listed with two identities, cameras or roles: {format_list(clashes)}. "
            "If an image shows several people, give each a box, in the columns x, y, w and h. "
            "Otherwise remove the row that is wrong."
        )
    return sorted(set(images))


def _rows(
    path: Path, table: ManifestTable, files: FileFinder, problems: list[str], *, roles: bool
) -> Iterator[tuple[int, ImageRecord]]:
    columns, box = dict(table.columns), table.box
    if "role" in columns and not (roles and any(table.cells(columns["role"]))):
        del columns["role"]
    _check_numerals(path, table.cells(columns["identity"]), problems)
    faults = defaultdict(list)
    for line, cells in table.rows:
        row = {name: cells[at] if at < len(cells) else "" for name, at in columns.items()}
        identity, role = normalise(row["identity"]), row.get("role", "train").lower()
        try:
            _check_row(cells, table.width)
            if not row["path"] or not identity:
                raise InputError("no path or no identity. Fill it in.")
            if isinstance(row["identity"], Garbled):
                raise InputError(
                    f"the spreadsheet holds the identity {row['identity']} as a date, a "
                    "fraction, a rounded or formatted number, or a formula. Make the column text."
                )
            if not role:
                raise InputError("the role '' is blank, where other rows have one. Fill it in.")
            file = files.find(row["path"])
            if roles and re.search(r"^[./]|/[./]|/$|^\w:", file):
                file = relative_to(files.folder, Path(file))
            file = crop_path(file, _box(box, row)) if box else file
        except InputError as error:
            faults[str(error)].append(line)
            continue
        camera = normalise(row.get("camera", ""))
        yield line, ImageRecord(file, "", identity, camera, role if roles else "")
    for fault, lines in faults.items():
        each = [f"line {line}" for line in lines[:_APART]]
        places = each if len(lines) <= _APART else [f"lines {format_list(map(str, lines))}"]
        problems += (f"{path}, {place}: {fault}" for place in places)


def _check_row(cells: Sequence[str], width: int) -> None:
    if any(cells[width:]):
        raise InputError("more values than columns. Quote any commas, or set data.columns.")
    for text in (cell.partition("\n")[2] for cell in cells if "\n" in cell):
        if any(map(is_image, re.split(r"[,;\s]", text))):
            raise InputError("a quote runs on over later rows. Close or remove it.")


def _box(names: Sequence[str], row: Mapping[str, str]) -> Box:
    """A row without one stands for its whole image."""
    cells = [row[name] if len(names) == 1 else row[name].replace(",", ".") for name in names]
    if all(cell.lower() in ("", "[]", "nan", "none") for cell in cells):
        return WHOLE
    if len(numbers := numbers_in(" ".join(cells))) != 4 or max(map(abs, numbers)) >= WHOLE.w:
        raise InputError("its box is not four numbers. Correct it.")
    if max(numbers) <= 1:
        raise InputError("its box is in fractions of the image, or is empty. Give it in pixels.")
    x, y, right, bottom = numbers
    if names[-1] in ("bbox", "h"):
        right, bottom = x + right, y + bottom
    box = Box(round(x), round(y), round(right) - round(x), round(bottom) - round(y))
    if box.w < 1 or box.h < 1:
        raise InputError("its box has no width or no height. Correct it, or data.columns.")
    return box


def _check_numerals(path: Path, identities: list[str], problems: list[str]) -> None:
    """Some of 0042's rows may have become 42, and a request for either would miss the rest."""
    numerals = {cell for cell in identities if isinstance(cell, Numeral)}
    for padded in sorted({cell for cell in identities if cell.startswith("0") and cell != "0"}):
        if (bare := padded.lstrip("0") or "0") in numerals:
            problems.append(
                f"{path}: the spreadsheet holds {bare} as a number, which could be {padded} "
                "without its zeros. Format the column as text, and type those identities again."
            )


def relative_to(folder: Path, file: Path) -> str:
    if file.is_absolute():
        inside = (base for base in (folder.absolute(), folder.resolve()) if base in file.parents)
        file = Path(os.path.relpath(file, next(inside, folder.resolve())))
    return file.as_posix()

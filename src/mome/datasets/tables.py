"""The `manifest` format: a table with a row for each image, or for each box in a frame."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mome.base.errors import InputError, Problem, format_list
from mome.base.files import expand_home
from mome.config.data import Data
from mome.datasets.ambiguous import AmbiguousLayout
from mome.datasets.boxes import WHOLE, Box, crop_path
from mome.datasets.cells import Garbled, Numeral
from mome.datasets.columns import ManifestTable, numbers_in, read_table
from mome.datasets.crops import FOLDER, require_boxes_fit
from mome.datasets.locating import FileFinder, require_images_folder
from mome.datasets.manifest import ImageRecord
from mome.datasets.names import normalise
from mome.datasets.roles import with_roles
from mome.datasets.source import Source
from mome.datasets.unread_columns import column_ambiguities
from mome.datasets.walk import is_image

_REPORTED_SINGLY = 3  # More rows than this with the same fault share one message.


def images_folder(study: Path, data: Data) -> Path:
    """Return where the manifest's paths start. `data.images` is in the study, or beside it."""
    beside = (study / expand_home(data.root)).parent
    if data.images is None:
        return beside
    candidates = [folder / expand_home(data.images) for folder in (study, beside)]
    return next(filter(Path.is_dir, candidates), candidates[0])


def has_boxes(study: Path, data: Data) -> bool | None:
    """Return whether the manifest has boxes, or None if it cannot be read."""
    with suppress(InputError, OSError):
        return bool(read_table(study / expand_home(data.root), data.columns, max_rows=100).box)
    return None


def read(source: Source) -> list[ImageRecord]:
    """List the images in order of path, whatever the order of the rows."""
    path, data, folder = source.named, source.data, images_folder(source.study, source.data)
    if not path.is_file():
        raise InputError(
            f"data.root: there is no file {path}. Set it to the manifest, a CSV or xlsx file; a "
            "relative path starts at the study."
        )
    table = read_table(path, data.columns)
    require_images_folder(source, list(filter(None, table.cells(table.columns["path"]))), folder)
    for ambiguity in column_ambiguities(path, table, data.columns):
        raise ambiguity
    crops = source.study / FOLDER if table.box else None
    rows = dict(_rows(path, table, FileFinder(folder, crops), source.problems, roles=True))
    listed = with_roles(list(rows.values()), data.roles, str(path), source.problems)
    _report_clashes(path, dict(zip(rows, listed, strict=True)), source.problems)
    images = sorted(set(listed))
    if table.box and images and all(image.path.endswith("@whole.bmp") for image in images):
        message = f"{path}: its column of boxes is empty."
        raise AmbiguousLayout(message, "empty-boxes", {"columns": {"bbox": None}})
    if table.box and "boxes" not in data.confirmed:
        uncut = [image.path for image in images if not os.path.lexists(f"{crops}/{image.path}")]
        column = table.title(table.columns["bbox"]) if table.box == ("bbox",) else None
        require_boxes_fit(folder, uncut, column)
    return images


def manifest_rows(path: Path, problems: list[str]) -> Iterator[tuple[int, ImageRecord]]:
    """Yield each row with its line number, without roles, for use outside a study."""
    table = read_table(path, {})
    if table.box:  # A whole frame may show other people, including forgotten ones.
        raise InputError(
            f"{path} has boxes, which only a study cuts out. Make it a study's data.root; or, if "
            "its images are crops already, remove the columns of boxes.",
            "boxes-outside-study",
        )
    return _rows(path, table, FileFinder(path.parent), problems, roles=False)


def _report_clashes(path: Path, by_line: Mapping[int, ImageRecord], problems: list[str]) -> None:
    first: dict[str, tuple[int, ImageRecord]] = {}
    clashes = []
    for line, image in by_line.items():
        other_line, other = first.setdefault(image.path, (line, image))
        # A query may be in the gallery too; retrieval keeps it from finding itself.
        is_allowed = image[:4] == other[:4] and {image.role, other.role} == {"query", "gallery"}
        if image != other and not is_allowed:
            clashes.append(f"{image.path} on lines {other_line} and {line}")
    if clashes:
        message = (
            f"{path}: these are listed with two identities, cameras or roles: "
            f"{format_list(clashes)}. If an image shows several people, give each a box, in the "
            "columns x, y, w and h. Otherwise remove the row that is wrong."
        )
        problems.append(Problem(message, "clashing-rows"))


def _rows(
    path: Path, table: ManifestTable, files: FileFinder, problems: list[str], *, roles: bool
) -> Iterator[tuple[int, ImageRecord]]:
    columns, box = dict(table.columns), table.box
    if "role" in columns and not (roles and any(table.cells(columns["role"]))):
        del columns["role"]
    problems += _lost_zeros(path, table.cells(columns["identity"]))
    faults = defaultdict(list)
    for line, cells in table.rows:
        row = {name: cells[index] if index < len(cells) else "" for name, index in columns.items()}
        try:
            _check_row(row, cells, table.width)
            file = files.find(row["path"])
            if roles and re.search(r"^[./]|/[./]|/$|^\w:", file):
                file = relative_to(files.folder, Path(file))
            file = crop_path(file, _parse_box(box, row)) if box else file
        except InputError as error:
            faults[str(error)].append(line)
            continue
        identity, camera = normalise(row["identity"]), normalise(row.get("camera", ""))
        role = row.get("role", "train").lower() if roles else ""
        yield line, ImageRecord(file, "", identity, camera, role)
    for fault, lines in faults.items():
        places = [f"line {line}" for line in lines]
        if len(lines) > _REPORTED_SINGLY:
            places = [f"lines {format_list(map(str, lines))}"]
        problems += (Problem(f"{path}, {place}: {fault}", "bad-row") for place in places)


def _check_row(row: Mapping[str, str], cells: Sequence[str], width: int) -> None:
    if any(cells[width:]):
        raise InputError("more values than columns. Quote any commas, or set data.columns.")
    for text in (cell.partition("\n")[2] for cell in cells if "\n" in cell):
        if any(map(is_image, re.split(r"[,;\s]", text))):
            raise InputError("a quote runs on over later rows. Close or remove it.")
    if not row["path"] or not normalise(row["identity"]):
        raise InputError("no path or no identity. Fill it in.")
    if isinstance(row["identity"], Garbled):
        raise InputError(
            f"the spreadsheet holds the identity {row['identity']} as a date, a fraction, a "
            "rounded or formatted number, or a formula. Make the column text."
        )
    if row.get("role") == "":
        raise InputError("the role is blank, where other rows have one. Fill it in.")


def _parse_box(names: Sequence[str], row: Mapping[str, str]) -> Box:
    """Read a row's box from the columns with these names. A blank box is the whole image."""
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


def _lost_zeros(path: Path, identities: list[str]) -> Iterator[Problem]:
    """Find rows of 0042 that may have become 42, since a request for one would miss the other."""
    numerals = {cell for cell in identities if isinstance(cell, Numeral)}
    for padded in sorted({cell for cell in identities if cell.startswith("0") and cell != "0"}):
        if (bare := padded.lstrip("0") or "0") in numerals:
            yield Problem(
                f"{path}: the spreadsheet holds {bare} as a number, which could be {padded} "
                "without its zeros. Format the column as text, and type those identities again.",
                "lost-zeros",
            )


def relative_to(folder: Path, file: Path) -> str:
    if file.is_absolute():
        inside = (base for base in (folder.absolute(), folder.resolve()) if base in file.parents)
        file = Path(os.path.relpath(file, next(inside, folder.resolve())))
    return file.as_posix()

"""Finding a manifest's header, and deciding which of its columns holds what."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.datasets.ambiguous import AmbiguousLayout
from mome.datasets.cells import Rows
from mome.datasets.names import as_number, title_words
from mome.datasets.roles import likely_role
from mome.datasets.sheets import header_at, heading, identity_columns, read_sheets
from mome.datasets.walk import is_image

ColumnSettings = Mapping[str, str | int | None]
"""`data.columns` gives a heading, a position counted from 1, or None to leave a column unread."""

HOW_TO_EXPORT = "Export a CSV file with the columns path, identity, x, y, w and h, a row per box."

# Corners come before sizes, because a width and a height beside corners are the image's.
_BOXES = (("bbox",), ("corners",), ("x", "y", "x2", "y2"), ("x", "y", "w", "h"))
_PICTURES = [word + more for word in ("image", "img", "photo") for more in ("", " path", " file")]
_SIDES = {  # A column is read once, so x1 is the far side only beside x or x0.
    "x": ("x", "x0", "x1", "xmin", "x min", "left"),
    "y": ("y", "y0", "y1", "ymin", "y min", "top"),
    "w": ("w", "width"),
    "h": ("h", "height"),
    "x2": ("x2", "xmax", "x max", "right", "x1"),
    "y2": ("y2", "ymax", "y max", "bottom", "y1"),
}
_HEADINGS = {
    "path": ("path", "file", "filename", "file name", "filepath", "file path", *_PICTURES),
    "camera": ("camera", "cam", "camid", "camera id", "cam id"),
    "role": ("role",),
    "bbox": ("bbox", "bounding box"),
} | {
    side: tuple(prefix + name for prefix in ("bbox ", "box ", "bb ", "") for name in names)
    for side, names in _SIDES.items()
}
_MAYBE_ROLES = ("split", "subset", "set", "partition")
_POSITIONS = {"path": 0, "identity": 1, "camera": 2, "role": 3}
_PERSONAL = {"id", "identity", "individual", "label", "name", "person", "pid", "subject", "track"}


@dataclass
class ManifestTable:
    header: list[str]  # empty if the file has none
    rows: Rows
    columns: dict[str, int]  # the index of each column that is read
    width: int

    @property
    def box(self) -> tuple[str, ...]:
        """The names of the columns that hold a box, if any do."""
        return next((names for names in _BOXES if self.columns.keys() >= set(names)), ())

    def cells(self, index: int) -> list[str]:
        return [cells[index] if index < len(cells) else "" for _, cells in self.rows]

    def title(self, index: int) -> str | int:
        """Return what `data.columns` would call a column: its heading, or else its position."""
        name = heading(self.header[index]) if index < len(self.header) else ""
        is_usable = name and _find(self.header, [name]) == index
        return str(self.header[index]) if is_usable else index + 1

    def title_words(self, index: int) -> set[str]:
        return title_words(str(self.title(index)))

    def unread(self) -> list[int]:
        return [index for index in range(self.width) if index not in self.columns.values()]

    def likely_identities(self) -> list[int]:
        """Rank the unread columns whose values repeat by how likely they are to be people."""
        distinct = {index: len(set(self.cells(index))) for index in self.unread()}
        return sorted(
            (index for index, count in distinct.items() if 1 < count < len(self.rows)),
            key=lambda index: (_PERSONAL.isdisjoint(self.title_words(index)), -distinct[index]),
        )


def read_table(path: Path, chosen: ColumnSettings, max_rows: int | None = None) -> ManifestTable:
    """Read a manifest and assign its columns. With `max_rows`, only about that many are read."""
    if path.suffix.lower() in (".json", ".xml"):
        message = f"{path}: annotations such as COCO's are not read. {HOW_TO_EXPORT}"
        raise InputError(message, "unsupported-annotations")
    titles = {heading(title) for title in chosen.values() if isinstance(title, str)}

    def is_header(cells: Sequence[str]) -> bool:
        if titles:
            return titles <= set(map(heading, cells))
        return _find(cells, _HEADINGS["path"]) is not None and bool(identity_columns(cells))

    sheets = read_sheets(path, is_header, spaces=True, max_rows=max_rows)
    listing = {
        name: rows
        for name, rows in sheets.items()
        if header_at(rows, is_header) is not None or header_at(rows, _lists_an_image) is not None
    }
    if len(listing) > 1:
        raise InputError(f"{path}: the sheets {format_list(listing)} each list images. Join them.")
    rows = next(iter((listing or sheets).values()), [])
    if (index := header_at(rows, is_header)) is None:
        above, header, rows = _guess_header(rows)
    else:
        above, header, rows = rows[:index], rows[index][1], rows[index + 1 :]
    if misplaced := [line for line, cells in above if any(map(is_image, cells))]:
        raise InputError(f"{path}, line {misplaced[0]}: an image is above the header, or alone.")
    if not rows or len(header or rows[0][1]) < 2:
        raise InputError(
            f"{path} is not a manifest. It needs a header with the columns path, identity and, "
            "optionally, camera and role, and then a row for each image."
        )
    if not header and len(rows[0][1]) >= 6 and all(map(as_number, rows[0][1])):
        message = f"{path} has frame numbers and no paths, as MOT's gt.txt does. {HOW_TO_EXPORT}"
        raise InputError(message, "unsupported-annotations")
    table = ManifestTable(header, rows, {}, len(header or rows[0][1]))
    _assign_chosen(path, table, chosen)
    _assign_by_heading(path, table, chosen)
    return table


def _lists_an_image(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and any(map(is_image, cells))


def _guess_header(rows: Rows) -> tuple[Rows, list[str], Rows]:
    """Divide a table whose header lacks the usual words into its titles, header and rows."""
    usual = {name for names in _HEADINGS.values() for name in names}

    def is_data(cells: Sequence[str]) -> bool:
        values = (cell for cell in cells if heading(cell) not in usual)
        return len(cells) > 1 and any(re.search(r"[\d/]", value) for value in values)

    first = header_at(rows, _lists_an_image)
    first = (header_at(rows, is_data) or 0) if first is None else first
    above = rows[first - 1][1] if first else []
    if sum(map(bool, above)) > 1 and len(above) == len(rows[first][1]):
        return rows[: first - 1], above, rows[first:]
    return rows[:first], [], rows[first:]


def _find(header: Sequence[str], names: Sequence[str]) -> int | None:
    headings = [heading(cell) for cell in header]
    return next((headings.index(name) for name in names if name in headings), None)


def _assign_chosen(path: Path, table: ManifestTable, chosen: ColumnSettings) -> None:
    """Assign the columns that `data.columns` names."""
    for name, title in chosen.items():
        if title is not None:
            index = title - 1 if isinstance(title, int) else _find(table.header, [heading(title)])
            if index is None or index >= table.width:
                present = format_list(table.header, 20) or f"{table.width}, and no header"
                raise InputError(f"data.columns: {path} has no column {title!r}. It has {present}.")
            table.columns[name] = index


def _assign_by_heading(path: Path, table: ManifestTable, chosen: ColumnSettings) -> None:
    """Assign the other columns by their headings or, without a header, by their positions."""
    header, columns = table.header, table.columns
    usual = {name: _find(header, names) for name, names in _HEADINGS.items()}
    if not header and not chosen.keys() & {"path", "identity"} and is_image(table.rows[0][1][0]):
        usual, table.width = dict(_POSITIONS), max(4, table.width if columns else 0)
    if "bbox" in chosen or "corners" in chosen:
        usual = {name: index for name, index in usual.items() if name in _POSITIONS}
    elif chosen.keys() & _SIDES.keys():
        for name in ("bbox", *(("x2", "y2") if "w" in chosen else ())):
            usual.pop(name, None)
    if usual["role"] is None:
        splits = (index for index, title in enumerate(header) if heading(title) in _MAYBE_ROLES)
        usual["role"] = next((i for i in splits if any(map(likely_role, {*table.cells(i)}))), None)
    if people := [index for index in identity_columns(header) if index not in columns.values()]:
        usual["identity"] = people[0]
    for name, index in usual.items():
        if index is not None and name not in chosen and index not in columns.values():
            columns[name] = index
    if partial := [name for name in _SIDES if chosen.get(name) and name not in table.box]:
        raise InputError(
            f"data.columns: {partial[0]} needs the rest of its box: x, y, w and h, or x, y, x2 "
            "and y2."
        )
    for name in _SIDES.keys() - set(table.box):
        columns.pop(name, None)
    if len(people) > 1 and "identity" not in chosen:
        first, second = ({"columns": {"identity": table.title(index)}} for index in people[:2])
        message = (
            f"{path}: {' or '.join(header[index] for index in people)} could be the identities. "
            "Name one in data.columns, or call it `identity`. The first would be read."
        )
        raise AmbiguousLayout(message, "ambiguous-column", second, first)
    if not columns.keys() >= {"path", "identity"}:
        raise AmbiguousLayout(
            f"{path} has no columns called path and identity. Give them those headings, or name "
            "them in data.columns.",
            "missing-column",
            {"columns": guess} if "identity" in (guess := _guess_columns(table)) else {},
        )


def _guess_columns(table: ManifestTable) -> dict[str, str | int]:
    """Suggest a setting for the path and the identity, going by what the columns hold."""

    def unlike_paths(index: int) -> tuple[bool, bool, int]:
        cells = table.cells(index)
        return not is_image(cells[0]), cells[0] in ("0", "1"), -len(set(cells))

    table.columns.pop("identity", None)
    if "path" not in table.columns:
        table.columns["path"] = min(table.unread() or [0], key=unlike_paths)
    indices = [table.columns["path"], *table.likely_identities()]
    return dict(zip(("path", "identity"), map(table.title, indices), strict=False))


def numbers_in(cell: str) -> list[float]:
    """Parse a cell such as `[8, 8, 16.5, 32]` or `8 8 16.5 32`. Anything else gives []."""
    parts = [part for part in re.split(r"[][(),;\s]+", cell) if part]
    return [float(part) for part in parts] if all(map(as_number, parts)) else []

"""Finding a manifest's header, and which of its columns holds what."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.base.files import Json
from mome.datasets.cells import Rows
from mome.datasets.layouts.ambiguous import AmbiguousLayout
from mome.datasets.names import as_number, title_words
from mome.datasets.roles import likely_role
from mome.datasets.sheets import TITLE_ROWS, header_at, heading, identity_columns, read_sheets
from mome.datasets.walk import is_image

Chosen = Mapping[str, str | int | None]
"""`data.columns`: a heading, a place counted from 1, or `None` for a column that is not read."""

BOXES = (("bbox",), ("corners",), ("x", "y", "x2", "y2"), ("x", "y", "w", "h"))
"""Corners go first, since a width and a height beside them are the image's."""

_PICTURES = [f"{one}{more}" for one in ("image", "img", "photo") for more in ("", " path", " file")]
_SIDES = {  # x1 is the far side only beside x or x0, since a column is read once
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
    **{
        side: tuple(of + name for of in ("bbox ", "box ", "bb ", "") for name in names)
        for side, names in _SIDES.items()
    },
}
_MAYBE_ROLES = ("split", "subset", "set", "partition")
_POSITIONS = {"path": 0, "identity": 1, "camera": 2, "role": 3}
_PERSONAL = {"id", "identity", "individual", "label", "name", "person", "pid", "subject", "track"}
_INDIVIDUAL = [{"individual"}, {"individual", "name"}]
_INDIVIDUAL += ({who, "id"} for who in ("animal", "individual", "person", "subject"))
_AXES = {
    "x": {"x", "xmin", "xmax", "xtl", "xbr", "cx", "xc", "left", "right"},
    "y": {"y", "ymin", "ymax", "ytl", "ybr", "cy", "yc", "top", "bottom"},
    "w": {"w", "width"},
    "h": {"h", "height"},
}
_BOX = {"bb", "bbox", "box", "roi"}
_FLAGS = (("1", "0"), ("true", "false"), ("yes", "no"))
_EXPORT = "Export a CSV file with the columns path, identity, x, y, w and h, a row to each box."


@dataclass
class ManifestTable:
    header: list[str]  # empty if there is none
    rows: Rows
    columns: dict[str, int]
    width: int

    @property
    def box(self) -> tuple[str, ...]:
        """The names of the columns that hold a box, if any do."""
        return next((names for names in BOXES if self.columns.keys() >= set(names)), ())

    def cells(self, at: int) -> list[str]:
        return [cells[at] if at < len(cells) else "" for _, cells in self.rows]

    def title(self, at: int) -> str | int:
        """What `data.columns` would call a column."""
        own = heading(self.header[at]) if at < len(self.header) else ""
        return str(self.header[at]) if own and _find(self.header, [own]) == at else at + 1

    def spare(self) -> list[int]:
        return [at for at in range(self.width) if at not in self.columns.values()]

    def likely_identities(self) -> list[int]:
        """The columns that are not read and whose values repeat, the likeliest first."""
        ranked = []
        for at in self.spare():
            if 1 < (distinct := len(set(self.cells(at)))) < len(self.rows):
                ranked.append(
                    (_PERSONAL.isdisjoint(title_words(str(self.title(at)))), -distinct, at)
                )
        return [at for *_, at in sorted(ranked)]


def read_table(path: Path, chosen: Chosen, most: int | None = None) -> ManifestTable:
    """With `most`, only about that many rows are read."""
    if path.suffix.lower() in (".json", ".xml"):
        raise InputError(f"{path}: annotations such as COCO's are not read. {_EXPORT}")
    titles = [heading(title) for title in chosen.values() if isinstance(title, str)]

    def is_header(cells: Sequence[str]) -> bool:
        if titles:
            return set(titles) <= set(map(heading, cells))
        return _find(cells, _HEADINGS["path"]) is not None and bool(identity_columns(cells))

    sheets = read_sheets(path, is_header, spaces=True, most=most)
    likely = {
        name: rows
        for name, rows in sheets.items()
        if header_at(rows, is_header) is not None or header_at(rows, _lists_an_image) is not None
    }
    if len(likely) > 1:
        raise InputError(
            f"{path}: the sheets {format_list(likely)} each list images. Join them in one."
        )
    rows = next(iter((likely or sheets).values()), [])
    at = header_at(rows, is_header)
    above, header, rows = _cut(rows) if at is None else (rows[:at], rows[at][1], rows[at + 1 :])
    if misplaced := [line for line, cells in above if any(map(is_image, cells))]:
        raise InputError(f"{path}, line {misplaced[0]}: an image is above the header, or alone.")
    if not rows or len(header or rows[0][1]) < 2:
        raise InputError(
            f"{path} is not a manifest. It needs a header with the columns path, identity and, "
            "optionally, camera and role, and then a row for each image."
        )
    if not header and len(rows[0][1]) >= 6 and all(map(as_number, rows[0][1])):
        raise InputError(f"{path} has frames' numbers and no paths, as MOT's gt.txt. {_EXPORT}")
    table = ManifestTable(header, rows, {}, len(header or rows[0][1]))
    _assign(path, table, chosen)
    return table


def _lists_an_image(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and any(map(is_image, cells))


def _cut(rows: Rows) -> tuple[Rows, list[str], Rows]:
    """The titles, the header and the rows, where no header has the expected words."""

    def is_data(cells: Sequence[str]) -> bool:
        own = (cell for cell in cells if not any(_find([cell], n) == 0 for n in _HEADINGS.values()))
        return len(cells) > 1 and any(re.search(r"[\d/]", cell) for cell in own)

    first = header_at(rows, _lists_an_image)
    first = (header_at(rows, is_data) or 0) if first is None else first
    above = rows[first - 1][1] if first else []
    if sum(map(bool, above)) > 1 and len(above) == len(rows[first][1]):
        return rows[: first - 1], above, rows[first:]
    return rows[:first], [], rows[first:]


def _find(header: Sequence[str], names: Sequence[str]) -> int | None:
    headings = [heading(cell) for cell in header]
    return next((headings.index(name) for name in names if name in headings), None)


def _assign(path: Path, table: ManifestTable, chosen: Chosen) -> None:
    header, columns = table.header, table.columns
    for name, title in chosen.items():
        if title is not None:
            at = title - 1 if isinstance(title, int) else _find(header, [heading(title)])
            if at is None or at >= table.width:
                has = (
                    f"has {format_list(header, 20)}"
                    if header
                    else f"has {table.width}, and no header"
                )
                raise InputError(f"data.columns: {path} has no column {title!r}. It {has}.")
            columns[name] = at
    named = {name: _find(header, names) for name, names in _HEADINGS.items()}
    if not header and not chosen.keys() & {"path", "identity"} and is_image(table.rows[0][1][0]):
        named, table.width = dict(_POSITIONS), max(4, table.width if columns else 0)
    if "bbox" in chosen or "corners" in chosen:
        named = {name: at for name, at in named.items() if name in _POSITIONS}
    elif chosen.keys() & _SIDES.keys():
        for name in ("bbox", *(("x2", "y2") if "w" in chosen else ())):
            named.pop(name, None)
    maybe = (at for at, title in enumerate(header) if heading(title) in _MAYBE_ROLES)
    roles = (at for at in maybe if any(map(likely_role, set(table.cells(at)))))
    named["role"] = next(roles, None) if named["role"] is None else named["role"]
    people = [at for at in identity_columns(header) if at not in columns.values()]
    named |= {"identity": people[0]} if people else {}
    for name, at in named.items():
        if at is not None and name not in chosen and at not in columns.values():
            columns[name] = at
    if partial := [name for name in _SIDES if chosen.get(name) and name not in table.box]:
        raise InputError(
            f"data.columns: {partial[0]} needs the rest of its box: x, y, w and h, or x, y, x2 "
            "and y2."
        )
    for name in _SIDES.keys() - set(table.box):
        columns.pop(name, None)
    if len(people) > 1 and "identity" not in chosen:
        first, second = ({"columns": {"identity": table.title(at)}} for at in people[:2])
        either = " or ".join(header[at] for at in people)
        raise AmbiguousLayout(
            f"{path}: {either} could be the identities. Name one in data.columns, or call it "
            f"`identity`. The first would be read.",
            second,
            first,
        )
    if not columns.keys() >= {"path", "identity"}:
        raise AmbiguousLayout(
            f"{path} is not a manifest with the columns path and identity. Head them so, or name "
            "them in data.columns.",
            {"columns": guess} if "identity" in (guess := _guessed(table)) else {},
        )


def _guessed(table: ManifestTable) -> dict[str, str | int]:
    table.columns.pop("identity", None)
    if "path" not in table.columns:

        def unlikely(at: int) -> tuple[bool, bool, int]:
            cells = table.cells(at)
            return not is_image(cells[0]), cells[0] in ("0", "1"), -len(set(cells))

        table.columns["path"] = min(table.spare() or [0], key=unlikely)
    places = [table.columns["path"], *table.likely_identities()]
    return dict(zip(("path", "identity"), map(table.title, places), strict=False))


def ignored(path: Path, table: ManifestTable, chosen: Chosen) -> Iterator[AmbiguousLayout]:
    """The columns that are not read, and look like the people, a box, a camera or a role."""
    yield from _misplaced(path, table, chosen)
    boxed = not table.box and not chosen.keys() & {"bbox", "corners"}
    if boxed and (sides := _unread_sides(table)):
        centred = re.search("c[xy]|[xy]c|cent", " ".join(map(str, sides.values())).lower())
        yield AmbiguousLayout(
            f"{path}: the columns {format_list(map(str, sides.values()))} are not read, and may hold a "
            "box. Name its top left corner and its size in data.columns, as x, y, w and h.",
            {} if centred else {"columns": sides},
            {"columns": {"bbox": None}},
        )
    for at in table.spare() if table.header else ():
        title, own = table.title(at), title_words(str(table.title(at)))
        sample = {
            cells[at] for _, cells in table.rows[:: len(table.rows) // 1000 + 1] if cells[at:]
        }
        if len(sample := sample - {""}) < 2:
            continue
        if boxed and all(len(numbers_in(cell)) == 4 for cell in sample):
            name, what = "corners" if own & {"xyxy", "ltrb", "corners"} else "bbox", "a box"
        elif boxed and all(re.match(r"\W*\{.*\bx.*\by", cell) for cell in sample):
            why = f"{path}: the column {title} is not read, and may hold a box. {_EXPORT}"
            yield AmbiguousLayout(why, {}, {"columns": {"bbox": None}})
            continue
        elif own & {"cam", "camera", "camid", "cameraid", "cctv"}:
            name, what = "camera", "the camera"
        elif own & {"split", "partition"} or (
            len(sample) <= TITLE_ROWS and (all(map(likely_role, sample)) or likely_role(str(title)))
        ):
            name, what = "role", "each image's role"
        else:
            continue
        if name not in chosen and name not in table.columns:
            yield AmbiguousLayout(
                f"{path}: the column {title} is not read, and may hold {what}. Say so in "
                "data.columns.",
                {"columns": {name: title}} | (_flagged(title, sample) if name == "role" else {}),
                {"columns": {name: None}},
            )


def _flagged(title: str | int, values: set[str]) -> Json:
    """The roles of a column of yes and no, such as `is_test`."""
    roles = ("train", "test") if likely_role(str(title)) == "train" else ("test", "train")
    for flags in _FLAGS if likely_role(str(title)) else ():
        if set(flags) == {value.lower() for value in values}:
            return {"roles": dict(zip(flags, roles, strict=True))}
    return {}


def _misplaced(path: Path, table: ManifestTable, chosen: Chosen) -> Iterator[AmbiguousLayout]:
    """A column that was taken for its place or a vague heading, where another fits better."""
    at, camera = table.columns["identity"], table.columns.get("camera")
    people = table.cells(at)
    if not table.header and camera is not None and not chosen.keys() & {"camera", "role"}:
        cameras, right = set(table.cells(camera)), {"columns": {"camera": camera + 1}}
        why = f"{path}: column {camera + 1} is read as the camera, and may hold"
        if all(map(likely_role, cameras)):
            yield AmbiguousLayout(
                f"{why} each image's role.", {"columns": {"role": camera + 1}}, right
            )
        elif 3 * len(set(people)) < len(cameras) <= len(people) / 2:
            swapped = {"path": 1, "identity": camera + 1, "camera": at + 1}
            yield AmbiguousLayout(f"{why} the people.", {"columns": swapped}, right)
    if table.header and "identity" not in chosen and heading(table.header[at]) != "identity":
        for other in table.likely_identities():
            own, cells = title_words(str(table.title(other))), table.cells(other)
            pairs = set(zip(people, cells, strict=True))
            alike = len(pairs) == len(set(people)) == len(set(cells))
            if own in _INDIVIDUAL and not alike and all(cells):
                yield AmbiguousLayout(
                    f"{path}: the identities are read from {table.title(at)}, and the column "
                    f"{table.title(other)} divides the images otherwise.",
                    {"columns": {"identity": table.title(other)}},
                    {"columns": {"identity": table.title(at)}},
                )


def _unread_sides(table: ManifestTable) -> dict[str, str | int]:
    """Four columns of numbers with headings such as a box has, or after a path and an identity."""
    first = table.rows[0][1]
    numeric = [at for at, cell in enumerate(first) if as_number(cell)]
    titles = {at: title_words(str(table.title(at))) for at in table.spare() if at in numeric}
    x, y, w, h = ([at for at in titles if titles[at] & own] for own in _AXES.values())
    far = ("w", "h")
    if len(x) == len(y) == 2:
        (left, right), (top, bottom) = (
            sorted(pair, key=lambda at: float(as_number(first[at]) or 0)) for pair in (x, y)
        )
        places, far = [left, top, right, bottom], ("x2", "y2")
    elif x and y and w and h:  # the size that is named as the corner is, and not the image's
        kin = (max(own, key=lambda at: len(titles[at] & titles[x[0]])) for own in (y, w, h))
        places = [x[0], *kin]
    elif not table.header and table.width < len(first):
        places = numeric[sum(at < 2 for at in numeric) :]
    else:
        places = [at for at in titles if titles[at] & _BOX]
    sides = dict(zip(("x", "y", *far), map(table.title, places), strict=False))
    return sides if len(sides) == 4 else {}


def numbers_in(cell: str) -> list[float]:
    """As in `[8, 8, 16.5, 32]`, or `8 8 16.5 32`. Empty if it holds anything else."""
    parts = [part for part in re.split(r"[][(),;\s]+", cell) if part]
    return [float(part) for part in parts] if all(map(as_number, parts)) else []

"""Noticing a column of a manifest that is not read, but looks like people, boxes or cameras."""

import re
from collections.abc import Iterator
from pathlib import Path

from mome.base.errors import format_list
from mome.base.files import Json
from mome.datasets.ambiguous import AmbiguousLayout
from mome.datasets.columns import HOW_TO_EXPORT, ColumnSettings, ManifestTable, numbers_in
from mome.datasets.names import as_number
from mome.datasets.roles import likely_role
from mome.datasets.sheets import heading

_INDIVIDUAL = [{"individual"}, {"individual", "name"}]
_INDIVIDUAL += ({who, "id"} for who in ("animal", "individual", "person", "subject"))
_AXES = (
    {"x", "xmin", "xmax", "xtl", "xbr", "cx", "xc", "left", "right"},
    {"y", "ymin", "ymax", "ytl", "ybr", "cy", "yc", "top", "bottom"},
    {"w", "width"},
    {"h", "height"},
)
_MOST_ROLES = 10  # distinct values in a column of roles
_NO_BOX = {"columns": {"bbox": None}}


def column_ambiguities(
    path: Path, table: ManifestTable, chosen: ColumnSettings
) -> Iterator[AmbiguousLayout]:
    """Yield an error for each column that may have been overlooked or misread."""
    yield from _misread_columns(path, table, chosen)
    lacks_box = not table.box and not chosen.keys() & {"bbox", "corners"}
    if lacks_box and (sides := _unread_box(table)):
        titles = format_list(map(str, sides.values()))
        is_centred = re.search("c[xy]|[xy]c|cent", titles.lower())
        message = (
            f"{path}: the columns {titles} are not read, and may hold a box. Name its top left "
            "corner and its size in data.columns, as x, y, w and h."
        )
        fix = {} if is_centred else {"columns": sides}
        yield AmbiguousLayout(message, "unread-column", fix, _NO_BOX)
    sampled_rows = table.rows[:: len(table.rows) // 1000 + 1]
    for index in table.unread() if table.header else ():
        title, words = table.title(index), table.title_words(index)
        values = {cells[index] for _, cells in sampled_rows if cells[index:]} - {""}
        if len(values) < 2:
            continue
        unread = f"{path}: the column {title} is not read, and may hold"
        if lacks_box and all(len(numbers_in(cell)) == 4 for cell in values):
            name, what = "corners" if words & {"xyxy", "ltrb", "corners"} else "bbox", "a box"
        elif lacks_box and all(re.match(r"\W*\{.*\bx.*\by", cell) for cell in values):
            yield AmbiguousLayout(f"{unread} a box. {HOW_TO_EXPORT}", "unread-column", {}, _NO_BOX)
            continue
        elif words & {"cam", "camera", "camid", "cameraid", "cctv"}:
            name, what = "camera", "the camera"
        elif words & {"split", "partition"} or (
            len(values) <= _MOST_ROLES
            and (all(map(likely_role, values)) or likely_role(str(title)))
        ):
            name, what = "role", "each image's role"
        else:
            continue
        if name not in chosen and name not in table.columns:
            fix = {"columns": {name: title}} | (
                _flag_roles(title, values) if name == "role" else {}
            )
            message = f"{unread} {what}. Say so in data.columns."
            yield AmbiguousLayout(message, "unread-column", fix, {"columns": {name: None}})


def _flag_roles(title: str | int, values: set[str]) -> Json:
    """Return the `data.roles` that reads a column of yes and no, such as `is_test`."""
    flagged = likely_role(str(title))
    roles = ("train", "test") if flagged == "train" else ("test", "train")
    for flags in (("1", "0"), ("true", "false"), ("yes", "no")):
        if flagged and set(flags) == {value.lower() for value in values}:
            return {"roles": dict(zip(flags, roles, strict=True))}
    return {}


def _misread_columns(
    path: Path, table: ManifestTable, chosen: ColumnSettings
) -> Iterator[AmbiguousLayout]:
    """Find a column that was chosen by its position or a vague heading, but fits badly."""
    identity, camera = table.columns["identity"], table.columns.get("camera")
    people = table.cells(identity)
    if not table.header and camera is not None and not chosen.keys() & {"camera", "role"}:
        cameras, confirm = set(table.cells(camera)), {"columns": {"camera": camera + 1}}
        misread = f"{path}: column {camera + 1} is read as the camera, and may hold"
        if all(map(likely_role, cameras)):
            fix = {"columns": {"role": camera + 1}}
            yield AmbiguousLayout(f"{misread} each image's role.", "ambiguous-column", fix, confirm)
        elif 3 * len(set(people)) < len(cameras) <= len(people) / 2:
            fix = {"columns": {"path": 1, "identity": camera + 1, "camera": identity + 1}}
            yield AmbiguousLayout(f"{misread} the people.", "ambiguous-column", fix, confirm)
    if table.header and "identity" not in chosen and heading(table.header[identity]) != "identity":
        for other in table.likely_identities():
            cells = table.cells(other)
            pairs = set(zip(people, cells, strict=True))
            groups_alike = len(pairs) == len(set(people)) == len(set(cells))
            if table.title_words(other) in _INDIVIDUAL and not groups_alike and all(cells):
                yield AmbiguousLayout(
                    f"{path}: the identities are read from {table.title(identity)}, but the "
                    f"column {table.title(other)} groups the images differently.",
                    "ambiguous-column",
                    {"columns": {"identity": table.title(other)}},
                    {"columns": {"identity": table.title(identity)}},
                )


def _unread_box(table: ManifestTable) -> dict[str, str | int]:
    """Find four columns of numbers that are headed as a box is, or follow the first two."""
    first_row = table.rows[0][1]
    numbers = {i: float(number) for i, cell in enumerate(first_row) if (number := as_number(cell))}
    words = {index: table.title_words(index) for index in table.unread() if index in numbers}
    x, y, w, h = ([index for index in words if words[index] & axis] for axis in _AXES)
    names = ("x", "y", "w", "h")
    if len(x) == len(y) == 2:
        (left, right), (top, bottom) = (sorted(pair, key=numbers.__getitem__) for pair in (x, y))
        indices, names = [left, top, right, bottom], ("x", "y", "x2", "y2")
    elif x and y and w and h:
        # The box's size is headed like its corner, and the image's size is not.
        rest = (max(side, key=lambda i: len(words[i] & words[x[0]])) for side in (y, w, h))
        indices = [x[0], *rest]
    elif not table.header and table.width < len(first_row):
        indices = [index for index in numbers if index >= 2]
    else:
        indices = [index for index in words if words[index] & {"bb", "bbox", "box", "roi"}]
    return dict(zip(names, map(table.title, indices), strict=False)) if len(indices) >= 4 else {}

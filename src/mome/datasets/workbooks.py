"""An xlsx file as its author saw it."""

import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import openpyxl

from mome.base.errors import InputError
from mome.datasets.cells import Garbled, Numeral, Rows, hidden

_EXACT = 10**15  # a spreadsheet keeps 15 digits
_WHITE = ("rgb", "FFFFFF")
_SAME_COLOURS = {
    **dict.fromkeys([("theme", (0, 0)), ("indexed", (9, 0))], _WHITE),
    **dict.fromkeys([("theme", (1, 0)), ("indexed", (8, 0))], ("rgb", "000000")),
}
_NOTES = re.compile(r"xl/(.*[cC]omment|drawings/drawing)[^/]*\.xml")


def read_workbook(path: Path, most_rows: int, most_bytes: int) -> dict[str, Rows] | None:
    """Each sheet's rows, or `None` if there are more rows or unpacked bytes than that."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > most_bytes:
                return None
        content = path.read_bytes()
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it drops
            values, formulas = (
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=computed)
                for computed in (True, False)
            )
            sheets = {}
            for sheet, typed in zip(values.worksheets, formulas.worksheets, strict=True):
                if (rows := _rows(sheet, typed, most_rows)) is None:
                    return None
                sheets[sheet.title] = rows
            return sheets
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(
            f"{path} cannot be read as xlsx ({error}). Save it again, as xlsx or CSV."
        ) from None


def read_notes(path: Path) -> list[str]:
    """The text of its comments and text boxes."""
    with zipfile.ZipFile(path) as archive:
        parts = [archive.read(name) for name in archive.namelist() if _NOTES.fullmatch(name)]
    try:
        trees = [ElementTree.fromstring(part) for part in parts]
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: a comment cannot be read ({error}). Save it again.") from None
    notes = (
        node for tree in trees for tag in ("text", "p") for node in tree.findall(f".//{{*}}{tag}")
    )
    return ["".join(note.itertext()) for note in notes]


def _rows(values: Any, formulas: Any, most: int) -> Rows | None:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some writers understate them, which would hide rows
    lines, columns = _folded_away(values)
    rows: Rows = []
    for line, (row, typed) in enumerate(zip(values.rows, formulas.rows, strict=True), start=1):
        if line > most:
            return None
        cells = [_text(*pair) for pair in zip(row, typed, strict=True)]
        away = line in lines or values.sheet_state != "visible"
        for at, text in enumerate(cells):
            if text and (away or at + 1 in columns or _is_effaced(row[at])):
                cells[at] = hidden(text)
        if any(cells):
            rows.append((line, cells))
    margin = min((next(at for at, c in enumerate(cells) if c) for _, cells in rows), default=0)
    return [(line, cells[margin:]) for line, cells in rows]


def _folded_away(sheet: Any) -> tuple[set[int], set[int]]:
    """The rows and the columns that are hidden. openpyxl drops this when it streams a sheet."""
    lines, columns, line = set(), set[int](), 0
    with sheet._get_source() as source:
        for _, node in ElementTree.iterparse(source):
            size = float(node.get("ht") or node.get("width") or 1)
            away = node.get("hidden") in ("1", "true") or size < 0.5
            if node.tag.endswith("}row"):
                line = int(node.get("r") or line + 1)
                lines.update([line] if away else [])
                node.clear()
            elif node.tag.endswith("}col") and away:
                columns.update(range(int(node.attrib["min"]), int(node.attrib["max"]) + 1))
    return lines, columns


def _is_effaced(cell: Any) -> bool:
    ground = _colour(cell.fill.fgColor) if getattr(cell.fill, "patternType", None) else _WHITE
    blank = not cell.number_format.strip(";")
    return blank or bool(cell.font.strike) or _colour(cell.font.color) == ground


def _colour(colour: Any) -> tuple[str, Any]:
    """No colour is a font's default, which is black."""
    if colour is None or colour.type == "rgb":
        return "rgb", colour.value[-6:].upper() if colour else "000000"
    own = colour.type, (colour.value, colour.tint)
    return _SAME_COLOURS.get(own, own)


def _text(cell: Any, typed: Any) -> str:
    value = cell.value
    if value is None:
        # A formula that gave empty text has type "str"; one never computed has none.
        return Garbled(typed.value) if typed.data_type == "f" and cell.data_type == "n" else ""
    sections = re.sub(r"[_*].|\[[^$\]]*\]", "", cell.number_format).split(";")
    if cell.data_type == "s":
        picture = next((one for one in sections if "@" in one), "@")
        shown = _literal(picture).replace("@", value).strip()
        return shown if shown == value.strip() else Garbled(shown)
    conditional = re.search(r"\[[<>=]", cell.number_format)
    if cell.data_type != "n" or value != int(value) or abs(value) >= _EXACT or conditional:
        return Garbled(value)
    picture = sections[0].replace("General", "#").strip()
    if re.fullmatch("00+", picture):  # its zeros are on show
        return f"{int(value):0{len(picture)}d}"
    if re.fullmatch(r"[#,?]*0?(\.[0#]*)?|@", picture):
        return Numeral(int(value))
    digits = _literal(picture)
    places = [at for at, mark in enumerate(digits) if mark in "0#"] or [0]
    shown = f"{digits[: places[0]]}{int(value):0{digits.count('0')}d}{digits[places[-1] + 1 :]}"
    return Garbled(shown)


def _literal(picture: str) -> str:
    return re.sub(r'["\\]', "", picture)

"""Reading an xlsx file as its author saw it on the screen."""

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
    """Return each sheet's rows, or None if it has more rows or unpacked bytes than the limits."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > most_bytes:
                return None
        content = path.read_bytes()
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of what it drops.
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
        message = f"{path} cannot be read as xlsx ({error}). Save it again, as xlsx or CSV."
        raise InputError(message, "damaged-workbook") from None


def read_notes(path: Path) -> list[str]:
    """Return the text of a workbook's comments and text boxes."""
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
    lines, columns = _hidden_rows_and_columns(values)
    rows: Rows = []
    for line, (row, typed) in enumerate(zip(values.rows, formulas.rows, strict=True), start=1):
        if line > most:
            return None
        cells = [_text(*pair) for pair in zip(row, typed, strict=True)]
        is_hidden = line in lines or values.sheet_state != "visible"
        for at, text in enumerate(cells):
            if text and (is_hidden or at + 1 in columns or _is_invisible(row[at])):
                cells[at] = hidden(text)
        if any(cells):
            rows.append((line, cells))
    margin = min((next(at for at, c in enumerate(cells) if c) for _, cells in rows), default=0)
    return [(line, cells[margin:]) for line, cells in rows]


def _hidden_rows_and_columns(sheet: Any) -> tuple[set[int], set[int]]:
    """Read which rows and columns are hidden, which openpyxl omits when it streams a sheet."""
    lines, columns, line = set(), set[int](), 0
    with sheet._get_source() as source:
        for _, node in ElementTree.iterparse(source):
            size = float(node.get("ht") or node.get("width") or 1)
            is_hidden = node.get("hidden") in ("1", "true") or size < 0.5
            if node.tag.endswith("}row"):
                line = int(node.get("r") or line + 1)
                lines.update([line] if is_hidden else [])
                node.clear()
            elif node.tag.endswith("}col") and is_hidden:
                columns.update(range(int(node.attrib["min"]), int(node.attrib["max"]) + 1))
    return lines, columns


def _is_invisible(cell: Any) -> bool:
    background = _colour(cell.fill.fgColor) if getattr(cell.fill, "patternType", None) else _WHITE
    blank = not cell.number_format.strip(";")
    return blank or bool(cell.font.strike) or _colour(cell.font.color) == background


def _colour(colour: Any) -> tuple[str, Any]:
    """Return a key that is equal for equal colours. A font with no colour is black."""
    if colour is None or colour.type == "rgb":
        return "rgb", colour.value[-6:].upper() if colour else "000000"
    key = colour.type, (colour.value, colour.tint)
    return _SAME_COLOURS.get(key, key)


def _text(cell: Any, typed: Any) -> str:
    """Return a cell's text as displayed. `typed` is the same cell, with its formula."""
    value = cell.value
    if value is None:
        # A formula that gave empty text has type "str"; one never computed has none.
        return Garbled(typed.value) if typed.data_type == "f" and cell.data_type == "n" else ""
    sections = re.sub(r"[_*].|\[[^$\]]*\]", "", cell.number_format).split(";")
    if cell.data_type == "s":
        number_format = next((section for section in sections if "@" in section), "@")
        shown = _literal(number_format).replace("@", value).strip()
        return shown if shown == value.strip() else Garbled(shown)
    conditional = re.search(r"\[[<>=]", cell.number_format)
    if cell.data_type != "n" or value != int(value) or abs(value) >= _EXACT or conditional:
        return Garbled(value)
    number_format = sections[0].replace("General", "#").strip()
    if re.fullmatch("00+", number_format):  # The format displays leading zeros.
        return f"{int(value):0{len(number_format)}d}"
    if re.fullmatch(r"[#,?]*0?(\.[0#]*)?|@", number_format):
        return Numeral(int(value))
    digits = _literal(number_format)
    places = [at for at, mark in enumerate(digits) if mark in "0#"] or [0]
    shown = f"{digits[: places[0]]}{int(value):0{digits.count('0')}d}{digits[places[-1] + 1 :]}"
    return Garbled(shown)


def _literal(number_format: str) -> str:
    return re.sub(r'["\\]', "", number_format)

"""A request, a manifest and params.yaml, in each form that people save them in."""

import codecs
import csv
import datetime
import io
import unicodedata

import openpyxl
import pytest

from errors import raises_code
from layouts import read_manifest
from mome.base.errors import InputError
from mome.base.progress import log
from mome.config.params import load_settings
from mome.datasets import sheets
from mome.datasets.requests.reading import match_request
from mome.datasets.tables import manifest_rows
from mome.study.presets import preset_text
from own import photo, workbook

KNOWN = {"0042", "007", "7", "Zoë Li", "Ng, Ann", "Bob"}
ASKED = ["0042", "007", "Zoë Li"]
TITLE = ["Removals, week 12; final"]

ENCODINGS = {
    "utf-8": lambda text: text.encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16, big end": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old mac lines": lambda text: text.replace("\n", "\r").encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
}
LAYOUTS = {
    "clean": lambda head, rows: [head, *rows],
    "no header": lambda head, rows: rows,
    "title": lambda head, rows: [TITLE, [], head, *rows],
    "capitals": lambda head, rows: [[cell.upper() for cell in head], *rows],
    "blank rows": lambda head, rows: [[], head, [""] * len(head), *rows, [], [" "]],
    "spaces": lambda head, rows: [[f" {cell}\u00a0 " for cell in row] for row in (head, *rows)],
    "duplicates": lambda head, rows: [head, *rows, *rows[::-1]],
    "more columns": lambda head, rows: [
        ["Date", *head, "Note"],
        *(["1 May", *r, "a; b, c"] for r in rows),
    ],
}


def saved(folder, rows):
    """The rows as xlsx, and as text with each delimiter in each encoding."""
    yield workbook(folder / "list.xlsx", rows)
    for delimiter in ",;\t":
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
        for encode in ENCODINGS.values():
            (folder / "list.csv").write_bytes(encode(text.getvalue()))
            yield folder / "list.csv"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_request_in_every_form(tmp_path, layout):
    for file in saved(tmp_path, LAYOUTS[layout](["identity"], [[name] for name in ASKED])):
        assert match_request(file, KNOWN) == ASKED, file.read_bytes()


def manifest(file):
    return [(i.path, i.identity, i.camera, i.role) for i in read_manifest(file)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_manifest_in_every_form(tmp_path, layout):
    rows = [[f"{name}/a [1].png", name, "1"] for name in sorted(KNOWN)]
    for path, *_ in rows:
        photo(tmp_path / path, path)
    for file in saved(tmp_path, LAYOUTS[layout](["path", "identity", "camera"], rows)):
        assert manifest(file) == [(*row, "train") for row in rows], file.read_bytes()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_params_in_every_form(tmp_path, encoding):
    text = preset_text("custom", ["data.root=[2024] fotos #2: all", 'split.absent=["0042"]'])
    (tmp_path / "params.yaml").write_bytes(ENCODINGS[encoding](text + "\n# Zoë  \n\n"))
    settings = load_settings(tmp_path / "params.yaml")
    assert settings.data.root == "[2024] fotos #2: all"
    assert settings.split.absent == ["0042"]


def test_yaml_may_not_take_an_absent_identity_for_a_number():
    with pytest.raises(InputError, match="in quotes"):
        preset_text("custom", ["split.absent=[0042]"])


@pytest.mark.parametrize(
    ("text", "people"),
    [
        ("Ng, Ann\nBob\n", ["Bob", "Ng, Ann"]),
        ("sep=;\nname;why\nBob;moved, asked\n", ["Bob"]),
        ('"Bob" \n="0042"\n', ["0042", "Bob"]),
        ("Bob;2026-05-01;bob@example.invalid\n", ["Bob"]),
        ("ID,Name\n1001,Bob\n1002,Zoë Li\n", ["Bob", "Zoë Li"]),
        ('Person_ID\n"7"\n', ["7"]),
        ("ID,Full Name\n1,Bob\n", ["Bob"]),
        ("7\n0042\n", ["0042", "7"]),
    ],
)
def test_other_ordinary_requests(tmp_path, text, people):
    (tmp_path / "request.csv").write_text(text, encoding="utf-8")
    assert match_request(tmp_path / "request.csv", KNOWN) == people


@pytest.mark.parametrize(
    ("text", "code", "named"),
    [
        ("", "request-empty", []),
        ("Removals\nidentity\n\n", "request-empty", []),
        ("Zoe Lie\nBob\n", "unknown-name", ["`identity`", "Zoë Li"]),
        ("Zoe Lie\nidentity\nBob\n", "unread-name", ["line 1"]),
        ("Bob\nname\n007\n", "unread-name", ["line 1"]),
        ("7\n", "lost-zeros", ["007 or 7"]),
        ("id,person_id\n007,0042\n", "ambiguous-column", ["id or person_id"]),
        ("id,badge\n007,0042\n", "unread-name", ["id or badge"]),
        ("identity,\nBob,Zoë Li\n", "extra-values", []),
        ("name,why\n,moved\nBobb,\n", "blank-row", ["Bobb", "line 2"]),
        ("Bob,Zoe Lie\n", "extra-values", []),
        ("id,name\n7,Someone Else\n", "ambiguous-column", ["id or name"]),
        ("name,why\n,moved\nBob,\n", "blank-row", ["line 2"]),
        ("Bobb\nZoe\n42\n", "unknown-name", ["Bobb", "Zoe", "0042"]),
    ],
)
def test_a_doubtful_request_stops(tmp_path, text, code, named):
    (tmp_path / "request.csv").write_text(text, encoding="utf-8")
    with raises_code(code, "request.csv", *named):
        match_request(tmp_path / "request.csv", KNOWN)


def test_what_a_spreadsheet_does_to_numbers(tmp_path):
    file = tmp_path / "request.xlsx"
    assert match_request(workbook(file, [[42], ["7"]]), KNOWN) == ["0042", "7"]
    for cell, code, named in [
        (7, "lost-zeros", "007 or 7"),
        (datetime.date(2026, 1, 2), "garbled-cell", "line 2"),
        (10**17, "garbled-cell", "line 2"),
        ("=B1", "garbled-cell", "line 2"),
    ]:
        with raises_code(code, named):
            match_request(workbook(file, [["Bob"], [cell]]), KNOWN)
    book = openpyxl.load_workbook(workbook(file, [[None, 7]]))
    book.active["B1"].number_format = "000"
    book.save(file)
    assert match_request(file, KNOWN) == ["007"]


def test_a_twin_that_stays_is_pointed_out(tmp_path):
    said = []
    (tmp_path / "request.csv").write_text('"7"\n')
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log, "warning", said.append)
        assert match_request(tmp_path / "request.csv", KNOWN) == ["7"]
    assert "not '007'" in said[0]


def test_nobody_is_missed_on_another_sheet(tmp_path):
    file = tmp_path / "request.xlsx"
    assert match_request(workbook(file, [["Read me"]], People=[["Bob"]]), KNOWN) == ["Bob"]
    with raises_code("unread-name", "May"):
        match_request(workbook(file, [["Bob"]], May=[["Zoe Lie"]]), KNOWN)


@pytest.mark.parametrize(
    ("rows", "code", "named"),
    [
        ([["a.png", 42], ["b.png", "0042"]], "lost-zeros", ["0042"]),
        ([["a.png", "x"], ["a.png", "y"]], "clashing-rows", ["lines 2 and 3"]),
        ([["a.png", ""], ["", "y"]], "bad-row", ["line 2", "line 3"]),
        ([["a.png", "x", "spare"]], "unknown-role", ["spare"]),
        ([["a.png", "x", "train"], ["b.png", "x", ""]], "bad-row", ["line 3", "role"]),
        ([["a.png", "x", "train"], ["b.png", "y", "query"]], "missing-role", ["gallery"]),
    ],
)
def test_a_doubtful_manifest_stops(tmp_path, rows, code, named):
    (tmp_path / "a.png").touch()
    (tmp_path / "b.png").touch()
    with raises_code(code, *named):
        manifest(workbook(tmp_path / "list.xlsx", [["path", "identity", "role"], *rows]))


def test_a_manifests_paths_as_other_systems_write_them(tmp_path):
    inside, outside = photo(tmp_path / "m/x/a.png", "a"), photo(tmp_path / "b.png", "b")
    rows = [["x\\a.png", "x"], [str(inside), "x"], ["./x/a.png", "x"], [str(outside), "y"]]
    images = manifest(workbook(tmp_path / "m/list.xlsx", rows))
    assert [path for path, *_ in images] == ["../b.png", "x/a.png"]


def test_roles_under_another_heading(tmp_path):
    (tmp_path / "train.png").touch()
    rows = [
        ["image_path", "name", "split"],
        *([f"{r}.png", "x", r] for r in ("train", "query", "gallery")),
    ]
    assert [role for *_, role in manifest(workbook(tmp_path / "m.xlsx", rows))] == [
        "gallery",
        "query",
        "train",
    ]


def test_a_whole_frame_is_never_taken_for_the_person_in_its_box(tmp_path):
    file = workbook(tmp_path / "m.xlsx", [["path", "identity", "bbox"], ["a.png", "x", "1 1 4 4"]])
    with raises_code("boxes-outside-study", file):
        manifest_rows(file, [])


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    (tmp_path / "request.txt").write_text("Bob\n" * (sheets.MOST_ROWS + 1))
    with raises_code("table-too-large", "2,000,000"):
        match_request(tmp_path / "request.txt", KNOWN)
    monkeypatch.setattr(sheets, "MOST_ROWS", 2)
    with raises_code("table-too-large", "2 rows"):
        match_request(workbook(tmp_path / "request.xlsx", [["Bob"]] * 3), KNOWN)

"""A request is read as its author meant, or the run stops."""

import csv
import datetime
import io
import json

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.comments import Comment
from openpyxl.styles import Font

from errors import assert_said, raises_code
from inprocess import make
from layouts import read_manifest
from mome.base.errors import InputError
from mome.base.files import read_text
from mome.datasets.requests.reading import match_request
from own import SMALL, change, photos, workbook

NUMBERED = [f"{number:04d}" for number in range(1, 24)]
NAMED = ["alice", "bob", "carol", "user07", "user08", "May", "Zoë Li", "3.1", "3.10", "17", "P017"]
FORM = [["ID", "Email", "Badge"], [1, "a@example.invalid", 17], [2, "b@example.invalid", 23]]


def written(folder, text):
    (folder / "request.csv").write_text(text, encoding="utf-8")
    return folder / "request.csv"


@pytest.mark.parametrize(
    ("known", "text", "code", "named"),
    [
        (
            NUMBERED,
            "ID,Email,Badge\n0001,a@b.invalid,17\n0002,b@b.invalid,99\n",
            "unread-name",
            "0017",
        ),
        (
            [*NUMBERED, "1", "2"],
            'ID,Email\n"1",a@b.invalid\n"2",b@b.invalid\n',
            "row-numbers",
            "split.column",
        ),
        (["2", "3"], "ID,Badge\n2,B-17\n3,B-23\n", "row-numbers", "split.column"),
        (NUMBERED, "identity,No\n0007,12\n0009,17\n", "unread-name", "0012"),
        (NUMBERED, "identity,note\n0001,0010-0012\n", "unread-name", "0010, 0012"),
        (["alice", "李明"], "identity,note\nalice,还有李明也要删除\n", "unread-name", "李明"),
        (NAMED, "identity,photo\nalice,IMG_0001\n", "unread-name", "IMG_0001"),
        (NUMBERED, "identity,identity 2\n0017,1\n0018,2\n", "unread-name", "0001"),
        (NUMBERED, "identity,note\n0001,also 0017\n", "unread-name", "0017"),
        (NUMBERED, 'identity,with\n0001,"17, 18"\n', "unread-name", "0017, 0018"),
        (NAMED, 'identity,reason\nalice,left\nbob,"\ncarol,"\n', "stray-quote", "line 3"),
        (NAMED, 'identity,reason\nbob,"left\ncarol,is 6"\n', "unread-name", "carol"),
        (NAMED, "identity,identity 2\nalice,bob\n", "unread-name", "bob"),
        (NAMED, "identity,identity 2\nalice,Carrol\n", "unread-name", "carol"),
        (NAMED, "identity,path\nuser07,user07/a.jpg\n", "unread-name", "user07/a.jpg"),
        (NAMED, "identity,album\nuser07,user07/2023\n", "unread-name", "user07/2023"),
        (NAMED, "identity,note\nalice,and her friend Zoe Li too\n", "unread-name", "Zoë Li"),
        (NAMED, "identity,for\nalice,bob@example.invalid\n", "unread-name", "bob"),
        (NAMED, "identity,bob\nalice,\n", "unread-name", "header"),
        (NAMED, "Remove carol and these\nidentity\nalice\n", "unread-name", "line 1"),
        (NAMED, "identity\n3.1\n", "lost-zeros", "3.1 or 3.10"),
        (["7", "007"], "identity,phone\n7,0123456\n", "lost-zeros", "007 or 7"),
        (["1000", "1e3"], "identity\n1000\n", "lost-zeros", "1000 or 1e3"),
    ],
)
def test_whatever_could_name_someone_else_stops_it(tmp_path, known, text, code, named):
    with raises_code(code, "request.csv", named):
        match_request(written(tmp_path, text), known)


@pytest.mark.parametrize(
    ("known", "text", "people"),
    [
        (NUMBERED, "No,identity,date\n4,0017,2026-05-01\n6,0023,3 May 2026\n", ["0017", "0023"]),
        (NUMBERED, "ID,identity,at\n1,0017,1/5/26 10:12\n2,0023,May 3\n", ["0017", "0023"]),
        (NUMBERED, "identity,on\n0003,2024-03-05T10:11:12.013+01:00\n", ["0003"]),
        (NUMBERED, "Request,identity,Date\n6,0003,5/3\n2,0004,5. März\n", ["0003", "0004"]),
        (NAMED, 'identity,why\nalice,"\nPlease delete me.\nalice"\n', ["alice"]),
        (NUMBERED, ",identity\n0,0017\n1,0023\n", ["0017", "0023"]),
        (NUMBERED, "identity,why,ticket\n0003,GDPR Art. 17,REQ-0012\n", ["0003"]),
        (NUMBERED, "identity,phone\n0003,+44 20 0012 0013\n", ["0003"]),
        (NAMED, "identity,name,mail,on\nalice,Alice,alice@example.invalid,1 May\n", ["alice"]),
        (NAMED, 'identity,why\nalice,"moved to\nLyon, France"\nbob,\n', ["alice", "bob"]),
        (NAMED, "identity,handler\nuser07,user99\n", ["user07"]),
        (NAMED, 'identity\n"3.1"\n', ["3.1"]),
        (NAMED, "identity\n3.10\n", ["3.10"]),
    ],
)
def test_what_names_nobody_else_does_not(tmp_path, known, text, people):
    assert match_request(written(tmp_path, text), known) == people


def dressed(path, dress):
    book = openpyxl.load_workbook(workbook(path, [["identity"], ["alice"], [17]]))
    dress(book.active)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("dress", "code", "named"),
    [
        (lambda sheet: setattr(sheet.row_dimensions[3], "hidden", True), "hidden-row", "line 3"),
        (lambda sheet: setattr(sheet.row_dimensions[2], "height", 0.1), "hidden-row", "line 2"),
        (
            lambda sheet: setattr(sheet.column_dimensions["A"], "hidden", True),
            "hidden-row",
            "line 2",
        ),
        (lambda sheet: setattr(sheet["A2"], "font", Font(strike=True)), "hidden-row", "line 2"),
        (lambda sheet: setattr(sheet["A2"], "font", Font(color="FFFFFF")), "hidden-row", "line 2"),
        (lambda sheet: setattr(sheet["A2"], "number_format", ";;;"), "hidden-row", "line 2"),
        (lambda sheet: setattr(sheet["A3"], "number_format", '"P"000'), "garbled-cell", "P017"),
        (
            lambda sheet: setattr(sheet["A3"], "number_format", '[<9]0;"P"000'),
            "garbled-cell",
            "line 3",
        ),
        (lambda sheet: setattr(sheet["A2"], "number_format", '@" 2"'), "garbled-cell", "alice 2"),
        (
            lambda sheet: setattr(sheet["A2"], "comment", Comment("no: bob", "")),
            "unread-name",
            "bob",
        ),
    ],
)
def test_what_is_read_must_be_on_show(tmp_path, dress, code, named):
    assert match_request(dressed(tmp_path / "a.xlsx", lambda _: None), NAMED) == ["17", "alice"]
    with raises_code(code, named):
        match_request(dressed(tmp_path / "b.xlsx", dress), NAMED)


def test_a_column_settles_the_other_columns_and_no_more(tmp_path):
    staff = [["Number", "Desk"], ["0001", "A"]]
    form = workbook(tmp_path / "form.xlsx", FORM, Staff=staff)
    assert match_request(form, NUMBERED, "badge") == ["0017", "0023"]
    with raises_code("no-such-column", "Pass"):
        match_request(workbook(form, FORM), NUMBERED, "Pass")
    with raises_code("unread-name", "June"):
        match_request(workbook(form, FORM, June=[["More"], ["0005"]]), NUMBERED, "Badge")
    with raises_code("unread-name", "carol"):
        match_request(written(tmp_path, 'a,b\nbob,"x\ncarol,y"\n'), NAMED, "a")


def test_a_forms_export_stops_until_its_column_is_named(cli, tmp_path):
    root = make(tmp_path, "custom", *SMALL, "split.request=form.xlsx")
    photos(root / "data/photos", NUMBERED, shots=2)
    workbook(root / "form.xlsx", FORM)
    for command in (["check"], ["purge", "--yes", "--sources"]):
        assert_said(cli(*command, cwd=root), 2, "unread-name", "split.column", "0017")
    change(root, "split.column=Badge")
    assert json.loads(cli("check", "--json")[1])["forgotten"]["people"] == {"0017": 2, "0023": 2}


@pytest.mark.parametrize("rows", ['a.png,x,"\nb.png,y,"', 'a.png,x,"tall\nb.png,y,6"'])
def test_a_stray_quote_takes_no_row_from_a_manifest(tmp_path, rows):
    (tmp_path / "a.png").touch()
    with pytest.raises(InputError, match="line 2"):
        read_manifest(written(tmp_path, f"path,identity,note\n{rows}\n"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["Zoë\n", "Élodie", "Þór\nÉÈÀÙ", "Zoë Li\u00a0\nMüller\n", ""])
def test_a_few_names_are_enough_to_decode(tmp_path, text, encoding):
    (tmp_path / "list").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "list") == text


POPULATIONS = [NUMBERED, NAMED, [str(n) for n in range(1, 12)], ["7", "007", "Ng, Ann", "o'neil"]]
PLAIN_HEADINGS = ["identity", "Identity:", "ID", "name", "person_id"]


@st.composite
def requests(draw):
    """Everyone known, those who ask, and rows that mean just them to whoever reads the file."""
    known = draw(st.sampled_from(POPULATIONS))
    asked = draw(st.lists(st.sampled_from(known), min_size=1, max_size=4, unique=True))
    split = draw(st.integers(1, len(asked)))
    first, second = asked[:split], asked[split:]
    beside = {
        "No": range(1, 9),
        "Date": [datetime.date(2026, 5, day) for day in range(1, 9)],
        "Reason": draw(st.lists(st.sampled_from(["left", '"', '"x', 'y"', "a; b"]), min_size=8)),
        "Desk": draw(st.permutations(range(1, 30))),
    }
    columns = {
        name: beside[name] for name in draw(st.sets(st.sampled_from(sorted(beside))).map(sorted))
    }
    form = draw(st.booleans()) and not second
    heading = "Badge" if form else draw(st.sampled_from(PLAIN_HEADINGS))
    columns |= {heading: first} | ({"ID": range(1, 9)} if form else {})
    place = draw(st.sampled_from(["column", "sheet", "title"]))
    if second and place == "column":
        columns[f"{heading} 2"] = ["; ".join(second), *[""] * 8]
    order = draw(st.permutations(sorted(columns)))
    rows = [order, *([columns[name][row] for name in order] for row in range(len(first)))]
    if second and place == "title":
        rows.insert(0, second)
    return known, asked, rows, [[name] for name in second] * (place == "sheet")


def as_a_spreadsheet_would(cell):
    try:
        return float(cell) if isinstance(cell, str) else cell
    except ValueError:
        return cell


@settings(max_examples=400)
@given(requests(), st.data())
def test_any_request_gives_its_people_or_stops(tmp_path_factory, request_, data):
    known, asked, rows, more = request_
    if retyped := data.draw(st.booleans()):
        rows = [[as_a_spreadsheet_would(cell) for cell in row] for row in rows]
    folder = tmp_path_factory.getbasetemp()
    if more or data.draw(st.booleans()):
        book = openpyxl.load_workbook(file := workbook(folder / "any.xlsx", rows, More=more))
        if stranger := data.draw(st.sampled_from([None, *sorted(set(known) - set(asked))])):
            book.active.append([stranger] * len(rows[-1]))
            book.active.row_dimensions[book.active.max_row].hidden = True
        book.save(file)
    else:
        delimiter, text = data.draw(st.sampled_from(",;\t")), io.StringIO()
        cells = [[f"{c:g}" if isinstance(c, float) else str(c) for c in row] for row in rows]
        if retyped or any(delimiter in name for name in asked):
            csv.writer(text, delimiter=delimiter).writerows(cells)
        else:  # by hand, with no care for quotes
            text.write("\n".join(map(delimiter.join, cells)))
        encoding = data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
        (file := folder / "any.csv").write_bytes(text.getvalue().encode(encoding))
    try:
        people = match_request(file, known)
    except InputError:
        return
    assert people == sorted(asked)

"""A request may name single photos."""

import unicodedata
from pathlib import Path

import openpyxl
import pytest

from errors import raises_code
from mome.datasets.manifest import ImageRecord
from mome.datasets.names import Known
from mome.datasets.requests.reading import match_request, read_known_request
from mome.service.ledger import Ledger
from mome.service.photos import add_photos_to_ledger, digests_with_overlaps, match_photos
from own import workbook

ROOT = Path("/srv/photos")
ZOE = unicodedata.normalize("NFD", "Zoë/a, b.jpg")
PATHS = ["1.jpg", "alice/1.jpg", "alice/2.jpg", "bob/1.jpg", "bob/photos/alice/1.jpg", ZOE]
IMAGES = [ImageRecord(path, f"digest of {path}", path.split("/")[0], "") for path in PATHS]
KNOWN = Known({image.identity for image in IMAGES})


def read(file, text=None, column=None, images=IMAGES, ledger=None):
    if text is not None:
        file.write_text(text, encoding="utf-8")
    request = read_known_request(file, KNOWN, column, photos=True)
    photos = match_photos(request, images, ROOT, ledger)
    return sorted(request.names), sorted(photo.path for photo in photos)


@pytest.mark.parametrize(
    ("text", "people", "photos"),
    [
        ("path\nalice/1.jpg\nalice/1.jpg\n", [], ["alice/1.jpg"]),
        ("Removals\n\nNo;Path;Date\n1;./bob/1.jpg;3 May 2026\n", [], ["bob/1.jpg"]),
        ("path\nD:\\all\\photos\\alice\\2.jpg\n", [], ["alice/2.jpg"]),
        ("path\n/srv/photos/alice/1.jpg\n../photos/1.jpg\n", [], ["1.jpg", "alice/1.jpg"]),
        ("path\nbob/photos/alice/1.jpg\n", [], ["bob/photos/alice/1.jpg"]),
        ('path\n"Zoë/a, b.jpg\u200b"\n', [], [ZOE]),
        ("identity,path\nbob,\n,alice/2.jpg\n", ["bob"], ["alice/2.jpg"]),
        ("path,name\nalice/2.jpg\n,bob\n", ["bob"], ["alice/2.jpg"]),
    ],
)
def test_a_row_with_a_path_and_no_identity_is_a_photo(tmp_path, text, people, photos):
    assert read(tmp_path / "request.csv", text) == (people, photos)


@pytest.mark.parametrize(
    ("text", "code", "named"),
    [
        ("alice/1.jpg\n", "unknown-name", "`path`"),
        ("path\n", "request-empty", "path"),
        ("path\ncarol/1.jpg\n", "unknown-photo", "line 2: 'carol/1.jpg'"),
        ("path\nbackup/alice/1.jpg\n", "unknown-photo", "backup/alice/1.jpg"),
        ("path\n2.jpg\n", "unknown-photo", "alice/2.jpg"),
        ("path\nAlice/2.JPG\n", "unknown-photo", "alice/2.jpg"),
        ("path\nalice\n", "unknown-photo", "`identity`"),
        ("path\nalice/1.jpg,alice/2.jpg\n", "extra-values", "line 2"),
        ("path,why\n,moved\nalice/1.jpg,\n", "blank-row", "line 2"),
        ("path,also\nalice/1.jpg,alice/2.jpg\n", "unread-name", "alice/2.jpg"),
        ("path,note\nalice/1.jpg,and all of bob\n", "unread-name", "bob"),
    ],
)
def test_what_is_in_doubt_stops(tmp_path, text, code, named):
    with raises_code(code, named):
        read(tmp_path / "request.csv", text)


def test_the_column_settles_a_row_with_both(tmp_path):
    file, text = tmp_path / "request.csv", "identity,path\nalice,alice/1.jpg\n"
    with raises_code("unread-name", "identity or path"):
        read(file, text)
    assert read(file, column="path") == ([], ["alice/1.jpg"])
    assert read(file, column="identity") == (["alice"], [])


def test_a_workbooks_photo_must_be_on_show_and_is_never_skipped(tmp_path):
    file = workbook(tmp_path / "request.xlsx", [["path"], ["alice/1.jpg"], ["bob/1.jpg"]])
    assert read(file) == ([], ["alice/1.jpg", "bob/1.jpg"])
    with raises_code("photos-not-accepted"):
        match_request(file, KNOWN.names)
    book = openpyxl.load_workbook(file)
    book.active.row_dimensions[3].hidden = True
    book.save(file)
    with raises_code("hidden-row", "line 3"):
        read(file)


def test_the_ledger_knows_a_photo_by_its_bytes_and_remembers_its_path(tmp_path):
    ledger, photo = Ledger.empty(), IMAGES[1]
    copy = photo._replace(path="bob/copy.jpg", identity="bob")
    add_photos_to_ledger(ledger, [photo], [*IMAGES, copy])
    assert [image for image in (*IMAGES, copy) if ledger.covers(image)] == [photo, copy]
    assert not ledger.covers(photo._replace(sha256="a new photo at that path"))
    assert "alice" not in ledger.content.model_dump_json()
    left = [image for image in IMAGES if image != photo]
    assert read(tmp_path / "a.csv", "path\nalice/1.jpg\n", images=left, ledger=ledger) == ([], [])
    ledger.remove(["alice/1.jpg"])
    assert not ledger.entries


def test_a_frame_names_its_crops_and_a_crop_takes_those_that_overlap_it(tmp_path):
    boxes = ["f.jpg@x0y0w9h9", "f.jpg@x5y5w9h9", "f.jpg@x50y0w9h9", "g.jpg@x0y0w9h9"]
    crops = [ImageRecord(f"{box}.bmp", str(at), f"p{at}", "") for at, box in enumerate(boxes)]
    assert read(tmp_path / "a.csv", "path\nf.jpg\n", images=crops)[1] == sorted(
        crop.path for crop in crops[:3]
    )
    assert digests_with_overlaps(crops[:1], crops) == {"0", "1"}

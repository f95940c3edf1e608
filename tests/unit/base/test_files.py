import codecs

import pytest

from errors import raises_code
from mome.base.files import decode_text

NAMES = ["Zoë Li\n0042\n", "é\n", "Müller,José\n" * 400, "0042\n" * 400 + "Åsa\n"]


@pytest.mark.parametrize("text", NAMES, ids=range(len(NAMES)))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_reads_the_same_however_it_was_saved(text, encoding):
    assert decode_text(text.replace("\n", "\r\n").encode(encoding), "list.csv") == text


def test_big_endian_utf_16_is_read():
    assert decode_text(codecs.BOM_UTF16_BE + "李明\n".encode("utf-16-be"), "list.csv") == "李明\n"


@pytest.mark.parametrize("raw", ["Zoë\n".encode("utf-16-le"), b"PK\3\4\0\0"])
def test_bytes_of_no_certain_encoding_stop(raw):
    with raises_code("not-text", "list.csv"):
        decode_text(raw, "list.csv")

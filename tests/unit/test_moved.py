"""Every public name of release 0.2.0 is still there, and takes the arguments that it took."""

import inspect
from functools import reduce
from importlib import import_module
from unittest import mock

import pytest

from mome.base.files import digest_text
from mome.engine.source import reach
from workspace import RELEASED

LINES = (RELEASED / "0.2.0/names.txt").read_text().splitlines()


def test_every_name_imports_with_its_arguments():
    broken = []
    for module, *entries in map(str.split, LINES):
        for entry in entries:
            name, _, listed = entry.removesuffix(")").partition("(")
            found = reduce(
                lambda own, part: getattr(own, part, None), name.split("."), import_module(module)
            )
            if found is None:
                broken.append(f"{module}.{name}")
            elif listed:
                now = [one for one in inspect.signature(found).parameters if one != "self"]
                if [one for one in now if one in listed.split(",")] != listed.split(","):
                    broken.append(f"{module}.{entry} is now {now}")
    assert not broken, broken


def test_an_old_name_is_the_same_object_and_can_be_patched(monkeypatch):
    from mome.data import sheets
    from mome.files import digest_text as old

    monkeypatch.setattr(sheets, "MOST_ROWS", 2)
    assert (old, import_module("mome.datasets.sheets").MOST_ROWS) == (digest_text, 2)
    monkeypatch.undo()
    with mock.patch("mome.data.sheets.MOST_ROWS", 3):
        assert import_module("mome.datasets.sheets").MOST_ROWS == 3
    assert sheets.MOST_ROWS == 2_000_000
    assert import_module("mome.pipeline.study").Study is import_module("mome.study.study").Study
    with pytest.raises(ModuleNotFoundError):
        import_module("mome.data.nothing")


def test_a_key_follows_old_names_and_exports(tmp_path):
    (script := tmp_path / "own.py").write_text(
        "import mome\nfrom mome.data.split import FULL\nmome.attach\n"
    )
    assert {"mome.deletion.split", "mome.moved", "mome.switch.attach"} <= reach(
        [script]
    ).modules.keys()

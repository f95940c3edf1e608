"""Folders as users have them, and what `mome check` makes of them."""

import json
import shutil
import struct
import unicodedata
import zlib

import numpy as np
import pytest
from PIL import Image

from errors import raises_code
from inprocess import make
from mome.datasets.decode import decode
from mome.datasets.folders import read_folders
from mome.datasets.splits.holdout import held_out_roles
from own import PEOPLE, SMALL, photo, photos, request
from toys import image


@pytest.fixture
def study(tmp_path):
    root = make(tmp_path / "a [study]", "custom", *SMALL)
    photos(root / "data/photos")
    request(root, "007", "Zoë Li")
    return root


def test_a_folder_is_an_identity_whatever_it_holds(tmp_path):
    root = tmp_path / "photos"
    decomposed = unicodedata.normalize("NFD", "Zoë Li")
    for name in ["007/A.JPG", "7/2024/b (1).webp", f"{decomposed}/c.png", "loose.png"]:
        photo(root / name, name)
    for name in ["7/Thumbs.db", "7/.DS_Store", "7/._b.png", "7/notes.txt", "__MACOSX/7/b.png"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / "linked").symlink_to(photo(tmp_path / "away/d.png", "d").parent)
    (root / "7/loop").symlink_to(root)
    (root / "7/sister").symlink_to(root / "007")
    problems = []
    images = [(record.identity, record.path) for record in read_folders(root, problems)]
    assert not problems
    assert images == [
        ("007", "007/A.JPG"),
        ("7", "7/2024/b (1).webp"),
        ("Zoë Li", f"{decomposed}/c.png"),
        ("linked", "linked/d.png"),
    ]


def test_folders_may_give_roles_and_are_never_taken_for_people(tmp_path):
    for name in ["train/a/1.png", "query/b/1.png", "gallery/b/2.png"]:
        photo(tmp_path / name, name)
    images = {(record.identity, record.role) for record in read_folders(tmp_path, [])}
    assert images == {("a", "train"), ("b", "query"), ("b", "gallery")}
    photo(tmp_path / "spare/c/1.png", "c")
    with raises_code("unknown-role", "spare"):
        read_folders(tmp_path, [])


def test_every_kind_of_image_decodes_to_the_same_picture(tmp_path):
    grey = np.repeat(np.linspace(20, 230, 32), 16).reshape(32, 16).astype(np.uint8)
    upright, turned = Image.fromarray(grey), Image.Exif()
    turned[0x0112] = 6
    deep = grey.astype(np.uint16) * 257
    for name, picture, options in [
        ("grey.png", upright, {}),
        ("deep.png", Image.fromarray(deep), {}),
        ("deep.tif", Image.fromarray(deep.astype(np.int32)), {}),
        ("alpha.png", upright.convert("RGBA"), {}),
        ("palette.png", upright.convert("P"), {"transparency": 255}),
        ("print.JPG", upright.convert("CMYK"), {"quality": 95}),
        ("large.webp", upright.resize((64, 200)), {"lossless": True}),
        ("turned.jpg", upright.rotate(90, expand=True), {"exif": turned, "quality": 95}),
        ("plain.bmp", upright, {}),
        ("palette.gif", upright, {}),
        ("colour.avif", upright.convert("RGB"), {"quality": 95}),
        ("turned.avif", upright.rotate(90, expand=True), {"exif": turned, "quality": 95}),
    ]:
        picture.save(file := tmp_path / name, **options)
        pixels = decode(file.read_bytes(), file, 32, 16)
        assert np.abs(pixels - grey[..., None].astype(int)).max() <= 4, name


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    content = bytearray(photo(tmp_path / "a.png", "a").read_bytes())
    content[16:24] = struct.pack(">II", 20_000, 20_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with raises_code("image-too-large", "178,956,970"):
        decode(bytes(content), tmp_path / "a.png", 8, 8)


def test_the_test_draw_is_each_identitys_own():
    everyone = [image(f"p{p}", shot)._replace(camera="") for p in range(200) for shot in range(8)]
    roles = held_out_roles(everyone, 0.1, 1)
    assert 10 * 8 <= len(roles) <= 30 * 8
    assert list(roles.values()).count("query") == len(roles) // 4
    fewer = held_out_roles(everyone[800:], 0.1, 1)
    assert fewer == {i.path: roles[i.path] for i in everyone[800:] if i.path in roles}
    assert len(held_out_roles(everyone[:24], 0.01, 1)) == 16
    assert not held_out_roles(everyone[::8], 0.5, 1), "one image each leaves nothing to find"


def test_check_shows_who_will_be_forgotten(cli, study):
    root = study / "data/photos"
    photo(root / "alone/1.png", "alone")
    shutil.copyfile(root / "007/0.png", root / "7/copy.png")
    status, out, warnings = cli("check", "--json", cwd=study)
    counts = json.loads(out)
    assert status == 0
    assert counts["forgotten"]["people"] == {"007": 4, "Zoë Li": 4}
    assert counts["forgotten"]["copies"] == ["7/copy.png"]
    assert "7/copy.png" in warnings
    kept = sum(counts[role]["images"] for role in ("retain", "query", "gallery"))
    assert kept == 4 * (len(PEOPLE) - 2) + 1
    assert counts["query"]["identities"] >= 2
    assert "Zoë Li" in cli("check")[1]
    assert not (study / "ledger").exists()


def test_check_lists_every_problem_in_one_pass(cli, study):
    broken = sorted(study.glob("data/photos/p*/*.png"))[:30]
    for file in broken:
        file.write_bytes(b"")
    request(study, "007", "Zoe Lee", "nobody")
    params = study / "params.yaml"
    params.write_text(params.read_text().replace("pretrained: null", "pretrained: grecord.pth"))
    status, _, error = cli("check", cwd=study)
    assert status == 2
    assert error.count("error: ") == 1
    for expected in [*map(str, broken), "'Zoe Lee'", "'nobody'", "grecord.pth"]:
        assert error.count(expected) == 1


def test_a_name_may_be_accepted_as_absent(cli, study):
    request(study, "007", "nobody")
    assert "split.absent" in cli("check", cwd=study)[2]
    cli("use", "custom", *(f"--set={setting}" for setting in [*SMALL, "split.absent=[nobody]"]))
    assert json.loads(cli("check", "--json")[1])["forgotten"]["people"] == {"007": 4, "nobody": 0}


def test_the_preset_requires_a_request(cli, tmp_path):
    cli("init", tmp_path, "--preset", "custom", "--set", "split.request=null")
    status, _, error = cli("check", cwd=tmp_path)
    assert status == 2
    assert "split.request is required" in error


def test_the_research_stages_come_and_go_and_no_edit_is_lost(cli, study):
    narrow, whole = ((study / name).read_text() for name in ("dvc.yaml", "workflow/research.yaml"))
    assert "stages/original.py" not in narrow
    assert "original" not in cli("check", cwd=study)[1]
    (study / "dvc.yaml").write_text(narrow + "# mine\n")
    assert cli("research")[0] == 0
    assert (study / "dvc.yaml").read_text() == whole
    assert (study / ".mome/replaced/1/dvc.yaml").read_text().endswith("# mine\n")
    assert "original" in cli("check")[1]
    assert cli("research", "--off")[0] == cli("upgrade")[0] == 0
    assert (study / "dvc.yaml").read_text() == narrow

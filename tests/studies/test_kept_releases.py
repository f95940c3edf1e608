"""A study's releases: kept, withdrawn, compared, and accounted for in a statement."""

import json
import re
import shutil

import pytest

import mome
from errors import assert_said, raises_code
from inprocess import build, make
from mome.datasets.manifest import read_list, with_role
from mome.service.kept_releases import Archive
from mome.service.ledger import Ledger
from mome.service.verify.record import verification_of
from own import SMALL, change, digest, photo, photos, request, retained, workbook
from workspace import RELEASED


def statuses(root):
    return [release["status"] for release in mome.releases(root)]


def statement(cli, name, folder):
    status, _, error = cli("statement", name, "-o", folder)
    assert status == 0, error
    return json.loads((folder / "statement.json").read_text())


def test_a_missing_request_is_never_taken_for_nobody(tmp_path, cli):
    root = make(tmp_path, "custom", *SMALL)
    photos(root / "data/photos")
    for name, code in (("data/request.csv", "request-missing"), ("null", "request-required")):
        change(root, f"split.request={name}")
        error = assert_said(cli("check"), 2, code)
    change(root, *(remedy.replace(": ", "=") for remedy in re.findall(r"`(split\..*?)`", error)))
    assert json.loads(cli("check", "--json")[1])["forgotten"]["people"] == {}
    cli("research")
    assert_said(cli("check"), 2, "no-forget-set")
    (root / "data/request.csv").write_text("path\n7/1.png")
    change(root, "split.request=data/request.csv")
    assert_said(cli("check"), 2, "no-forget-set")


def test_a_release_is_withdrawn_once_a_request_names_someone_it_saw(own, cli, tmp_path):
    copy, learnt = shutil.copytree(own / "results/release", tmp_path / "copy"), retained(own)[-1]
    ledger = (own / "ledger/ledger.json").read_bytes()
    assert [cli("releases", start)[0] for start in (digest(own)[:8], "0" * 8, "abc")] == [0, 2, 2]
    request(own, learnt)
    assert cli("releases", digest(own).upper())[0] == 1
    assert (own / "ledger/ledger.json").read_bytes() == ledger, "looking records nothing"
    assert_said(cli("embed", copy, "data/photos", "-o", "g.npz"), 2, "withdrawn-release")
    export = cli("export", own / "results/release", "-o", "c.onnx", cwd=tmp_path)
    assert_said(export, 2, "withdrawn-release")
    elsewhere = photos(tmp_path / "elsewhere", "ab")
    assert cli("embed", copy, elsewhere, "-o", "g.npz")[0] == 0, "outside any study"

    (own / "data/photos").rename(own / "data/unmounted")
    assert statuses(own) == ["withdrawn"]
    (own / "data/unmounted").rename(own / "data/photos")
    request(own, learnt, "a slip")
    assert cli("releases", digest(own), cwd=own)[0] == 2
    assert_said(cli("embed", copy, "data/photos", "-o", "g.npz"), 2, "cannot-tell", "a slip")
    request(own, "007")
    assert statuses(own) == ["withdrawn"], "embed recorded the request"
    assert cli("ledger", "remove", learnt)[0] == 0
    assert statuses(own) == ["current"]


def test_a_superseded_release_needs_nothing_but_its_archive(own, cli, tmp_path):
    first, learnt = digest(own), retained(own)
    photos(own / "data/photos", [f"new {number}" for number in range(12)])
    change(own, "split.test_fraction=0.4")
    assert_said(cli("check"), 0, "test-set-changed")
    build(own)
    queries = with_role(read_list(own / "results/split/42/roles.csv"), "query")
    out = cli("releases", "--compare")[1]
    assert "95% interval" in out
    assert "Few queries" in out
    assert "Few queries" in (own / "results/tables/main.md").read_text()
    old, new = mome.releases(own)
    fair = [query for query in queries if query.identity not in learnt]
    assert new["comparison"]["with"] == first
    assert new["comparison"]["queries"] == len(fair)
    assert f"{len(queries) - len(fair)} queries are left out" in out

    assert cli("gc", "--yes")[0] == cli("purge", "--yes")[0] == 0
    shutil.rmtree(own / ".mome")
    shutil.rmtree(own / "results")
    assert statuses(own) == ["superseded", "current"]
    assert cli("verify", old["path"])[0] == 0
    assert cli("bundle", "--release", old["path"], "-o", tmp_path / "bundle")[0] == 0


@pytest.mark.parametrize("whole", [False, True])
def test_what_was_deleted_by_hand_can_still_be_asked_for(own, cli, tmp_path, whole):
    person = retained(own)[-1]
    kept = shutil.copyfile(own / "data/photos" / person / "1.png", tmp_path / "1.png")
    for file in (own / "data/photos" / person).glob("*.png" if whole else "1.png"):
        file.unlink()
    build(own)
    assert statuses(own) == ["superseded", "current"]
    (own / "data/request.csv").write_text(
        f"identity\n{person}" if whole else f"path\n{person}/1.png"
    )
    assert statuses(own) == ["withdrawn", "current"]
    assert "core@42" not in build(own)
    assert cli("purge", "--yes")[0] == 0
    request(own, "007")
    shutil.copyfile(kept, own / "data/photos/7/back.png")
    assert "core@42" not in build(own), "it is known by its bytes"
    assert [release["path"] is None for release in mome.releases(own)] == [True, False]


def test_a_photo_leaves_a_manifest_and_a_head(own, cli, tmp_path):
    folder = own / "data/photos"
    rows = [
        [f"photos/{file.parent.name}/{file.name}", file.parent.name]
        for file in folder.glob("*/*.png")
    ]
    workbook(own / "data/list.xlsx", [["path", "identity"], *rows])
    change(own, "data.format=manifest", "data.root=data/list.xlsx")
    workbook(own / "data/request.csv", [["path"], [str(folder / "7/2.png")]])
    assert json.loads(cli("check", "--json")[1])["forgotten"]["photos"] == ["photos/7/2.png"]
    assert cli("purge", "--yes", "--sources")[0] == 0
    assert sorted(file.name for file in folder.glob("7/*")) == ["0.png", "1.png", "3.png"]
    build(own)
    assert "7/2.png" not in (own / "results/prepare/manifest.csv").read_text()

    joined = photos(tmp_path / "joined", list("abc"))
    cli("embed", "results/release", joined, "--by-folder", "-o", tmp_path / "f.npz")
    cli("head", "fit", tmp_path / "f.npz", "-o", "head", "--loss", "ridge")
    (tmp_path / "one.csv").write_text("path\na/0.png\n")
    assert mome.head.remove("head", request=tmp_path / "one.csv").rows == 1
    assert "entered" in cli("ledger", "show", "a/0.png")[1]


def test_a_statement_says_what_is_still_to_do(own, cli, tmp_path):
    name, out = "<b>&amp;", tmp_path / "out"
    (own / "data/photos" / retained(own)[-1]).rename(own / "data/photos" / name)
    (own / "results/prepare/manifest.csv").unlink()
    assert_said(cli("statement", name, "-o", out), 2, "not-in-ledger")
    assert cli("embed", "results/release", "data/photos", "--by-folder", "-o", "g.npz")[0] == 0
    first = digest(own)
    request(own, name)
    left = []
    for step in (
        lambda: None,
        lambda: cli("purge", "--yes"),
        lambda: build(own),
        lambda: cli("verify", "results/release"),
        lambda: cli("purge", "--yes", "--sources"),
    ):
        step()
        left.append(len(statement(cli, name, out)["outstanding"]))
        page = (out / "statement.html").read_text()
        assert ("is not finished" in page) == bool(left[-1])
        assert name not in page
    assert left == [5, 3, 2, 1, 0]
    (asked,) = statement(cli, name, out)["requests"]
    assert [release["digest"] for release in asked["withdrawn"]] == [first], (
        "under its earlier name"
    )
    assert asked["first_clean"]["digest"] == asked["verification"]["release"] == digest(own)
    photo(own / "data/photos" / name / "back.png", "from a backup")
    assert statement(cli, name, out)["requests"][0]["removed"]["source_photos"] is False
    assert_said(cli("statement", "007", "-o", out), 2, "folder-in-use")


def test_the_ledger_receipt_and_release_of_0_2_0_join_the_history(tmp_path, cli):
    root = make(tmp_path / "study", "custom", *SMALL, "split.request=null")
    shutil.copytree(RELEASED / "0.2.0/study/ledger", root / "ledger")
    shutil.copytree(RELEASED / "0.2.0/bundle/release", root / ".mome/store/release/entry/0")
    (root / ".mome/lists").mkdir()
    shutil.copytree(RELEASED / "0.2.0/bundle/images", root / "data/photos")
    shutil.copy(RELEASED / "0.2.0/bundle/retain.csv", root / ".mome/lists")
    receipt, (old,) = (root / "ledger/receipts/1.json").read_bytes(), mome.releases(root)
    assert old["digest"] == json.loads(receipt)["release"]
    assert old["status"] == "current"
    cli("check", cwd=root)
    (asked,) = statement(cli, "007", tmp_path / "out")["requests"]
    assert asked["entered"] == "2026-12-26"
    assert asked["first_clean"]["digest"] == old["digest"]

    build(root)
    shutil.rmtree(root / ".mome/store/release/entry")
    assert statuses(root) == ["superseded", "current"]
    assert mome.load(root / mome.releases(root)[0]["path"]).digest == old["digest"]
    change(root, "split.request=data/request.csv")
    request(root, "p1")
    assert cli("purge", "--yes")[0] == 0
    assert old["digest"] in json.loads((root / "ledger/receipts/2.json").read_text())["withdraw"]
    assert (root / "ledger/receipts/1.json").read_bytes() == receipt
    with raises_code("unknown-release"):
        mome.releases(root, "f" * 8)


def test_a_request_under_an_earlier_name_finds_the_renamed(own, cli):
    old = retained(own)[-1]
    (own / "data/photos" / old).rename(own / "data/photos/u123")
    build(own)
    request(own, old)
    change(own, f"split.absent=['{old}']")
    assert_said(cli("check"), 2, "relabelled-photo", "u123/0.png")
    request(own, old, "u123")
    assert cli("check")[0] == 0


def test_another_photo_at_a_purged_path_is_not_taken_for_it(own, cli):
    path = f"{retained(own)[-1]}/3.png"
    (own / "data/request.csv").write_text(f"path\n{path}")
    assert cli("purge", "--yes", "--sources")[0] == cli("check")[0] == 0
    new = photo(own / "data/photos" / path, "taken later")
    assert_said(cli("purge", "--yes", "--sources"), 2, "photo-replaced", path)
    assert new.exists()


def test_photos_beyond_a_link_are_not_said_to_be_gone(own, cli, tmp_path):
    (own / "data/photos").rename(tmp_path / "outside")
    (own / "data/photos").symlink_to(tmp_path / "outside")
    cli("purge", "--yes", "--sources")
    assert (tmp_path / "outside/Zoë Li/0.png").exists()
    said = statement(cli, "Zoë Li", tmp_path / "statement")
    assert "The source photos have not all been removed." in said["outstanding"]
    assert cli("verify", tmp_path / "statement", "--strict")[0] == 2


def test_verify_never_passes_a_release_that_may_be_withdrawn(own, cli, tmp_path):
    assert cli("bundle", "-o", tmp_path / "bundle")[0] == 0
    (tmp_path / "record").write_text(cli("verify", "results/release", "--json")[1])
    since = ("verify", "results/release", "--since", tmp_path / "record")
    assert cli(*since)[0] == 0
    assert verification_of(own, digest(own)).steps, "the real replay's record stays"
    request(own, retained(own)[-1])
    assert cli(*since, "--bundle", tmp_path / "bundle")[0] == 3
    request(own, retained(own)[-1], "misspelt")
    assert cli(*since)[0] == 2


def test_a_release_with_one_of_its_lists_gone_is_withdrawn(own):
    with Ledger.editing(own) as ledger:
        ledger.add_release(digest(own), ["0" * 64])
    assert statuses(own) == ["withdrawn"]


def test_a_users_own_releases_folder_keeps_its_files(own, caplog):
    shutil.rmtree(own / "releases")
    photo(own / "releases/mine.png", "mine")
    (own / "releases/.gitignore").write_text("mine\n")
    Archive(own).keep(own / "results/release")
    assert (own / "releases/.gitignore").read_text().startswith("mine\n*\n")
    assert "releases/mine.png" in caplog.text

"""A purge finds what the study wrote wherever it is, and admits to whatever it has to leave."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from errors import codes_in
from inprocess import build
from mome.base.copies import recorded_copies, temporary_folder
from mome.base.files import digest_file
from mome.engine.dvc import write_digest_files
from mome.engine.dvc_users import join_shared_cache
from mome.service.ledger import Ledger
from mome.service.purge.findings import Trace
from mome.study.study import Study
from own import change, contents, photo, request, retained


@pytest.fixture
def stated(cli, tmp_path):
    """Return what a new statement says was removed, and what it lists as outstanding."""

    def state(name):
        folder = tmp_path / "statements" / name
        status, _, error = cli("statement", name, "-o", folder)
        assert status == 0, error
        content = json.loads((folder / "statement.json").read_text())
        assert str(tmp_path) not in json.dumps(content)
        return content["requests"][0]["removed"], content["outstanding"]

    return state


def holding(folder, digest):
    """Return the files that list a photo, as every pack does beside its pixels."""
    return [
        name for name, content in contents(folder).items() if digest.encode() in (content or b"")
    ]


def move_out(path, folder):
    folder.mkdir(exist_ok=True)
    path.symlink_to(path.rename(folder / path.name))


@pytest.mark.parametrize(
    "moved",
    [
        ["results", ".mome", "logs", "releases"],
        ["results/split/42", ".mome/store", "results/prepare/images.pack"],
    ],
)
def test_folders_that_are_links_are_purged_and_other_files_there_stay(
    own, cli, stated, tmp_path, moved
):
    scratch, digest = tmp_path / "scratch", digest_file(own / "data/photos/007/1.png")
    for name in moved:
        move_out(own / name, scratch)
    others = [own / name / file for name in moved[:2] for file in ("notes.json", "a/b/data.bin")]
    for file in others:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text('{"whose": "a colleague"}')
    assert holding(scratch, digest)
    assert cli("purge", "--yes", "--sources")[0] == 0
    assert holding(scratch, digest) == []
    assert all(file.exists() for file in others)
    assert stated("007")[0]["built_files"]
    assert "core@42" not in build(own)


def test_a_missing_disk_is_outstanding_until_it_is_back(own, cli, stated, tmp_path):
    move_out(own / "results", tmp_path / "scratch")
    (tmp_path / "scratch").rename(tmp_path / "unmounted")
    status, _, error = cli("purge", "--yes", "--sources")
    assert status == 2
    assert "purge-unfinished" in codes_in(error)
    removed, outstanding = stated("007")
    assert not removed["built_files"]
    assert Trace.UNREACHABLE.value in outstanding
    (tmp_path / "unmounted").rename(tmp_path / "scratch")
    assert not stated("007")[0]["built_files"], "its packs are back"
    assert cli("purge", "--yes", "--sources")[0] == 0
    assert stated("007")[0]["built_files"]


def test_a_link_into_another_study_is_not_followed(own, cli, stated, tmp_path):
    other = shutil.copytree(own, tmp_path / "other")
    shutil.rmtree(own / "results/prepare")
    (own / "results/prepare").symlink_to(other / "results/prepare")
    before = contents(other)
    assert cli("purge", "--yes")[0] == 2
    assert contents(other) == before
    assert not stated("007")[0]["built_files"]


def test_a_statement_sees_a_model_that_came_back_after_the_purge(own, cli, stated, tmp_path):
    backup, person = shutil.copytree(own / "results/core", tmp_path / "backup"), retained(own)[-1]
    request(own, person)
    assert cli("purge", "--yes")[0] == 0
    assert stated(person)[0]["built_files"]
    shutil.copytree(backup, own / "results/core")
    assert not stated(person)[0]["built_files"]


def test_a_damaged_release_that_is_in_force_is_named_and_not_removed(own, cli):
    (weights,) = own.glob("releases/*/core.safetensors")
    weights.write_bytes(weights.read_bytes()[:100])
    before = contents(weights.parent)
    status, _, error = cli("purge", "--yes")
    assert status == 2
    assert f"{weights.parent.name}/core.safetensors" in error
    assert contents(weights.parent) == before


def share_cache(study, cache):
    """Put the study's packs in a cache outside it, as `dvc repro` would, and link to them."""
    (study / ".dvc/config.local").write_text(f"[cache]\ndir = {cache}\ntype = symlink\n")
    write_digest_files(Study(study))
    join_shared_cache(study)
    environment = os.environ | {"DVC_SITE_CACHE_DIR": str(cache.parent / "dvc-site")}
    command = [sys.executable, "-m", "dvc", "commit", "--force", "prepare", "split@42"]
    subprocess.run(command, cwd=study, env=environment, check=True, capture_output=True)
    assert (study / "results/prepare/images.pack").is_symlink()


def test_a_shared_cache_is_emptied_by_the_last_study_that_uses_it(own, cli, stated, tmp_path):
    cache, digest = tmp_path / "cache", digest_file(own / "data/photos/007/1.png")
    share_cache(own, cache)
    other = shutil.copytree(own, tmp_path / "other", symlinks=True)
    join_shared_cache(other)
    (foreign := cache / "files/md5/00" / ("0" * 30)).parent.mkdir(exist_ok=True)
    foreign.write_text("another project's")

    status, _, error = cli("purge", "--yes")
    assert status == 2
    assert str(other) in error
    assert (other / "results/prepare/images.pack").exists()
    assert not (own / "results/prepare/images.pack").is_symlink()
    removed, outstanding = stated("007")
    assert not removed["built_files"]
    assert Trace.SHARED.value in outstanding

    assert cli("purge", "--yes", cwd=other)[0] == 0
    assert holding(cache, digest) == []
    assert foreign.exists()
    assert (other / "results/split/42/retain.pack").exists()
    assert cli("purge", "--yes", cwd=own)[0] == 0
    assert stated("007")[0]["built_files"]


def test_a_shared_store_is_purged_and_another_studys_copy_is_outstanding(
    own, cli, stated, tmp_path
):
    store, person = tmp_path / "store", retained(own)[-1]
    change(own, f"cluster.store={store}", "core.recipe.lr=1e-3")
    other = shutil.copytree(own, tmp_path / "other")
    for study in (own, other):
        build(study)
    assert list(store.glob("*/core/*/record.json"))
    before = contents(other)
    request(own, person)
    assert cli("purge", "--yes")[0] == 2
    assert not list(store.glob("*/core/*/record.json"))
    assert contents(other) == before
    assert Trace.SHARED.value in stated(person)[1]
    request(other, person)
    assert cli("purge", "--yes", cwd=other)[0] == 0
    assert cli("purge", "--yes", cwd=own)[0] == 0
    assert stated(person)[0]["built_files"]


def test_galleries_and_bundles_are_found_outside_the_study(own, cli, stated, tmp_path):
    gallery, bundle, person = tmp_path / "out/g.npz", tmp_path / "out/bundle", retained(own)[-1]
    assert cli("embed", "results/release", "data/photos", "-o", gallery)[0] == 0
    assert cli("bundle", "-o", bundle)[0] == 0
    enrolled = set(np.load(gallery)["identity"])
    request(own, person)
    listing = json.loads(cli("inventory", "--json")[1])
    assert listing["galleries"] == [str(gallery)]
    assert str(bundle / "retain.csv") in listing["built"]["bundles"]
    assert {Trace.GALLERY.value, Trace.BUNDLE.value} <= set(stated(person)[1])
    assert not {Trace.GALLERY.value, Trace.BUNDLE.value} & set(stated("007")[1])

    assert cli("purge", "--yes")[0] == 0
    assert set(np.load(gallery)["identity"]) == enrolled - {person}
    assert not bundle.exists()
    assert stated(person)[0]["embeddings"]

    gallery.write_bytes(gallery.read_bytes()[:200])
    status, _, error = cli("purge", "--yes")
    assert status == 2
    assert str(gallery) in error
    assert not stated(person)[0]["embeddings"]


def test_the_images_of_a_killed_command_are_purged(own, cli, stated, tmp_path):
    with temporary_folder([own], tmp_path) as folder:
        photo(folder / "1.png", "007/1/False")
        assert cli("purge", "--yes")[0] == 2, "it is in use"
        (entry,) = (copy.entry for copy in recorded_copies(own) if copy.path == folder)
        left_by_a_kill = entry.read_bytes()
    assert not folder.exists()
    entry.write_bytes(left_by_a_kill)
    photo(folder / "1.png", "007/1/False")
    assert Trace.TEMPORARY.value in stated("007")[1]
    assert cli("purge", "--yes")[0] == 0
    assert not folder.exists()


def test_a_photo_behind_a_link_stays_outstanding_after_the_link_is_gone(own, cli, stated, tmp_path):
    move_out(own / "data/photos/007", tmp_path / "away")
    for _ in range(2):
        assert cli("purge", "--yes", "--sources")[0] == 2
        assert not stated("007")[0]["source_photos"]
    assert stated("Zoë Li")[0]["source_photos"]
    shutil.rmtree(tmp_path / "away")
    assert cli("purge", "--yes", "--sources")[0] == 0
    assert stated("007")[0]["source_photos"]


def test_a_random_draw_loses_no_source_photo(own, cli):
    for name in ("ledger", "releases", ".mome", "results"):
        shutil.rmtree(own / name)
    assert cli("research")[0] == 0
    change(own, "split.request=null", "split.fraction=0.3")
    before = contents(own / "data")
    for _ in range(2):  # The second finds them in the ledger.
        assert cli("purge", "--yes", "--sources")[0] == 0
        assert contents(own / "data") == before
    ledger = Ledger.of(own)
    asks, *drawn = (f.name for f in sorted(own.glob("data/photos/p*")) if ledger.person(f.name))
    assert drawn
    assert cli("request", "add", asks)[0] == 0
    assert cli("purge", "--yes", "--sources")[0] == 0
    assert not (own / "data/photos" / asks).exists()
    assert all((own / "data/photos" / name / "0.png").exists() for name in drawn)


def test_a_retraction_while_the_purge_asks_stops_it(own, cli, monkeypatch):
    def retract_and_agree(_):
        with Ledger.editing(own) as ledger:
            ledger.remove(["Zoë Li"])
        return "y"

    monkeypatch.setattr("builtins.input", retract_and_agree)
    assert "ledger-changed" in codes_in(cli("purge", "--sources")[2])
    assert (own / "data/photos/Zoë Li/0.png").exists()

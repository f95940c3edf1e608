"""Requests that accumulate, and what a purge leaves."""

import json
import shutil

import numpy as np
import pytest
from filelock import FileLock

from errors import codes_in, raises_code
from inprocess import build, make
from mome.config.params import with_overrides
from mome.datasets.manifest import identities_of, read_list
from own import FIRST, PEOPLE, SMALL, contents, digest, photo, photos, request, retained, workbook
from workspace import Workspace


@pytest.mark.slow_under("snakemake")
def test_purged_studies_do_not_differ(released, installed, engine, tmp_path, cli):
    tested = identities_of(read_list(released / "results/evaluate/test.csv"))
    second = [retained(released)[-1], tested[-1]]
    left, before = [], []
    for name, otherwise in {"a": [], "b": FIRST + second}.items():
        (tmp_path / name).mkdir()
        root = make(tmp_path / name / "the [study]", "custom", *SMALL)
        folder = photos(root / "data/photos", otherwise=otherwise)
        shutil.copyfile(folder / second[0] / "0.png", folder / "7/copy.png")
        for people in (FIRST, second):
            request(root, *people)
            Workspace(root, installed).build_from_store(engine)
        before.append(contents(root, but=(".git/", "ledger/")))
        status, out, _ = cli("purge", "--sources", "--yes", cwd=root)
        assert status == 0
        assert "Releases to withdraw" in out
        left.append(contents(root, but=(".git/", "ledger/")))
    assert before[0].keys() != before[1].keys()
    assert left[0].keys() == left[1].keys()
    assert [name for name in left[0] if left[0][name] != left[1][name]] == []
    kept = [".mome/store/core", "results/tables/main.md", "results/metrics.json"]
    assert {*kept, *([".dvc/cache/files", "dvc.lock"] * (engine == "dvc"))} <= left[0].keys()

    assert json.loads(cli("inventory", "--json")[1])["built"] == {}
    assert cli("verify", "results/release")[0] == 0
    assert Workspace(root, installed).rebuild(engine)[0] == set()
    assert contents(root)["results/metrics.json"] == left[1]["results/metrics.json"]


@pytest.mark.parametrize("purge", [[], ["purge", "--yes"], ["purge", "--yes", "--sources"]])
def test_the_first_request_holds_when_a_later_file_omits_it(own, cli, purge):
    assert not purge or cli(*purge)[0] == 0
    later, earlier = retained(own)[-1], digest(own)
    photos(own / "data/photos", ["Zoë Li"], otherwise=["Zoë Li"])  # she comes back, in new photos
    photo(own / "data/photos/7/again.png", "007/1/False")  # and one of 007's, under another name
    shutil.copyfile(own / "data/photos/Zoë Li/3.png", own / "data/photos/7/new.png")
    request(own, later)
    assert "core@42" in build(own)
    paths = {image.path for image in read_list(own / "results/split/42/retain.csv")}
    paths |= {image.path for image in read_list(own / "results/evaluate/test.csv")}
    assert {path.split("/")[0] for path in paths} == set(PEOPLE) - {*FIRST, later}
    assert not paths & {"7/copy.png", "7/again.png", "7/new.png"}
    listing = json.loads(cli("inventory", "--json")[1])
    assert [(release["digest"], release["why"]) for release in listing["withdraw"]] == [
        (earlier, "depends on someone who has asked")
    ]
    assert {"models: teachers", "models: core", "releases", "packs"} <= listing["built"].keys()
    request(own, *FIRST, later)
    assert build(own) == []


def test_the_ledger_names_nobody_and_is_left_only_by_command(own, cli):
    text = (own / "ledger/ledger.json").read_text()
    assert "Zo" not in text
    assert read_list(own / "results/prepare/manifest.csv")[0].sha256 not in text
    assert "entered" in cli("ledger", "show", "Zoe\u0308 Li")[1]
    assert cli("ledger", "remove", "Zoë Li", "7")[0] == 2
    assert (own / "ledger/ledger.json").read_text() == text
    assert cli("ledger", "remove", "Zoë Li")[0] == 0
    request(own, "007")
    assert json.loads(cli("check", "--json")[1])["forgotten"]["people"] == {"007": 4}


def test_someone_who_was_never_retained_enters_the_ledger_too(own, cli):
    tested = identities_of(read_list(own / "results/evaluate/test.csv"))[0]
    request(own, tested)
    build(own)
    assert "entered" in cli("ledger", "show", tested)[1]


def test_a_lost_or_damaged_ledger_stops_the_build(own, cli):
    (own / "ledger/ledger.json").write_text("{")
    with raises_code("damaged-file", "ledger.json"):
        build(own)
    shutil.rmtree(own / "ledger")
    with raises_code("ledger-missing"):
        build(own)


def test_a_clone_knows_that_it_lacks_the_ledger(own, cli):
    Workspace(own, None).git("add", "-A")
    Workspace(own, None).git("clean", "-xfd", "-e", "/data")
    with raises_code("ledger-missing"):
        build(own)


def test_what_may_be_a_forgotten_person_under_another_name_stops_the_build(own, cli):
    folder, later = own / "data/photos", retained(own)[-1]
    photo(folder / "zoe li/1.png", "one")
    photo(folder / "7/Zoë Li/1.png", "another")
    (folder / later).rename(folder / "Carl")
    photo(folder / later / "real.png", "the real one")
    request(own, later)
    for command in ("check", "inventory"):
        status, _, error = cli(command)
        assert status == 2
        assert all(named in error for named in ("'zoe li'", "7/Zoë Li", "Carl/0.png"))
    assert cli("ledger", "distinct", "zoe li")[0] == 0
    shutil.rmtree(folder / "7/Zoë Li")
    assert cli("ledger", "distinct", "Carl")[0] == 0
    build(own)
    assert cli("purge", "--yes", "--sources")[0] == 0
    assert len(list(folder.glob("Carl/*"))) == 4
    assert (own / "results/release").exists()


def test_the_request_file_may_go_after_a_purge(own, cli):
    (own / "results/notes.txt").write_text("mine")
    (own / "results/loop").symlink_to("loop")
    shutil.copyfile(own / "data/photos/007/1.png", own / "data/loose.png")
    assert "notes.txt is among" in cli("purge", "--yes", "--sources")[1]
    assert (own / "results/notes.txt").exists()
    assert not (own / "data/loose.png").exists()
    (own / "data/request.csv").unlink()
    params, before = own / "params.yaml", digest(own)
    params.write_text(with_overrides(params.read_text(), ["split.request=null"]))
    build(own)
    assert digest(own) == before
    cli("research")
    assert json.loads(cli("inventory", "--json")[1])["sources"] == [], "nobody is drawn"
    (own / "data/photos").rename(own / "data/unmounted")
    assert cli("purge", "--yes", "--sources")[0] == 2


def test_a_spreadsheet_may_repeat_a_purged_number(own, cli):
    (own / "data/photos/7").rename(own / "data/photos/seven")
    cli("purge", "--yes", "--sources")
    workbook(own / "data/request.csv", [[7]])
    assert json.loads(cli("check", "--json")[1])["forgotten"]["people"] == {"007": 0}


def test_purge_asks_and_spares_the_sources(own, cli, monkeypatch):
    before = contents(own)
    assert cli("inventory")[0] == 0
    monkeypatch.setattr("builtins.input", lambda _: "n")
    assert cli("purge", "--sources")[0] == 1
    with FileLock(next(own.glob(".mome/store/core/*/")).with_suffix(".lock")):
        assert "build-running" in codes_in(cli("purge", "--yes")[2])
    assert contents(own, but=(".mome/store/core",)) == {
        name: content for name, content in before.items() if not name.startswith(".mome/store/core")
    }
    monkeypatch.setattr("builtins.input", lambda _: "y")
    assert cli("purge")[0] == 0
    assert contents(own / "data") == {k[5:]: v for k, v in before.items() if k.startswith("data/")}
    assert not (own / "results/split/42/full.pack").exists()
    receipt = (own / "ledger/receipts/1.json").read_text()
    assert json.loads(receipt)["sources"] == {"removed": 0, "left": 10}
    assert "Zo" not in receipt

    (own / "data/photos/007/1.png").write_bytes(b"never decoded again")
    build(own)
    assert not {*FIRST} & set(identities_of(read_list(own / "results/prepare/manifest.csv")))
    cli("research")
    with raises_code("no-forget-set"):
        build(own)


def test_purge_never_follows_a_link_out_to_source_photos(own, cli, tmp_path):
    away, folder = tmp_path / "away", own / "data/photos"
    away.mkdir()
    for inside in (folder / "Zoë Li", folder / "007/1.png"):
        inside.symlink_to(inside.rename(away / inside.name))
    before = contents(away)
    status, _, error = cli("purge", "--yes", "--sources")
    assert status == 2
    assert contents(away) == before
    assert all(str(file) in error for file in away.rglob("*.png"))
    assert {path.name for path in folder.iterdir()} == set(PEOPLE) - set(FIRST)


def test_a_root_that_is_a_link_out_is_left_alone(own, cli, tmp_path):
    (own / "data/photos").symlink_to((own / "data/photos").rename(tmp_path / "photos"))
    before = contents(tmp_path / "photos")
    assert "purge-unfinished" in codes_in(cli("purge", "--yes", "--sources")[2])
    assert contents(own / "data/photos") == before


def test_what_a_user_made_from_an_earlier_release(own, cli):
    later = retained(own)[-1]
    shutil.copytree(own / "results/release", own / "shipped")
    assert cli("bundle", "-o", "bundle")[0] == 0
    assert cli("embed", "shipped", "data/photos", "-o", "gallery.npz")[0] == 0
    arrays = np.load(own / "gallery.npz")
    assert set(arrays["identity"]) == set(PEOPLE) - set(FIRST)
    assert "7/copy.png" not in arrays["path"]
    (own / "notes.txt").write_text("mine")
    request(own, later)
    assert cli("purge", "--yes")[0] == 0
    assert later not in np.load(own / "gallery.npz")["identity"]
    assert json.loads(cli("inventory", "--json")[1])["release"] is None
    assert not [*own.glob("bundle"), *own.glob("shipped/*"), *own.glob("results/release")]
    assert (own / "gallery.npz").exists() == (own / "notes.txt").exists() is True


def test_a_manifest_whose_photos_are_outside_its_folder(own, cli, tmp_path):
    folder = (own / "data/photos").rename(tmp_path / "photos")
    rows = [[str(file), file.parent.name, file.stem[0]] for file in folder.glob("*/*.png")]
    workbook(own / "data/list.xlsx", [["path", "identity", "camera"], *rows])
    params = own / "params.yaml"
    changes = ["data.format=manifest", "data.root=data/list.xlsx"]
    params.write_text(with_overrides(params.read_text(), changes))
    build(own)
    workbook(own / "data/list.xlsx", [row for row in rows if row[1] != "Zoë Li"])
    assert cli("purge", "--yes", "--sources")[0] == 0
    assert len(list(folder.glob("*/*.png"))) == 4 * (len(PEOPLE) - 2)
    assert cli("check")[0] == 0, "the manifest still has the rows of 007"
    assert cli("embed", "results/release", "data/list.xlsx", "-o", "g.npz")[0] == 0
    assert cli("bundle", "-o", tmp_path / "bundle")[0] == cli("verify", "results/release")[0] == 0
    shutil.rmtree(folder)
    assert cli("verify", tmp_path / "bundle/release")[0] == 0


def test_a_research_study_keeps_its_tables_and_will_not_run_again(study, engine, cli):
    tables = (study.root / "results/tables/main.md").read_bytes()
    status, out, _ = cli("inventory", "--json", cwd=study.root)
    expected = {"models: original", "models: baselines", "payloads", "scores", "packs", "logs"}
    expected |= {"DVC's cache", "DVC's run cache"} if engine == "dvc" else set()
    assert status == 0
    assert expected <= json.loads(out)["built"].keys()
    assert cli("purge", "--yes")[0] == cli("verify", "results/release")[0] == 0
    models = {path.parts[-3] for path in study.root.glob("results/*/*/*.safetensors")}
    assert models == {"teachers", "references", "core", "shadows", "cotrain"}
    (alone,), (cotrained,) = (study.root.glob(f"results/{s}/42/*") for s in ("core", "cotrain"))
    assert alone.read_bytes() == cotrained.read_bytes(), "which is why that one may stay"
    assert "purged-draw" in codes_in(
        study.run("stages/original.py", "--split", 42, status=2).stderr
    )
    assert "purged-draw" in codes_in(study.build(engine, status=None).stderr)
    assert (study.root / "results/tables/main.md").read_bytes() == tables


def test_a_head_refuses_someone_whom_core_trained_on(own, cli, tmp_path):
    learnt, stranger = (
        retained(own)[-1],
        identities_of(read_list(own / "results/evaluate/test.csv"))[0],
    )
    (own / "data/photos" / retained(own)[-2]).rename(own / "data/photos/renamed")
    assert cli("embed", "results/release", "data/photos", "-o", tmp_path / "f.npz")[0] == 0
    assert "--public" in cli("head", "fit", "f.npz", "-o", "head", cwd=tmp_path)[2]
    assert cli("head", "fit", "f.npz", "-o", "other", "--study", "typo", "--public")[0] == 2
    assert cli("head", "fit", "f.npz", "-o", "other", "--study", own / "results/release")[0] == 0
    assert cli("head", "fit", "../f.npz", "-o", "head", "--public", cwd=own)[0] == 0
    request(own, stranger)
    assert "mome head remove" in json.loads(cli("inventory", "--json")[1])["outstanding"]["head"]
    for name, status in [(learnt, 2), ("renamed", 2), (stranger, 0)]:
        request(own, name)
        result, _, error = cli("head", "remove", "head", "--request", "data/request.csv")
        assert result == status
        assert ("trained on" in error) == bool(status)

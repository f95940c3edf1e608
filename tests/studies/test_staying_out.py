"""Someone forgotten stays out, whatever is done to the study afterwards."""

import csv
import io
import json
import runpy
import shlex
import shutil
import subprocess

import numpy as np
import pytest

import mome
from errors import assert_said, raises_code
from inprocess import build, make
from mome.base.errors import CheckFailed
from mome.service.forgetting import ledger_of
from mome.study.runner import execute
from mome.study.study import Study
from own import FIRST, SMALL, change, contents, digest, photo, photos, request, retained
from workspace import Workspace


def follow(cli, message):
    """Run the command that a message ends with, as a shell would read it."""
    command = message.rpartition("run: ")[2].partition("\n")[0]
    words = subprocess.run(
        ["sh", "-c", f"printf '%s\\0' {command}"], capture_output=True, text=True
    )
    assert words.stdout.split("\0")[:-1] == shlex.split(command)
    assert cli(*shlex.split(command)[1:])[0] == 0


@pytest.mark.xdist_group("dvc")
@pytest.mark.slow
def test_experiments_use_the_workspaces_data_and_ledger(installed, tmp_path):
    study = Workspace(make(tmp_path / "study", "custom", *SMALL), installed)
    root = study.root
    study.git("config", "user.name", "test")
    study.git("config", "user.email", "test@example.invalid")
    study.git("add", "-A")
    study.git("commit", "-m", "Before any build")
    photos(root / "data/photos")
    request(root, *FIRST)
    build(root)
    request(root, later := retained(root)[-1])
    study.run("dvc", "exp", "run", "--temp", "-n", "trial", "-S", "core.recipe.lr=0.001")
    (root / "ledger/.gitignore").unlink()  # as a checkout may
    study.run("dvc", "exp", "apply", "trial")
    assert not {*FIRST, later} & set(retained(root))
    assert all(map(ledger_of(Study(root)).person, [*FIRST, later]))


def test_a_queued_experiment_is_at_home_in_the_workspace(own):
    copy = own / ".dvc/tmp/exps/tmp1234/in/a/repository"
    shutil.copytree(own, copy, ignore=shutil.ignore_patterns(".*", "data", "results", "*.json"))
    request(own, later := retained(own)[-1])
    build(copy)
    assert not {*FIRST, later} & set(retained(copy))
    assert not (copy / "ledger/ledger.json").exists()


def as_before_the_ledger(root):
    """Leave a built study as the versions that kept no ledger did: with only the store's word."""
    for folder in ("ledger", "releases"):
        shutil.rmtree(root / folder)
    (root / ".mome/has-ledger").unlink()
    for file in root.glob(".mome/store/split/*/record.json"):
        record = json.loads(file.read_text())
        record["ingredients"]["sources"] = {"request": "0" * 64}
        file.write_text(json.dumps(record))
    (root / "stages/VERSION").unlink()


@pytest.mark.parametrize("first", ["upgrade", "request", "upgrade, with no store"])
def test_requests_from_before_the_ledger_enter_it(own, cli, first):
    as_before_the_ledger(own)
    later = retained(own)[-1]
    if first == "request":
        request(own, later)
    elif first != "upgrade":
        shutil.rmtree(own / ".mome")
    assert cli("upgrade")[0] == 0
    request(own, later)
    build(own)
    assert not {*FIRST, later} & set(retained(own))
    assert cli("ledger", "remove", "007")[0] == 0
    assert not ledger_of(Study(own)).person("007")


def test_a_request_from_before_the_ledger_outlasts_a_switch_to_random_draws(own, cli):
    stamp = (own / "stages/VERSION").read_text()
    as_before_the_ledger(own)
    (own / "stages/VERSION").write_text(stamp)
    change(own, "split.request=null", "research=true")
    assert Study(own).forgetting.barred.identities == set(FIRST)


def arrays(path):
    np.savez(path, embedding=np.eye(3).repeat(4, 0), identity=np.repeat(list("efg"), 4))
    return path


def test_removal_from_a_head_takes_copies_and_reaches_the_ledger(own, cli, tmp_path):
    joined = photos(tmp_path / "joined", list("abcde"))
    shutil.copyfile(joined / "a/0.png", joined / "b/copy.png")
    cli("embed", "results/release", joined, "--by-folder", "-o", tmp_path / "f.npz")
    cli("head", "fit", tmp_path / "f.npz", "-o", "head", "--loss", "ridge")
    (tmp_path / "ditto.csv").write_text('identity,why\na,"\nc,"\n')
    assert cli("head", "remove", "head", "--request", tmp_path / "ditto.csv")[0] == 2
    assert mome.head.remove("head", identities=["a"]).rows == 5
    assert "b/copy.png" not in mome.head.load("head").about["path"]
    assert cli("head", "remove", "head", "--row", 13)[0] == 0
    outside = (own / "head").rename(tmp_path / "head")
    mome.head.remove(outside, identities=["c"])
    mome.head.fit(arrays(tmp_path / "other.npz"), tmp_path / "other", public=True)
    mome.head.remove(tmp_path / "other", identities=["e"])  # another e, of other data

    shutil.copytree(joined, own / "data/photos", dirs_exist_ok=True)
    change(own, "split.test_fraction=0")
    build(own)
    assert set(retained(own)) & set("abcde") == set("bde")
    assert "b/copy.png" not in (own / "results/split/42/retain.csv").read_text()


@pytest.mark.parametrize("inner", ["7/007", "7/2023/ZOE LI", "7/Zoë Li (1)", "7/id007", "007/7"])
def test_a_folder_with_the_wrong_persons_name_stops_until_it_is_a_coincidence(own, cli, inner):
    photo(own / "data/photos" / inner / "a.png", "new")
    assert cli("purge", "--yes", "--sources")[0] == 2
    follow(cli, assert_said(cli("check"), 2, "misplaced-folder", inner))
    assert cli("check")[0] == 0
    photo(own / "data/photos" / retained(own)[-1] / "007/a.png", "another")
    assert cli("check")[0] == 2, "it was said of those places only"


@pytest.mark.parametrize("other", ["Zoë Li (1)/a.png", "zoe li - Copy/a.png", "7/Zoë_Li_2.png"])
def test_a_name_with_something_added_stops_until_it_is_a_coincidence(own, cli, other):
    photo(own / "data/photos" / other, "new")
    follow(cli, assert_said(cli("check"), 2, "name-within-path", other.removesuffix("/a.png")))
    assert cli("check")[0] == 0


@pytest.mark.parametrize("path", ["7/0042/a.png", "7/cam1_0042_a.png", "42/a.png"])
def test_a_name_among_the_retained_images_is_not_absent(own, cli, path):
    photo(own / "data/photos" / path, "new")
    request(own, "0042")
    assert "split.absent" not in cli("check")[2]
    change(own, 'split.absent=["0042"]')
    follow(cli, assert_said(cli("check"), 2, "absent-name-found", "0042"))
    assert cli("check")[0] == 0


def test_verify_looks_in_folders_file_names_and_other_columns(own, cli, tmp_path):
    for path in ("7/carl/a.png", "7/0042_a.png"):
        photo(own / "data/photos" / path, path)
    change(own, "split.test_fraction=0")
    build(own)
    assert cli("bundle", "-o", tmp_path / "bundle", "--real-names")[0] == 0
    asked = tmp_path / "asked.csv"
    for release in ("results/release", tmp_path / "bundle/release"):
        for name in ("Carl", "0042"):
            asked.write_text(name)
            status, _, error = cli("verify", release, "--request", asked)
            assert status == 2
            assert f"--coincidence={name}" in error
    assert cli("verify", release, "--request", asked, "--coincidence=0042")[0] == 0
    asked.write_text('ID,Badge\n101,"7"\n102,"99"\n')
    assert cli("verify", release, "--request", asked)[0] == 2
    assert cli("verify", release, "--request", asked, "--column", "Badge")[0] == 1


def test_cameras_and_months_are_not_people(own, cli):
    for person in retained(own):
        photo(own / "data/photos" / person / "7/a.png", person)
    photo(own / "data/photos" / retained(own)[-1] / "2024/07/a.png", "July")
    request(own, "7")
    assert cli("check")[0] == 0


def test_an_alias_is_neither_absent_nor_the_person_it_links_to(own, cli):
    (own / "data/photos/alias").symlink_to("7")
    request(own, "alias")
    change(own, "split.absent=[alias]")
    assert_said(cli("check"), 2, "request-names-alias", "alias")


def test_an_earlier_build_that_comes_back_is_not_passed_on(own, cli, tmp_path):
    earlier = shutil.copytree(own / "results", tmp_path / "earlier")
    request(own, retained(own)[-1])
    build(own)
    shutil.copytree(earlier, own / "results", dirs_exist_ok=True)
    assert_said(cli("bundle", "-o", tmp_path / "bundle"), 2, "withdrawn-release")
    assert json.loads(cli("verify", "results/release", "--json")[1])["doubts"] == ["withdrawn"]


def job(root, name):
    study = Study(root)
    spec = next(spec for spec in study.graph.jobs() if spec.name == name)
    return study, spec, runpy.run_path(root / spec.script)["main"]


@pytest.mark.parametrize("second_build", [True, False])
def test_a_job_that_is_overtaken_publishes_nothing(own, second_build):
    change(own, "core.recipe.lr=0.001")
    study, spec, main = job(own, "core@42")
    later, results = retained(own)[-1], {}

    def paused(running):
        main(running)
        request(own, *FIRST, later)
        if second_build:
            build(own)
        results.update(contents(own / "results"))

    with pytest.raises(CheckFailed) as refusal:
        execute(study, spec, paused)
    assert refusal.value.codes == ["inputs-changed" if second_build else "request-changed"]
    assert contents(own / "results") == results


def test_a_release_that_cannot_honour_the_request_fails(own):
    core, later = own / "results/core/42/core.safetensors", retained(own)[-1]
    earlier = core.read_bytes()
    request(own, later)
    with raises_code("release-saw-forgotten", kind=CheckFailed):
        execute(*job(own, "release"))
    build(own)
    honest = digest(own)
    core.write_bytes(earlier)
    with raises_code("release-saw-other-images", kind=CheckFailed):
        execute(*job(own, "release"))
    assert digest(own) == honest


def test_odd_names_stay_text_from_check_to_a_bundles_replay(tmp_path, cli):
    odd = ["P:001", "bob\r", "=1+1", "'=x", "-2", "@a", "a\\..", 'say "a,b"']
    root = make(tmp_path / "study", "custom", *SMALL, "split.test_fraction=0")
    photos(root / "data/photos", [*odd, "o'neil $(echo 1)"], shots=2)
    request(root, "o'neil $(echo 1)")
    build(root)
    assert retained(root) == sorted(name.strip() for name in odd)
    assert cli("bundle", "-o", tmp_path / "bundle", cwd=root)[0] == 0
    for listing in (tmp_path / "bundle/retain.csv", *root.glob("results/**/*.csv")):
        cells = np.ravel(list(csv.reader(io.StringIO(listing.read_bytes().decode(), ""))))
        assert not [cell for cell in cells.tolist() if cell.startswith(tuple("=+-@"))], listing
    assert cli("purge", "--yes")[0] == 0
    for release in (root / "results/release", tmp_path / "bundle/release"):
        assert json.loads(cli("verify", release, "--json")[1])["verdict"] == "verified"
    assert json.loads(cli("inventory", "--json")[1])["release"] == digest(root)

    photo(root / "data/photos/O'Neil $(echo 1)/a.png", "new")
    follow(cli, cli("check")[2])
    assert cli("check")[0] == 0

"""A forgotten person's photos stop a build, even when they come back changed or renamed."""

import json
import re
import runpy
import shlex
import shutil

import pytest
from PIL import Image, ImageOps

from errors import assert_said, raises_code
from inprocess import build
from mome.base.formats import header_of
from mome.models.pretrained import write_pretrained
from mome.service.ledger import FILE
from mome.study.runner import execute
from mome.study.study import Study
from own import change, photo, request, retained


def answer(cli, error, choice):
    """Run one of the commands that a message offers."""
    assert cli(*shlex.split(re.findall(r"run: mome (.*)", error)[choice]))[0] == 0


def saved_again(original, copy):
    ImageOps.mirror(Image.open(original).resize((36, 72))).save(copy, quality=90)
    return copy


def trained_on(root):
    return (root / "results/split/42/retain.csv").read_text()


@pytest.mark.parametrize("purged", [False, True])
def test_a_near_copy_stops_the_build_until_it_is_requested(own, cli, tmp_path, purged):
    copy = saved_again(own / "data/photos/Zoë Li/1.png", tmp_path / "copy.jpg")
    if purged:
        assert cli("purge", "--yes", "--sources")[0] == 0
        for person in json.loads((own / FILE).read_text())["people"].values():
            assert [len(bytes.fromhex(value)) for value in person["perceptual"]] == [24] * 4
    path = f"{retained(own)[-1]}/again.jpg"
    shutil.copyfile(copy, own / "data/photos" / path)
    assert_said(cli("purge", "--yes", "--sources"), 2, "near-copy", path)
    answer(cli, assert_said(cli("check"), 2, "near-copy", path), 0)
    assert cli("check")[0] == 0
    assert path in json.loads(cli("check", "--json")[1])["forgotten"]["photos"]
    assert cli("purge", "--yes", "--sources")[0] == 0
    assert not (own / "data/photos" / path).exists()


def test_a_false_alarm_is_dismissed_for_that_pair_of_photos_only(own, cli):
    folder, (first, second) = own / "data/photos", retained(own)[-2:]
    saved_again(folder / first / "0.png", folder / second / "like.jpg")
    assert cli("check")[0] == 0
    (own / "data/request.csv").write_text(f"path\n{first}/0.png")
    answer(cli, assert_said(cli("check"), 2, "near-copy", "like.jpg"), 1)
    assert cli("check")[0] == 0
    saved_again(folder / "007/2.png", folder / second / "like.jpg")
    assert_said(cli("check"), 2, "near-copy", "like.jpg")


def test_a_release_job_that_skips_the_check_stops_too(own):
    saved_again(own / "data/photos/007/2.png", own / "data/photos/7/again.jpg")
    study = Study(own)
    (job,) = study.graph.jobs_of("release")
    with raises_code("near-copy", "7/again.jpg"):
        execute(study, job, runpy.run_path(own / job.script)["main"])


@pytest.mark.parametrize(("added", "purged"), [(2, False), (2, True), (5, False)])
def test_a_renamed_folder_stops_the_build_until_the_user_says_who_it_is(own, cli, added, purged):
    if purged:
        assert cli("purge", "--yes")[0] == 0
    folder = (own / "data/photos/Zoë Li").rename(own / "data/photos/-newcomer")
    for number in range(added):
        photo(folder / f"new{number}.png", f"new {number}")
    answer(cli, assert_said(cli("check"), 2, "renamed-folder", "-newcomer"), 0)
    build(own)
    assert "newcomer" not in trained_on(own)


def test_a_folder_that_is_someone_else_keeps_only_its_own_photos(own, cli):
    folder = shutil.copytree(own / "data/photos/Zoë Li", own / "data/photos/twin")
    photo(folder / "new.png", "new")
    change(own, "split.test_fraction=0")
    answer(cli, assert_said(cli("check"), 2, "renamed-folder", "twin"), 1)
    build(own)
    assert re.findall(r"twin/\S*?png", trained_on(own)) == ["twin/new.png"]


def test_a_photo_that_was_relabelled_since_a_release_stops_the_build(own, cli):
    folder, (first, second) = own / "data/photos", retained(own)[-2:]
    (folder / first / "0.png").rename(folder / second / "moved.png")
    request(own, first)
    answer(cli, assert_said(cli("check"), 2, "relabelled-photo", "moved.png"), 0)
    assert cli("check")[0] == 0


def test_weights_that_mome_trained_stop_the_build_while_dvc_can_push_what_follows(own, cli):
    shutil.copyfile(own / "results/core/42/core.safetensors", own / "trained.safetensors")
    change(own, "model.pretrained=trained.safetensors")
    assert_said(cli("check"), 2, "pushable-trained-weights", "core, pretrained, release, teachers")
    study, before = Study(own), (own / "results/pretrained/weights.safetensors").read_bytes()
    (job,) = study.graph.jobs_of("pretrained")
    with raises_code("pushable-trained-weights"):
        execute(study, job, runpy.run_path(own / job.script)["main"])
    assert (own / "results/pretrained/weights.safetensors").read_bytes() == before

    graph = (own / "dvc.yaml").read_text()
    (own / "dvc.yaml").write_text(re.sub(r"( +)type: retained\n", r"\g<0>\1push: false\n", graph))
    assert cli("check")[0] == 0


def test_an_untyped_output_of_forgotten_data_stops_the_build_once_there_is_a_remote(own, cli):
    stage = "  mine:\n    cmd: cp results/split/42/roles.csv mine.csv\n"
    stage += "    deps: [results/split/42/roles.csv]\n    outs: [mine.csv]\n"
    graph = (own / "dvc.yaml").read_text()
    (own / "dvc.yaml").write_text(graph.replace("stages:\n", f"stages:\n{stage}", 1))
    assert_said(cli("check"), 0, "untyped-output", "mine.csv")
    with (own / ".dvc/config").open("a") as config:
        config.write(f"['remote \"shared\"']\n    url = {own.parent / 'remote'}\n")
    assert_said(cli("check"), 2, "untyped-output", "mine.csv")


def test_a_copy_of_a_chains_initial_weights_does_not_pass_for_public_weights(own):
    model, (kept,) = Study(own).settings.model, own.glob("releases/*/core.safetensors")
    write_pretrained(own / "chained.safetensors", model, (16, 8), kept.parent)
    write_pretrained(own / "again.safetensors", model, (16, 8), own / "chained.safetensors")
    header = header_of(own / "again.safetensors")
    assert header["origin"] == "mome"
    assert header["data"] == header_of(kept)["data"]

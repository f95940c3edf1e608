"""A request is in the ledger before anything acts on it, and the ledger cannot be lost unseen."""

import json
import runpy
import shutil
import tarfile
from datetime import date, timedelta

import pytest

import layouts
from errors import assert_said, raises_code
from inprocess import build, make
from mome.base.errors import CheckFailed
from mome.base.files import digest_file
from mome.service.kept_releases import Archive
from mome.service.ledger import FILE, Ledger, today
from mome.service.recording import record_request
from mome.study.engines import write_digests
from mome.study.runner import execute
from mome.study.study import Study
from own import FIRST, SMALL, change, contents, digest, photo, request, retained, workbook
from workspace import RELEASED


def listed(cli):
    return {row["name"]: row for row in json.loads(cli("request", "list", "--json")[1])}


def test_an_added_request_withdraws_the_release_and_outlasts_the_request_file(own, cli, tmp_path):
    first, second, third = retained(own)[-3:]
    file = workbook(tmp_path / "june.xlsx", [["identity"], [second]])
    path = f"data/photos/{third}/1.png"
    assert cli("request", "add", first, file, path, "--received", "2026-06-01")[0] == 0
    assert cli("releases", digest(own))[0] == 1
    requests = listed(cli)
    assert requests.keys() == {*FIRST, first, second, f"{third}/1.png"}
    assert requests[first]["received"] == "2026-06-01"
    assert requests[first]["recorded"] == today()
    assert requests[first]["status"] == "recorded"
    assert first not in (own / FILE).read_text()

    build(own)
    assert not {first, second} & set(retained(own))
    assert f"{third}/1.png" not in (own / "results/split/42/retain.csv").read_text()
    assert cli("request", "add", first)[0] == 0
    assert listed(cli)[first]["received"] == "2026-06-01", "adding it again keeps the date"
    assert listed(cli)[first]["honoured_by"] == digest(own)


def test_a_mistaken_name_can_be_retracted(own, cli):
    person = retained(own)[-1]
    assert cli("request", "add", person)[0] == cli("ledger", "remove", person)[0] == 0
    assert cli("releases", digest(own))[0] == 0
    assert not Ledger.of(own).release(digest(own)).withdrawn
    assert person not in listed(cli)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["7", "Zoe Lee"], "unknown-name"),
        (["7", "june.csv"], "unknown-name"),
        (["7", "7/9.png"], "unknown-name"),
        (["7", "--received", date.today() + timedelta(days=2)], "future-date"),
        (["007"], "ambiguous-argument"),
    ],
)
def test_a_bad_argument_records_nothing(own, cli, arguments, code):
    (own / "007").write_text("7")
    before = (own / FILE).read_bytes()
    assert_said(cli("request", "add", *arguments), 2, code)
    assert (own / FILE).read_bytes() == before


def test_a_build_records_the_request_before_its_first_job_and_a_check_does_not(own, cli):
    request(own, person := retained(own)[-1])
    assert cli("check")[0] == 0
    assert listed(cli)[person]["status"] == "not recorded"
    write_digests(own)
    request(own, *FIRST)
    build(own)
    assert person not in retained(own)


def test_a_request_that_is_added_while_a_job_runs_stops_that_job(own, cli):
    change(own, "core.recipe.lr=0.001")
    study, before = Study(own), contents(own / "results")
    (job,) = study.graph.jobs_of("core")

    def main(running):
        runpy.run_path(own / job.script)["main"](running)
        cli("request", "add", retained(own)[-1])

    with raises_code("request-changed", kind=CheckFailed):
        execute(study, job, main)
    assert contents(own / "results") == before


def test_the_ledger_does_not_learn_photos_that_may_be_someone_elses(own, tmp_path):
    nested = photo(own / "data/photos/007/7/a.png", "misfiled")
    assert not record_request(Study(own)).owner(digest_file(nested))

    study = make(tmp_path / "twice", "custom", *SMALL)
    layouts.numbered_twice(root := study / "data/photos")
    request(study, "0003")
    ledger = record_request(Study(study))
    known = {f.parts[-3] for f in root.glob("*/0003/*") if ledger.owner(digest_file(f))}
    assert known == {"train"}


def test_someone_who_was_drawn_at_random_can_really_ask(tmp_path, cli):
    root = make(tmp_path, "custom", *SMALL, "research=true", "split.request=null")
    photo(root / "data/photos/ann/0.png", "ann")
    photo(root / "data/photos/bo/0.png", "bo")
    with Ledger.editing(root) as ledger:
        for person in ledger.add_requests([("ann", [], []), ("bo", [], [])]):
            person.drawn = person.purged = True
    assert cli("request", "add", "ann")[0] == 0
    assert list(listed(cli)) == ["ann"]
    assert_said(cli("check"), 2, "purged-draw")


def test_the_ledger_of_0_3_0_gains_dates_hashes_and_a_checksum(tmp_path, cli):
    with tarfile.open(RELEASED / "0.3.0/built-study.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    old = json.loads((tmp_path / FILE).read_text())
    assert old["version"] == 2
    assert cli("upgrade")[0] == 0
    new = json.loads((tmp_path / FILE).read_text())
    assert new["version"] == 3
    assert new["releases"] == old["releases"]
    for key, entry in old["people"].items():
        assert entry.items() <= new["people"][key].items()
        assert len(new["people"][key]["perceptual"]) == 4
        assert listed(cli)["007"]["received"] == entry["entered"]


def cut_short(file):
    file.write_bytes(file.read_bytes()[:-9])


def flip_a_bit(file):
    content = file.read_bytes()
    file.write_bytes(content[:-2] + bytes([content[-2] ^ 1]) + content[-1:])


def without_a_person(file):
    ledger = json.loads(file.read_text())
    ledger["people"].popitem()
    file.write_text(json.dumps(ledger))


@pytest.mark.parametrize("damage", [cut_short, without_a_person, lambda file: file.write_text("")])
def test_every_command_names_a_damaged_ledger_and_leaves_it_alone(own, cli, damage):
    damage(own / FILE)
    before = (own / FILE).read_bytes()
    for command in (
        "check",
        "releases",
        "inventory",
        "purge --yes",
        "gc --yes",
        "statement 007 -o told",
        "request add 7",
        "request list",
        "ledger show",
        "ledger remove 007",
        "ledger distinct 7",
        "ledger coincidence 7",
        "bundle -o bundle",
        "embed results/release data/photos/7 -o gallery.npz",
    ):
        status, _, error = cli(*command.split())
        assert status == 2, command
        assert FILE in error, command
    assert (own / FILE).read_bytes() == before


def test_a_ledger_that_was_only_formatted_again_still_opens(own):
    content = json.loads((own / FILE).read_text())
    (own / FILE).write_bytes(json.dumps(content, sort_keys=True, indent=1).encode() + b"\r\n")
    assert Ledger.of(own).person("007")


@pytest.mark.parametrize("damage", [cut_short, flip_a_bit])
@pytest.mark.parametrize(
    "name", ["*/core.safetensors", "*/model.json", "*/certificate.json", "lists/*.csv"]
)
def test_a_damaged_kept_release_is_named_and_the_next_build_mends_it(own, cli, damage, name):
    good, (file,) = contents(own / "releases"), own.glob(f"releases/{name}")
    damage(file)
    for arguments in ([], [digest(own)]):
        assert_said(cli("releases", *arguments), 2, "damaged-file", file)
    Study(own).policy.record()
    assert contents(own / "releases") == good


@pytest.mark.parametrize("name", ["core.safetensors", "model.json", "certificate.json"])
def test_a_damaged_release_is_never_kept(own, name):
    (kept,) = own.glob("releases/*/core.safetensors")
    kept.with_name("certificate.json").unlink()  # so that there is something to copy
    before, source = contents(own / "releases"), shutil.copytree("results/release", own / "copy")
    flip_a_bit(source / name)
    Archive(own).keep(source)
    assert contents(own / "releases") == before

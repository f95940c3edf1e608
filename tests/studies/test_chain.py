"""A study that continues from a certified release keeps its certificate, replay and bundles."""

import json
import runpy
import shutil
from pathlib import Path

import pytest

import mome
from errors import assert_said, raises_code
from inprocess import build, make
from mome.base.errors import CheckFailed
from mome.base.files import digest_file
from mome.base.signatures import read_key, sign
from mome.certify.certificate import Certificate
from mome.datasets.manifest import read_list, write_list
from mome.study.runner import execute
from mome.study.study import Study
from own import SMALL, change, contents, digest, key_pair, photo, photos, request, retained

FOUNDERS, MAY, JUNE = (
    [f"{word}{number:02}" for number in range(6)] for word in ("user", "may", "june")
)
SETTINGS = [
    *SMALL,
    "precision=portable",
    "split.request=null",
    "split.fraction=0",
    "split.test_fraction=0",
    "teachers.seeds=[1, 2]",
    "teachers.recipe={steps: 1, epochs: null, lr: 1e-2}",
    "core.recipe={steps: 2, epochs: null, lr: 1e-2}",
]
SEGMENT = 4  # steps
RELEASE = "results/release"


def kept(root, number):
    return mome.releases(root)[number - 1]["path"]


def continue_with(root, people):
    photos(root / "data/photos", people, shots=2)
    change(root, f"model.pretrained=releases/{digest(root)[:16]}")
    build(root)


def ask(root, *names, heading="identity"):
    (root / "data/request.csv").write_text("\n".join([heading, *names]))
    change(root, "split.request=data/request.csv")


@pytest.fixture(scope="session")
def three_segments(once):
    """Founders, then those who joined in May, then those who joined in June."""

    def fill(root):
        photos(make(root, "custom", *SETTINGS) / "data/photos", FOUNDERS, shots=2)
        build(root)
        continue_with(root, MAY)
        continue_with(root, JUNE)

    return once("three segments", fill)


@pytest.fixture
def root(three_segments, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(three_segments, tmp_path / "study"))
    return tmp_path / "study"


@pytest.fixture
def verify(cli):
    """The record, and what a person would read."""

    def call(*arguments):
        status, out, said = cli("verify", *arguments, "--json")
        record = json.loads(out)
        assert record["status"] == status
        return record, said

    return call


def outcome(result):
    return result[0]["verdict"], result[0]["steps"]


@pytest.fixture(scope="session")
def record(three_segments, once):
    """Of the second release's verification, as PowerShell's `>` saves it."""

    def fill(file):
        copy = shutil.copytree(three_segments, file.with_name("verified"))
        content = mome.verify(copy / kept(copy, 2)).record.as_json()
        file.write_text(json.dumps(content), encoding="utf-16")

    return once("record.json", fill)


def edit(file, *keys, to):
    content = inner = json.loads(Path(file).read_text())
    for key in keys[:-1]:
        inner = inner[key]
    inner[keys[-1]] = to
    Path(file).write_text(json.dumps(content))


def test_the_certificate_holds_the_chain_and_all_of_it_replays(root, verify):
    certificate = Certificate.read(root / RELEASE / "certificate.json")
    assert [segment.released.digest for segment in certificate.segments] == [
        release["digest"] for release in mome.releases(root)
    ]
    assert [segment.retained.identities for segment in certificate.segments] == [6, 12, 18]
    assert "chain" not in json.loads((root / kept(root, 1) / "certificate.json").read_text())
    (root / "data/photos/user00/0.png").rename(root / "data/photos/user00/00.png")
    build(root)  # so a file of the earlier segments has moved
    record, said = result = verify(RELEASE, "--strict")
    assert outcome(result) == ("verified", 3 * SEGMENT)
    assert "through 3 segments" in said
    assert json.loads((root / f"ledger/verifications/{digest(root)}.json").read_text()) == record


def test_since_replays_only_what_is_new(root, verify, record, tmp_path):
    later, _ = result = verify(RELEASE, "--since", record)
    assert outcome(result) == ("verified", SEGMENT)
    assert [link["replayed"] for link in later["links"]] == [False, False, True]
    (again := tmp_path / "again.json").write_text(json.dumps(later))
    assert outcome(verify(RELEASE, "--since", again)) == ("verified", 0)

    edit(f"{RELEASE}/certificate.json", "chain", 1, "core", "recipe", "lr", to=0.5)
    _, said = result = verify(RELEASE, "--since", again)
    assert outcome(result) == ("failed", 3), "a record vouches for claims, not just for weights"
    assert "in segment 2 of 3, Core differs at step 1" in said
    assert verify(RELEASE, "--since", "params.yaml")[0]["verdict"] == "error"


def test_teachers_train_side_by_side(root, verify, record):
    assert outcome(verify(RELEASE, "--since", record, "-j", "2")) == ("verified", SEGMENT)


@pytest.mark.parametrize(
    ("keys", "value", "status", "message"),
    [
        (["chain"], [], 2, "does not start from the release before it"),
        (["chain", 0, "released", "digest"], "0" * 64, 2, "does not start from"),
        (["chain", 0, "released", "sha256"], "0" * 64, 1, "in segment 1 of 3"),
        (["chain", 0, "retained", "csv"], "0" * 64, 3, "not the list of images"),
    ],
)
def test_an_edited_chain_does_not_verify(root, verify, keys, value, status, message):
    edit(f"{RELEASE}/certificate.json", *keys, to=value)
    record, said = verify(RELEASE)
    assert record["status"] == status
    assert message in said


@pytest.mark.parametrize(("asked", "heading"), [("may01", "identity"), ("may01/1.png", "path")])
def test_a_request_costs_the_segments_that_saw_it(root, cli, verify, asked, heading):
    first, withdrawn = kept(root, 1), shutil.copytree(root / RELEASE, root.with_name("shipped"))
    ask(root, asked, heading=heading)
    error = assert_said(cli("check"), 2, "unclean-chain", "segment 2")
    assert error.endswith(f"model.pretrained: {first}\n")
    assert cli("bundle", "-o", "b")[0] == 2
    assert cli("purge", "--yes", "--sources")[0] == 0
    assert cli("check")[2].endswith(f"model.pretrained: {first}\n")
    record, said = verify(withdrawn)
    assert record["verdict"] == "unreplayable"
    assert record["status"] == 3
    assert "that data has been purged" in said

    change(root, f"model.pretrained={first}")
    build(root)
    never = make(root.with_name("never"), "custom", *SETTINGS, f"model.pretrained={root / first}")
    shutil.copytree(root / "data/photos", never / "data/photos")
    build(never)
    assert contents(never / RELEASE) == contents(root / RELEASE)
    assert outcome(verify(RELEASE, "--request", "data/request.csv", "--strict")) == ("verified", 8)


def test_a_founder_costs_everything_and_a_latecomer_nothing(root, cli):
    photos(root / "data/photos", ["july"], shots=2)
    ask(root, "july")
    assert not {"teachers@42-1", "core@42"} & set(build(root))
    ask(root, "user00")
    error = assert_said(cli("check"), 2, "unclean-chain")
    assert error.endswith("model.pretrained: null\n")


def test_a_job_that_skips_the_check_releases_nothing(root):
    ask(root, "user00")
    before, study = digest(root), Study(root)
    jobs = [
        job for job in study.graph.jobs() if job.stage in ("split", "teachers", "core", "release")
    ]
    with raises_code("unclean-chain", kind=CheckFailed):
        for job in jobs:
            execute(study, job, runpy.run_path(root / job.script)["main"])
    assert "user00" not in retained(root)
    assert digest(root) == before


def test_someone_who_left_the_data_is_still_found_in_an_earlier_segment(root, cli, verify, record):
    gone = shutil.move(root / "data/photos/user00", root.with_name("user00"))
    assert_said(cli("check"), 0, "trained-on-departed-photos", "user00/0.png")
    build(root)
    assert "--since RECORD" in verify(RELEASE)[1]
    assert outcome(verify(RELEASE, "--since", record)) == ("verified", SEGMENT)
    for lines in ("identity\nuser00", "path\nuser00/1.png"):
        (asked := root.with_name("asked.csv")).write_text(lines)
        assert outcome(verify(RELEASE, "--since", record, "--request", asked)) == ("failed", 0)
    shutil.copytree(gone, root / "data/photos/user00")
    assert outcome(verify(RELEASE, "--images", gone / "0.png")) == ("failed", 0)


@pytest.mark.parametrize(
    ("start", "code", "named"),
    [
        (RELEASE, "release-not-kept", "model.pretrained: releases/"),
        ("releases/0123456789abcdef", "release-missing", "model.pretrained: releases/"),
        ("bare", "no-certificate", "bare"),
    ],
)
def test_a_release_that_cannot_be_continued_from(root, cli, start, code, named):
    shutil.copytree(RELEASE, "bare", ignore=shutil.ignore_patterns("certificate.json"))
    change(root, f"model.pretrained={start}")
    assert_said(cli("check"), 2, code, named)


def test_a_random_draw_counts_as_a_request(root, cli):
    change(root, "research=true", "split.fraction=0.5", "split.test_fraction=0.2")
    assert_said(cli("check"), 2, "unclean-chain")


def test_another_studys_release_can_be_the_first_segment(root, cli, verify, tmp_path):
    start = f"model.pretrained={root / kept(root, 1)}"
    own = make(tmp_path / "own", "custom", *SETTINGS, start)
    photos(own / "data/photos", ["ann", "bo", "cy", "di"], shots=2)
    build(own)
    assert outcome(verify(own / RELEASE)) == ("verified", 2 * SEGMENT)
    change(own, f"model.pretrained={kept(own, 1)}")
    assert "--from DIR" in verify(own / RELEASE)[1]
    assert cli("bundle", "-o", "../bundle", "--from", root, cwd=own)[0] == 0
    assert outcome(verify(tmp_path / "bundle/release")) == ("verified", 2 * SEGMENT)
    change(own, start)
    ask(root, "user00")
    assert_said(cli("check"), 2, "withdrawn-release")
    (root / "data/request.csv").unlink()
    assert_said(cli("check"), 2, "cannot-tell", root / "data/request.csv")


def test_no_doubt_about_a_request_passes(root, verify, record, tmp_path):
    def doubts(lines, *options):
        (asked := tmp_path / "asked.csv").write_text(lines)
        arguments = kept(root, 2), "--since", record, "--request", asked, *options
        result, said = verify(*arguments)
        assert result["status"] == (3 if result["doubts"] else 0), said
        assert "user" not in json.dumps(result)
        return result["doubts"]

    photo(root / "data/photos/late/0.png", "late")
    assert doubts("june01\nlate") == doubts("path\njune01/0.png") == []
    assert doubts("user1") == doubts("path\nUser01/0.PNG") == ["near_match", "unknown_name"]
    assert doubts("nobody") == doubts("path\nnobody/0.png") == ["unknown_name"]
    ask(root, "may00")
    assert doubts("june01") == ["withdrawn"]


def test_a_requested_photo_is_found_under_another_name(root, verify, tmp_path):
    shutil.copy(root / "data/photos/user00/0.png", root / "data/photos/may00/copy.png")
    (asked := tmp_path / "asked.csv").write_text("path\nmay00/copy.png")
    _, said = result = verify(RELEASE, "--request", asked)
    assert outcome(result) == ("failed", 0)
    assert "may00/copy.png (as user00/0.png)" in said


@pytest.mark.parametrize("options", [[], ["--real-names"]])
def test_an_outsider_replays_a_signed_chain(root, cli, verify, record, tmp_path, options):
    (key, public), (_, other) = key_pair(tmp_path / "key"), key_pair(tmp_path / "other")
    before, bundle = contents(root / RELEASE), tmp_path / "bundle"
    assert outcome(verify(RELEASE, "--signer", public)) == ("failed", 0)
    assert cli("sign", "--key", key)[0] == cli("bundle", "-o", bundle, *options)[0] == 0
    assert contents(root / RELEASE) == before
    assert len(list(bundle.rglob("*.png"))) == 36, "each photo once"
    theirs = shutil.copytree(root / "data/photos/may00", tmp_path / "theirs")
    shutil.rmtree(root)

    def outsider(*arguments):
        cli("--version", cwd=bundle)
        return verify("release", *arguments)

    signed = outsider("--signer", public, "--images", photos(tmp_path / "x", ["x"]), "--strict")
    assert outcome(signed) == ("verified", 3 * SEGMENT)
    assert len(signed[0]["signer"]) == 64
    assert outcome(outsider("--since", record)) == ("verified", SEGMENT)
    assert (
        outcome(outsider("--signer", other))
        == outcome(outsider("--images", theirs))
        == ("failed", 0)
    )
    edit("release/certificate.json", "package", to="9")
    assert "certificate.json is not what was signed" in outsider("--signer", public)[1]


def test_pseudonyms_are_fresh_and_hide_names_and_files(root, cli, verify, record, tmp_path):
    bundles = [tmp_path / name for name in "ab"]
    assert all(cli("bundle", "-o", bundle, "--pseudonyms")[0] == 0 for bundle in bundles)
    real = read_list(root / "results/split/42/retain.csv")
    first, second = (read_list(bundle / "retain.csv") for bundle in bundles)
    assert not {cell for i in first for cell in i[:3]} & {cell for i in second for cell in i[:3]}
    held = b"".join(name.encode() + (data or b"") for name, data in contents(bundles[0]).items())
    assert not [word for i in real for word in (i.identity, i.sha256) if word.encode() in held]

    request(root, "user00")
    _, said = verify(bundles[0] / "release", "--request", "data/request.csv")
    assert "has pseudonyms" in said
    listing = bundles[0] / "retain.csv"
    listing.write_text(
        listing.read_text().replace(f",{first[0].identity},", f",{first[2].identity},", 1)
    )
    assert verify(bundles[0] / "release", "--since", record)[0]["verdict"] == "failed"


def test_a_record_does_not_vouch_for_a_pseudonymous_bundles_photos(root, cli, verify, record):
    assert cli("bundle", "-o", "b", "--pseudonyms", "--release", kept(root, 2))[0] == 0
    listed = read_list(root / "b/retain.csv")
    swapped = digest_file(photo(root / "b/images" / listed[0].path, "another"))
    write_list(
        root / "b/retain.csv", [listed[0]._replace(sha256=swapped), *listed[1:]], roles=False
    )
    theirs = root / "data/photos/may00/0.png"
    assert (
        "not the certified pixels" in verify("b/release", "--since", record, "--images", theirs)[1]
    )


def test_a_signed_statement_verifies_and_a_release_cannot_pose_as_one(root, verify, tmp_path):
    key, public = key_pair(tmp_path / "key")
    (tmp_path / "told").mkdir()
    for folder, verdict in ((tmp_path / "told", "verified"), (root / RELEASE, "error")):
        (folder / "statement.json").write_text("{}")
        sign(folder, list(contents(folder)), "statement", read_key(key))
        assert outcome(verify(folder, "--signer", public)) == (verdict, 0)


def test_signing_the_start_trains_nothing_again(root, cli, tmp_path):
    assert cli("sign", kept(root, 2), "--key", key_pair(tmp_path / "key")[0])[0] == 0
    assert mome.check(root)["plan"]["steps_left"] == 0


def test_a_purge_removes_a_bundle_whose_names_it_cannot_read(root, cli):
    assert cli("bundle", "-o", "spoilt", "--pseudonyms")[0] == 0
    assert cli("bundle", "-o", "clean", "--pseudonyms", "--release", kept(root, 1))[0] == 0
    clean = contents(root / "clean")
    ask(root, "may00")
    assert cli("purge", "--yes")[0] == 0
    assert not any(contents(root / "spoilt").values())
    assert contents(root / "clean") == clean

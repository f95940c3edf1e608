"""Going on from a certified release: its certificate, its replay, its bundles and its limits."""

import json
import runpy
import shutil
from pathlib import Path

import pytest

import mome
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
LINK = 4  # steps
RELEASE = "results/release"


def kept(root, number):
    return mome.releases(root)[number - 1]["path"]


def go_on(root, people):
    photos(root / "data/photos", people, shots=2)
    change(root, f"model.pretrained=releases/{digest(root)[:16]}")
    build(root)


def ask(root, *names, heading="identity"):
    (root / "data/request.csv").write_text("\n".join([heading, *names]))
    change(root, "split.request=data/request.csv")


@pytest.fixture(scope="session")
def three_links(once):
    """Founders, then those who joined in May, then those who joined in June."""

    def fill(root):
        photos(make(root, "custom", *SETTINGS) / "data/photos", FOUNDERS, shots=2)
        build(root)
        go_on(root, MAY)
        go_on(root, JUNE)

    return once("three links", fill)


@pytest.fixture
def root(three_links, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(three_links, tmp_path / "study"))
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


def found(result):
    return result[0]["verdict"], result[0]["steps"]


@pytest.fixture(scope="session")
def record(three_links, once):
    """Of the second release's verification, as PowerShell's `>` saves it."""

    def fill(file):
        copy = shutil.copytree(three_links, file.with_name("verified"))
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
    assert [link.released.digest for link in certificate.segments] == [
        one["digest"] for one in mome.releases(root)
    ]
    assert [link.retained.identities for link in certificate.segments] == [6, 12, 18]
    assert "chain" not in json.loads((root / kept(root, 1) / "certificate.json").read_text())
    (root / "data/photos/user00/0.png").rename(root / "data/photos/user00/00.png")
    build(root)  # so a file of the earlier links has moved
    record, said = result = verify(RELEASE, "--strict")
    assert found(result) == ("verified", 3 * LINK)
    assert "through 3 segments" in said
    assert json.loads((root / f"ledger/verifications/{digest(root)}.json").read_text()) == record


def test_since_replays_only_what_is_new(root, verify, record, tmp_path):
    later, _ = result = verify(RELEASE, "--since", record)
    assert found(result) == ("verified", LINK)
    assert [link["replayed"] for link in later["links"]] == [False, False, True]
    (again := tmp_path / "again.json").write_text(json.dumps(later))
    assert found(verify(RELEASE, "--since", again)) == ("verified", 0)

    edit(f"{RELEASE}/certificate.json", "chain", 1, "core", "recipe", "lr", to=0.5)
    _, said = result = verify(RELEASE, "--since", again)
    assert found(result) == ("failed", 3), "a record vouches for claims, not just for weights"
    assert "in segment 2 of 3, Core differs at step 1" in said
    assert verify(RELEASE, "--since", "params.yaml")[0]["verdict"] == "error"


def test_teachers_train_side_by_side(root, verify, record):
    assert found(verify(RELEASE, "--since", record, "-j", "2")) == ("verified", LINK)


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
    assert (record["status"], message in said) == (status, True)


@pytest.mark.parametrize(
    ("asked", "heading", "link"), [("may01", "identity", 2), ("may01/1.png", "path", 2)]
)
def test_a_request_costs_the_links_that_saw_it(root, cli, verify, asked, heading, link):
    first, withdrawn = kept(root, 1), shutil.copytree(root / RELEASE, root.with_name("shipped"))
    ask(root, asked, heading=heading)
    status, _, error = cli("check")
    assert (status, f"link {link} of its 2" in error) == (2, True)
    assert error.endswith(f"model.pretrained: {first}\n")
    assert cli("bundle", "-o", "b")[0] == 2
    assert cli("purge", "--yes", "--sources")[0] == 0
    assert cli("check")[2].endswith(f"model.pretrained: {first}\n")
    record, said = verify(withdrawn)
    assert (record["verdict"], record["status"]) == ("unreplayable", 3)
    assert "that data has been purged" in said

    change(root, f"model.pretrained={first}")
    build(root)
    never = make(root.with_name("never"), "custom", *SETTINGS, f"model.pretrained={root / first}")
    shutil.copytree(root / "data/photos", never / "data/photos")
    build(never)
    assert contents(never / RELEASE) == contents(root / RELEASE)
    assert found(verify(RELEASE, "--request", "data/request.csv", "--strict")) == ("verified", 8)


def test_a_founder_costs_everything_and_a_latecomer_nothing(root, cli):
    photos(root / "data/photos", ["july"], shots=2)
    ask(root, "july")
    assert not {"teachers@42-1", "core@42"} & set(build(root))
    ask(root, "user00")
    assert "no clean release" in (error := cli("check")[2])
    assert error.endswith("model.pretrained: null\n")


def test_a_job_that_skips_the_check_releases_nothing(root):
    ask(root, "user00")
    before, study = digest(root), Study(root)
    jobs = [
        job for job in study.graph.jobs() if job.stage in ("split", "teachers", "core", "release")
    ]
    with pytest.raises(CheckFailed, match="nothing is released"):
        for job in jobs:
            execute(study, job, runpy.run_path(root / job.script)["main"])
    assert "user00" not in retained(root)
    assert digest(root) == before


def test_someone_who_left_the_data_is_still_found_in_an_earlier_link(root, cli, verify, record):
    gone = shutil.move(root / "data/photos/user00", root.with_name("user00"))
    assert "have left the data" in cli("check")[2]
    build(root)
    assert "--since RECORD" in verify(RELEASE)[1]
    assert found(verify(RELEASE, "--since", record)) == ("verified", LINK)
    for lines in ("identity\nuser00", "path\nuser00/1.png"):
        (asked := root.with_name("asked.csv")).write_text(lines)
        assert found(verify(RELEASE, "--since", record, "--request", asked)) == ("failed", 0)
    shutil.copytree(gone, root / "data/photos/user00")
    assert found(verify(RELEASE, "--images", gone / "0.png")) == ("failed", 0)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (RELEASE, "Name its kept copy:\n    model.pretrained: releases/"),
        ("releases/0123456789abcdef", "The newest release that is clean is releases/"),
        ("bare", "has no certificate"),
    ],
)
def test_a_start_that_cannot_be_gone_on_from(root, cli, start, message):
    shutil.copytree(RELEASE, "bare", ignore=shutil.ignore_patterns("certificate.json"))
    change(root, f"model.pretrained={start}")
    status, _, error = cli("check")
    assert (status, message in error) == (2, True)


def test_a_random_draw_counts_as_a_request(root, cli):
    change(root, "research=true", "split.fraction=0.5", "split.test_fraction=0.2")
    assert "now forgotten" in cli("check")[2]


def test_another_studys_release_can_be_the_first_link(root, cli, verify, tmp_path):
    start = f"model.pretrained={root / kept(root, 1)}"
    own = make(tmp_path / "own", "custom", *SETTINGS, start)
    photos(own / "data/photos", ["ann", "bo", "cy", "di"], shots=2)
    build(own)
    assert found(verify(own / RELEASE)) == ("verified", 2 * LINK)
    change(own, f"model.pretrained={kept(own, 1)}")
    assert "--from DIR" in verify(own / RELEASE)[1]
    assert cli("bundle", "-o", "../bundle", "--from", root, cwd=own)[0] == 0
    assert found(verify(tmp_path / "bundle/release")) == ("verified", 2 * LINK)
    change(own, start)
    ask(root, "user00")
    assert "is withdrawn" in cli("check")[2]


def test_strict_lets_no_doubt_pass(root, cli, verify, record, tmp_path):
    def doubts(lines, *options):
        (asked := tmp_path / "asked.csv").write_text(lines)
        arguments = kept(root, 2), "--since", record, "--request", asked, *options
        own, said = verify(*arguments, "--strict")
        assert own["status"] == (3 if own["doubts"] else 0), said
        assert cli("verify", *arguments)[0] == 0
        assert "user" not in json.dumps(own)
        return own["doubts"]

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
    assert found(result) == ("failed", 0)
    assert "may00/copy.png (as user00/0.png)" in said


@pytest.mark.parametrize("options", [[], ["--pseudonyms"]])
def test_an_outsider_replays_a_signed_chain(root, cli, verify, record, tmp_path, options):
    (key, public), (_, other) = key_pair(tmp_path / "key"), key_pair(tmp_path / "other")
    before, bundle = contents(root / RELEASE), tmp_path / "bundle"
    assert found(verify(RELEASE, "--signer", public)) == ("failed", 0)
    assert cli("sign", "--key", key)[0] == cli("bundle", "-o", bundle, *options)[0] == 0
    assert contents(root / RELEASE) == before
    assert len(list(bundle.rglob("*.png"))) == 36, "each photo once"
    theirs = shutil.copytree(root / "data/photos/may00", tmp_path / "theirs")
    shutil.rmtree(root)

    def outsider(*arguments):
        cli("--version", cwd=bundle)
        return verify("release", *arguments)

    signed = outsider("--signer", public, "--images", photos(tmp_path / "x", ["x"]), "--strict")
    assert (found(signed), len(signed[0]["signer"])) == (("verified", 3 * LINK), 64)
    assert found(outsider("--since", record)) == ("verified", LINK)
    assert (
        found(outsider("--signer", other)) == found(outsider("--images", theirs)) == ("failed", 0)
    )
    edit("release/certificate.json", "package", to="9")
    assert "certificate.json is not what was signed" in outsider("--signer", public)[1]


def test_pseudonyms_are_fresh_and_hide_names_and_files(root, cli, verify, record, tmp_path):
    bundles = [tmp_path / name for name in "ab"]
    assert all(cli("bundle", "-o", one, "--pseudonyms")[0] == 0 for one in bundles)
    real = read_list(root / "results/split/42/retain.csv")
    first, second = (read_list(bundle / "retain.csv") for bundle in bundles)
    assert not {cell for i in first for cell in i[:3]} & {cell for i in second for cell in i[:3]}
    held = b"".join(name.encode() + (own or b"") for name, own in contents(bundles[0]).items())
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
        assert found(verify(folder, "--signer", public)) == (verdict, 0)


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

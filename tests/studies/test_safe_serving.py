"""With no optional flag, no command serves a withdrawn release or writes a forgotten person."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import mome
from errors import codes_in, raises_code
from mome.base.copies import recorded_copies
from mome.base.errors import CheckFailed
from mome.certify.write_release import write_release
from mome.datasets.manifest import identities_of, read_list
from mome.datasets.pack import Pack
from mome.models.weights import MODEL, read_tensors, write_tensors
from mome.service.ledger import Ledger
from mome.service.serve import embed, export
from mome.service.verify import bundle
from own import FIRST, change, digest, key_pair, photo, photos, request, retained

RELEASE = "results/release"
EMBED = ("embed", RELEASE, "data/photos", "-o", "g.npz")
WRITERS = {
    "g.npz": EMBED,
    "core.onnx": ("export", RELEASE, "-o", "core.onnx"),
    "bundle": ("bundle", "-o", "bundle"),
}


def enrolled(file="g.npz"):
    with np.load(file) as arrays:
        return set(arrays["identity"].tolist())


def refused(result, code, *named):
    status, _, error = result
    assert status == 2, error
    assert code in codes_in(error), error
    for name in named:
        assert name in error


def verdict(cli, *options, release=RELEASE):
    return json.loads(cli("verify", release, "--json", *options)[1])


@pytest.fixture
def quick_onnx(monkeypatch):
    """Tracing takes seconds, and these tests are about what happens around it."""
    import onnx

    monkeypatch.setattr(export, "_trace", lambda *_: onnx.ModelProto())
    monkeypatch.setattr(export.onnxruntime, "InferenceSession", lambda *_, **__: None)
    monkeypatch.setattr(export, "_difference", lambda *_: 0.0)


@pytest.mark.parametrize("lost", ["data/request.csv", "ledger/ledger.json"])
def test_nothing_is_written_when_the_study_cannot_tell(own, cli, lost):
    (own / lost).unlink()
    for output, command in WRITERS.items():
        refused(cli(*command), "cannot-tell", lost)
        assert not (own / output).exists()
    with raises_code("cannot-tell"):
        mome.load(RELEASE)
    record = verdict(cli)
    assert record["status"] == 3
    assert record["steps"] > 0, "a clone without the private files can still replay"


def test_a_withdrawn_release_neither_loads_nor_verifies(own, cli, tmp_path, monkeypatch):
    assert cli("bundle", "-o", "bundle")[0] == 0
    request(own, retained(own)[-1])
    for release in (RELEASE, "bundle/release"):
        record = verdict(cli, release=release)
        assert record["status"] == 3
        assert record["doubts"] == ["withdrawn"]
    (own / "results").rename(tmp_path / "scratch")
    (own / "results").symlink_to(tmp_path / "scratch")
    monkeypatch.chdir(tmp_path)
    with raises_code("withdrawn-release"):
        mome.load(own / RELEASE)
    assert mome.load(own / RELEASE, allow_withdrawn=True).digest == digest(own)


@pytest.mark.parametrize("name", ["07", "nobody"])
def test_a_doubtful_name_fails_until_it_is_confirmed(own, cli, tmp_path, name):
    assert "7" in retained(own)
    (asked := tmp_path / "asked.csv").write_text(f'identity\n"{name}"\n')
    assert verdict(cli, "--request", asked)["status"] == 3
    assert verdict(cli, "--request", asked, "--coincidence", name)["status"] == 0


@pytest.mark.parametrize(
    "command",
    [
        ("prune", "g.npz"),
        (*EMBED, "--add"),
        ("search", RELEASE, "g.npz", "data/photos/7/0.png"),
        ("verify", RELEASE),
        ("bundle", "-o", "bundle"),
        ("head", "fit", "g.npz", "-o", "head"),
    ],
    ids=lambda command: command[0],
)
def test_a_command_records_the_request_that_it_acts_on(own, cli, command):
    photos(own / "data/photos", ["newcomer"])
    assert cli(*EMBED)[0] == 0
    request(own, "newcomer")
    assert cli(*command)[0] == (2 if command[0] == "head" else 0)
    assert Ledger.of(own).person("newcomer")
    request(own, *FIRST)
    assert cli(*EMBED, "--replace")[0] == 0
    assert "newcomer" not in enrolled()


def test_forgotten_people_are_enrolled_only_on_request(own, cli):
    assert cli(*EMBED)[0] == 0
    assert enrolled().isdisjoint(FIRST)
    assert "7/copy.png" not in np.load("g.npz")["path"]
    assert cli("embed", RELEASE, "data/photos/7", "-o", "part.npz")[0] == 0
    assert enrolled("part.npz") == {"7"}
    assert cli(*EMBED, "--replace", "--include-forgotten")[0] == 0
    assert enrolled().issuperset(FIRST)


def test_a_forgotten_photo_is_not_enrolled_under_another_name(own, cli, tmp_path):
    new = photos(tmp_path / "new", ["ann", "bo"], shots=2)
    Image.open(own / "data/photos/007/1.png").resize((48, 96)).save(new / "ann/larger.png")
    shutil.copyfile(new / "bo/0.png", new / "ann/same.png")
    assert "near-copy" in codes_in(cli("embed", RELEASE, new, "-o", "g.npz")[2])
    assert "ann/larger.png" not in np.load("g.npz")["path"]
    shutil.copyfile("g.npz", "pruned.npz")
    change(own, "split.absent=[bo]")
    request(own, "bo")
    (new / "bo").rename(new / "bob")
    assert (
        cli("embed", RELEASE, new, "-o", "g.npz", "--add")[0] == cli("prune", "pruned.npz")[0] == 0
    )
    for file in ("g.npz", "pruned.npz"):
        assert np.load(file)["path"].tolist() == ["ann/0.png", "ann/1.png"]


def test_new_photos_are_read_with_the_studys_pattern(own, cli, tmp_path):
    change(own, "data.format=pattern", "data.pattern=['{identity}/*', '{identity}@*']")
    for name in ("ann@door", "007@door"):
        photo(tmp_path / f"new/{name}.png", name)
    assert cli("embed", RELEASE, tmp_path / "new", "-o", "g.npz")[0] == 0
    assert enrolled() == {"ann"}


def test_a_bundle_has_real_names_only_on_request(own, cli):
    assert cli("bundle", "-o", "default")[0] == cli("bundle", "-o", "real", "--real-names")[0] == 0
    assert set(identities_of(read_list(own / "default/retain.csv"))).isdisjoint(retained(own))
    assert identities_of(read_list(own / "real/retain.csv")) == retained(own)


def test_git_adds_no_gallery_or_bundle(own, cli):
    def git(*arguments):
        return subprocess.run(["git", *arguments], check=True, capture_output=True).stdout

    shutil.rmtree(own / ".git", ignore_errors=True)
    for name in ("g.npz", "new folder/#g [1].npz"):
        assert cli(*EMBED[:-1], name)[0] == 0
    assert cli("bundle", "-o", "for the auditor ")[0] == 0
    git("init")
    git("add", "-A")
    added = git("ls-files")
    assert b"params.yaml" in added
    assert b".npz" not in added
    assert b"auditor" not in added
    git("add", "--force", "g.npz")
    refused(cli(*EMBED, "--replace"), "tracked-by-git", "g.npz")


def test_every_output_is_recorded_wherever_it_goes(own, cli, tmp_path, quick_onnx):
    for output, command in WRITERS.items():
        assert cli(*command[:-1], tmp_path / output)[0] == 0
    assert cli("head", "fit", tmp_path / "g.npz", "-o", tmp_path / "head")[0] == 0
    kinds = {copy.path.name: copy.kind for copy in recorded_copies(own)}
    assert kinds == {"g.npz": "gallery", "core.onnx": "export", "bundle": "bundle", "head": "head"}
    assert not (tmp_path / ".gitignore").exists(), "a folder outside the repository is left alone"


def test_the_images_of_a_killed_verify_are_recorded(own, tmp_path):
    script = (
        "import os, tempfile, mome; from mome.certify.replay import Replay;"
        f"tempfile.tempdir = {str(tmp_path)!r}; Replay.run = lambda *_: os._exit(9);"
        "mome.verify('results/release')"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    (copy,) = recorded_copies(own)
    assert list(copy.path.rglob("retain.pack"))


@pytest.mark.parametrize(
    ("output", "module", "step"),
    [
        ("g.npz", embed, "embed_files"),
        ("core.onnx", export, "_trace"),
        ("bundle", bundle, "_describe"),
    ],
)
def test_a_request_during_a_command_stops_it(
    own, cli, monkeypatch, quick_onnx, output, module, step
):
    work, founder = getattr(module, step), retained(own)[-1]
    monkeypatch.setattr(module, step, lambda *given: request(own, founder) or work(*given))
    refused(cli(*WRITERS[output]), "withdrawn-release")
    assert not (own / output).exists()
    assert not list(own.glob(".mome-*"))


def test_a_newcomer_who_asks_during_embed_is_left_out(own, cli, monkeypatch):
    photos(own / "data/photos", ["newcomer"])
    work = embed.embed_files
    monkeypatch.setattr(embed, "embed_files", lambda *a: request(own, "newcomer") or work(*a))
    assert cli(*EMBED)[0] == 0
    assert "newcomer" not in enrolled()


def test_a_row_removed_from_a_head_enters_the_ledger(own, cli, tmp_path):
    assert cli("embed", RELEASE, photos(tmp_path / "new", "abc"), "-o", "g.npz")[0] == 0
    mome.head.fit("g.npz", "head", loss="ridge")
    mome.head.remove("head", rows=[1], paths=["b/2.png"])
    assert mome.prune("g.npz") == (2, 10)


@pytest.mark.parametrize(
    "name", ["core.safetensors", "model.json", "certificate.json", "signature.json"]
)
@pytest.mark.parametrize("damage", ["truncated", "edited"])
def test_a_damaged_kept_file_is_named_and_left_alone(own, cli, tmp_path, name, damage):
    key, public = key_pair(tmp_path / "key")
    assert cli("sign", "--key", key)[0] == 0
    kept = own / "releases" / digest(own)[:16]
    content = (kept / name).read_bytes()
    edits = {
        "core.safetensors": content[:-4] + b"\1\1\1\1",
        "model.json": content.replace(b'"height": 16', b'"height": 32'),
        "certificate.json": content.replace(b'"height": 16', b'"height": 32'),
        "signature.json": content.replace(b'"payload": "eyJ', b'"payload": "eyK'),
    }
    (kept / name).write_bytes(broken := content[:-20] if damage == "truncated" else edits[name])
    commands = [
        ("verify", kept, "--signer", public),
        ("sign", kept, "--key", key),
        ("sign", "--key", key),
        ("bundle", "-o", "bundle", "--release", kept),
        ("bundle", "-o", "bundle"),
    ]
    if name in ("core.safetensors", "model.json"):
        commands += [
            ("embed", kept, *EMBED[2:]),
            ("export", kept, "-o", "core.onnx"),
            ("search", kept, "g.npz", "data/photos/7/0.png"),
            ("calibrate", kept, "--false-match-rate", 0.5),
        ]
    for command in commands:
        refused(cli(*command), "damaged-file", name)
    assert (kept / name).read_bytes() == broken


@pytest.mark.parametrize("value", [float("nan"), 1e30], ids=["a tensor", "the outputs"])
def test_a_core_that_is_not_finite_is_not_released(own, tmp_path, value):
    core = own / "results/core/42/core.safetensors"
    tensors = read_tensors(core)
    for name in (name for name in tensors if name.startswith("trunk.") and "norm" in name):
        tensors[name] = torch.full_like(tensors[name], value)
    write_tensors(core, tensors, MODEL.metadata(MODEL.read_header(core)))
    retain = Pack.open(own / "results/split/42/retain.pack")
    with raises_code("not-finite", kind=CheckFailed):
        write_release(tmp_path / "release", core, list(own.glob("results/teachers/42/*")), retain)
    assert not (tmp_path / "release").exists()

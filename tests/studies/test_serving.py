"""Inside a study, serving follows its held-out people, its requests and its releases."""

import json
import shlex
import shutil

import numpy as np
import pytest

import mome
from errors import codes_in, raises_code
from inprocess import build
from mome.audit.cosines import unit_vectors
from mome.audit.scores import ROLES, Scores
from mome.datasets.manifest import identities_of, read_list, with_role, write_list
from own import FIRST, change, photos, request, retained

GALLERY = ("embed", "results/release", "data/photos", "--by-folder", "-o", "g.npz")


def held_out(root):
    return identities_of(read_list(root / "results/evaluate/test.csv"))


@pytest.mark.xdist_group("snakemake")
@pytest.mark.parametrize(
    ("file", "scored_as"),
    [
        ("original/42/original", "methods/original"),
        ("references/42/retrain", "methods/retrain"),
        ("baselines/42/ga", "baselines/ga"),
        ("consolidate/42/payload", "methods/full"),
        ("cotrain/42/payload", "methods/full_cotrained"),
    ],
)
def test_any_model_embeds_as_it_was_scored(built, cli, tmp_path, file, scored_as):
    results = built("snakemake").root / "results"
    rows, expected = Scores.open(results / f"score/42/{scored_as}.safetensors").embedded()
    scored = with_role(read_list(results / "split/42/roles.csv"), *ROLES)
    folder, model = results.parent / "data/generated", results / f"{file}.safetensors"
    listed = (scored[row]._replace(path=str(folder / scored[row].path)) for row in rows)
    write_list(tmp_path / "list.csv", listed, roles=False)
    assert cli("embed", model, "list.csv", "-o", "g.npz")[0] == 0
    assert unit_vectors(np.load("g.npz")["embedding"]) == pytest.approx(expected, abs=1e-3)
    assert "other-model" in codes_in(cli("search", results / "release", "g.npz", "x.png")[2])
    assert mome.calibrate(model, false_match_rate=0.5).people == 6
    assert "not-a-release" in codes_in(cli("export", model, "-o", "model.onnx")[2])


def test_a_request_counts_at_once_in_search_prune_and_embed(own, cli):
    assert cli(*GALLERY, "--include-forgotten")[0] == 0
    photos(own / "data/photos", ["newcomer"])
    assert cli(*GALLERY, "--add", "--include-forgotten")[0] == 0
    request(own, "newcomer")
    search = ("search", "results/release", "g.npz", "data/photos/newcomer/0.png", "-k99", "--json")
    status, out, said = cli(*search)
    hits = json.loads(out)[0]["hits"]
    assert status == 0
    assert len(hits) == 4 * 14
    assert "gallery-needs-pruning" in codes_in(said)
    assert {hit["identity"] for hit in hits}.isdisjoint(["newcomer", *FIRST])

    remedy = shlex.split(said.partition("them with: mome")[2].splitlines()[0])
    assert cli(*remedy)[0] == 0
    assert len(np.load("g.npz")["path"]) == 56
    _, again, said = cli(*search)
    assert again == out
    assert "gallery-needs-pruning" not in codes_in(said)
    assert cli(*GALLERY, "--add")[0] == 0
    assert len(np.load("g.npz")["path"]) == 56

    (own / "data/request.csv").write_text(f"path\n{(asked := f'{held_out(own)[0]}/1.png')}\n")
    assert mome.prune("g.npz") == (1, 55)
    assert asked not in np.load("g.npz")["path"]


def test_a_withdrawn_release_is_not_served_but_its_gallery_is_pruned(own, cli, monkeypatch):
    assert cli(*GALLERY, "--omit-forgotten")[0] == 0
    model, founder = mome.load("results/release"), retained(own)[-1]
    request(own, founder)
    for command in (
        (*GALLERY, "--replace"),
        ("embed", "results/core/42/core.safetensors", *GALLERY[2:]),
        ("export", "results/release", "-o", "core.onnx"),
        ("search", "results/release", "g.npz", "data/photos/7/0.png"),
        ("calibrate", "results/release", "--false-match-rate", 0.5),
    ):
        status, _, error = cli(*command)
        assert status == 2, command
        assert "withdrawn-release" in codes_in(error), command
    status, _, said = cli("prune", "g.npz")
    assert status == 0
    assert "gallery-withdrawn" in codes_in(said)
    assert len(np.load("g.npz")["path"]) == 52

    build(own)
    monkeypatch.chdir(own.parent)
    with raises_code("withdrawn-release"):  # though its folder now holds another
        mome.search(model, own / "g.npz", own / "data/photos/7/0.png")


def test_calibration_reads_only_people_whom_that_release_never_saw(own, cli, tmp_path):
    shutil.copytree(own / "results/release", own / "first")
    unseen = set(held_out(own))
    with raises_code("too-few-people", "2 held-out"):
        mome.calibrate("first", false_match_rate=0.1)
    joined = [f"new{number}" for number in range(12)]
    photos(own / "data/photos", joined)
    change(own, "split.test_fraction=0.5")
    build(own)
    unseen = unseen.union(joined).intersection(held_out(own))
    assert 4 <= len(unseen) < len(held_out(own))
    assert mome.calibrate("first", false_match_rate=0.5).people == len(unseen)

    calibration = mome.calibrate("results/release", false_match_rate=0.1)
    for name in held_out(own):
        shutil.copytree(own / "data/photos" / name, tmp_path / "held" / name)
    assert cli("embed", "results/release", tmp_path / "held", "-o", "held.npz")[0] == 0
    given = mome.calibrate("results/release", false_match_rate=0.1, held_out="held.npz")
    assert calibration.people == len(held_out(own))
    assert calibration.photos == given.photos
    assert calibration.threshold == pytest.approx(given.threshold, abs=2e-5)
    assert cli(*GALLERY)[0] == 0
    with raises_code("not-held-out", "g.npz"):
        mome.calibrate("results/release", false_match_rate=0.1, held_out="g.npz")

    assert cli("purge", "--sources", "--yes")[0] == 0
    assert mome.calibrate("results/release", "g.npz", false_match_rate=0.1) == calibration

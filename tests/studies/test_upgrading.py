"""A study that release 0.2.0 made goes on working, with its own files and after `mome upgrade`."""

import shutil

import pytest

from inprocess import build, make, shortened
from own import FIRST, change, digest, photos, request, retained
from workspace import RELEASED, TINY, Workspace

STUDY = RELEASED / "0.2.0/study"


@pytest.mark.slow_under("dvc")
def test_it_builds_verifies_and_keeps_its_ledger(installed, engine, tmp_path, cli):
    root = shutil.copytree(STUDY, make(tmp_path / "study", "custom"), dirs_exist_ok=True)
    photos(root / "data/photos")
    request(root, "Zoë Li")
    study = Workspace(root, installed)
    study.build(engine)
    assert not set(FIRST) & set(retained(root)), "007 is in its ledger"
    before = digest(root)
    assert cli("bundle", "-o", tmp_path / "bundle", cwd=root)[0] == cli("upgrade")[0] == 0
    assert "mome.study.job" in (root / "stages/core.py").read_text()
    study.build(engine)
    assert digest(root) == before
    for release in (root / "results/release", tmp_path / "bundle/release"):
        assert cli("verify", release)[1].startswith("Verified:")


def test_its_whole_graph_gives_the_numbers_that_todays_gives(tmp_path):
    found = []
    for name in ("old", "new"):
        root = make(tmp_path / name, "quick", *TINY, *shortened())
        change(root, "violations.percents=[25]", "baselines={ga: {steps: 2}}")
        change(root, "experiments={references: false, ablation: [no_step2], skew: [camera]}")
        if name == "old":
            shutil.copytree(STUDY / "stages", root / "stages", dirs_exist_ok=True)
            shutil.copyfile(STUDY / "workflow/research.yaml", root / "dvc.yaml")
        change(root, "relearning={}" if name == "old" else "relearning.steps=0")  # it had none
        build(root, skip=["figures", "report"])
        found.append(Workspace(root, None).results())
    scores = [{name for name in one if name.startswith("results/score/")} for one in found]
    assert scores[0] == scores[1]
    assert found[0]["results/metrics.json"] == found[1]["results/metrics.json"]

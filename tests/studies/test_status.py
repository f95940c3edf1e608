"""`mome status` shows a job while it trains, and changes nothing."""

import json
import shutil

import pytest

from errors import codes_in
from inprocess import build, make
from mome.engine import monitor
from mome.study.presets import template
from mome.train.resume import Resumable
from own import FIRST, SMALL, contents, photos, request
from workspace import Workspace

SITE = template() / "src"


@pytest.mark.parametrize(("validation", "measured_on"), [(0, "test"), (2, "validation")])
def test_it_shows_and_evaluates_a_running_job(tmp_path, cli, monkeypatch, validation, measured_on):
    settings = ["cluster.checkpoint_seconds=0", f"split.validation={validation}"]
    root = make(tmp_path / "study", "custom", *SMALL, *settings, "core.recipe={steps: 6, lr: 2e-3}")
    photos(root / "data/photos")
    request(root, *FIRST)
    monkeypatch.setattr(monitor, "_SECONDS_BETWEEN_WRITES", 0)
    after_step, seen = Resumable.after_step, {}

    def look(self, done):
        after_step(self, done)
        if done == 4 and (root / "logs/core@42.log").exists():
            seen.update(json.loads(Workspace(root, SITE).run("mome", "status", "--json").stdout))
            shutil.copytree(root / "logs/progress", tmp_path / "progress")
            shutil.copytree(root / ".mome/checkpoints", tmp_path / "checkpoints")

    monkeypatch.setattr(Resumable, "after_step", look)
    build(root)
    (job,) = seen["jobs"]
    assert job["job"] == "core@42"
    assert job["step"] in (3, 4)
    assert job["total"] == 6
    assert job["seconds_left"] > 0

    # A job that was killed leaves its report behind, but holds no lock.
    shutil.copytree(tmp_path / "progress", root / "logs/progress", dirs_exist_ok=True)
    shutil.copytree(tmp_path / "checkpoints", root / ".mome/checkpoints", dirs_exist_ok=True)
    assert json.loads(cli("status", "--json", cwd=root)[1]) == {"jobs": []}

    monkeypatch.setattr("mome.study.status.running_jobs", lambda _: {"core@42", "evaluate"})
    before = contents(root)
    training, scoring = json.loads(cli("status", "--evaluate", "--json")[1])["jobs"]
    assert training["evaluation"]["on"] == measured_on
    assert training["evaluation"]["step"] in (2, 3, 4)
    assert 0 < training["evaluation"]["map"] <= 100
    text = cli("status", "--evaluate")[1]
    assert f"{training['evaluation']['map']:.1f}" in text
    assert f"{job['losses']['Core']:.3f}" in text
    assert scoring["step"] is None
    assert "unavailable" in scoring["evaluation"]
    assert contents(root) == before


def test_it_needs_a_study(cli):
    assert codes_in(cli("status")[2]) == {"not-a-study"}

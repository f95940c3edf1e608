"""A study, and the project itself, work on other people's machines."""

import os
import shutil
import subprocess

import pytest

from inprocess import make
from mome.config.values import parse_yaml
from mome.study.presets import template
from own import contents
from workspace import Workspace


@pytest.mark.parametrize("source", ["a study", "the project"])
def test_git_on_windows_changes_no_line_ending(tmp_path, source):
    root = make(tmp_path / "source", "quick")
    if source == "the project":
        for name in (".gitattributes", "run", "dvc.lock"):
            shutil.copyfile(template() / name, root / name)
        for name in ("src/mome/report", "tests/released/0.2.0/bundle"):
            shutil.copytree(template() / name, root / name)
    (root / "results/plots").mkdir(parents=True)
    (root / "results/plots/own.csv").write_bytes(b"x,y\r\n1,2\r\n")
    study = Workspace(root, None)
    study.commit()
    study.git("clone", "--config", "core.autocrlf=true", root, tmp_path / "clone")
    cloned = contents(tmp_path / "clone", but=(".git/",))
    assert cloned.keys() >= {"stages/core.py", "results/plots/own.csv"}
    assert cloned.items() <= contents(root).items()


def test_a_folders_own_git_attributes_are_kept(tmp_path):
    (tmp_path / ".gitattributes").write_text("*.bin filter=lfs\n")
    ours = (template() / ".gitattributes").read_text()
    assert (make(tmp_path, "quick") / ".gitattributes").read_text() == ours + "*.bin filter=lfs\n"


@pytest.mark.parametrize("profile", ["default", "slurm"])
def test_no_profile_needs_a_solver(tmp_path, profile):
    file = make(tmp_path, "quick") / f"profiles/{profile}/config.yaml"
    assert parse_yaml(file.read_text(), profile)["scheduler"] == "greedy"


def test_the_workflow_writes_the_diff_to_the_pull_requests_summary(tmp_path):
    """This runs the workflow's last step in a clone that has only `origin/main`."""
    study = Workspace(make(tmp_path / "study", "quick"), None)
    (study.root / "results").mkdir()
    shutil.copy(template() / "results/metrics.json", study.root / "results")
    study.commit()
    study.git("branch", "--move", "main")
    study.git("checkout", "-b", "change")
    study.set("core.recipe.lr=0.123")
    study.commit()
    study.git("clone", study.root, clone := tmp_path / "clone")
    workflow = clone / ".github/workflows/mome-diff.yml"
    step = parse_yaml(workflow.read_text(), workflow.name)["jobs"]["diff"]["steps"][-1]
    variables = {"GITHUB_BASE_REF": "main", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    subprocess.run(
        ["bash", "-e", "-c", step["run"]], cwd=clone, env=os.environ | variables, check=True
    )
    assert "core.recipe.lr" in (tmp_path / "summary").read_text()

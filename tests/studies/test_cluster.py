"""Submitting jobs, mixed hardware, partial tables, and sharing results through a remote."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from inprocess import build, make
from mome.engine.cluster import machines
from mome.study.study import Study
from mome.train import run
from own import SMALL, photos, request
from workspace import TINY, Workspace

LAUNCHER = """
import pathlib, subprocess, sys
seen = pathlib.Path("launched")
first = not seen.exists()
with seen.open("a") as file:
    print(sys.argv[2], file=file)
sys.exit(143 if first else subprocess.run(sys.argv[1:]).returncode)
"""


@pytest.mark.slow
def test_dvc_submits_the_heavy_stages_and_tries_again(installed, tmp_path):
    launcher = f"cluster.launcher={json.dumps(shlex.join([sys.executable, '../launch.py']))}"
    (tmp_path / "launch.py").write_text(LAUNCHER)
    root = make(tmp_path / "study", "custom", *SMALL, launcher)
    photos(root / "data/photos")
    request(root, "007")
    study = Workspace(root, installed)
    study.build("dvc")
    expected = [
        f"stages/{name}.py" for name in ("prepare", "prepare", "teachers", "core", "evaluate")
    ]
    assert (root / "launched").read_text().split() == expected
    (root / "results/core/42/core.safetensors").unlink()
    study.run("stages/core.py")
    assert (root / "launched").read_text().split() == expected, "it was in the store"
    study.set("cluster.launcher=null")
    assert build(root) == []


def test_a_login_node_needs_no_gpu(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    root = make(tmp_path, "quick", *TINY, "device=cuda")
    assert json.loads(cli("check", "--json", cwd=root)[1])["codes"] == ["no-gpu"]
    monkeypatch.setenv("MOME_LAUNCHER", "srun --gpus=1")
    assert cli("check", "--json")[0] == 0
    monkeypatch.delenv("MOME_LAUNCHER")
    command = [sys.executable, "-m", "snakemake", "-n", "--config", "cluster=True"]
    planned = subprocess.run(
        [*command, "--workflow-profile", "none"], capture_output=True, text=True
    )
    assert planned.returncode == 0, planned.stderr
    assert "stages/core.py" in planned.stdout


@pytest.fixture(scope="module")
def two_splits(tmp_path_factory):
    root = make(tmp_path_factory.mktemp("two"), "quick", *TINY, "split.seeds=[42, 43]")
    build(root, skip=["figures"])
    return root


@pytest.mark.xdist_group("two splits")
def test_cores_from_different_hardware_are_not_compared(two_splits, tmp_path, monkeypatch):
    root = shutil.copytree(two_splits, tmp_path / "study")
    shutil.rmtree(root / ".mome/store/cotrain")
    other = machines.environment.hardware("cpu") | {"processor": "another"}
    monkeypatch.setattr(run, "hardware", lambda _: other)
    build(root, skip=["figures"])
    for name in ("tables/main.md", "report.html"):
        assert "check could not be made" in (root / "results" / name).read_text()
    assert (
        "are the same bytes with and without" not in (root / "results/tables/main.md").read_text()
    )
    certificate = json.loads((root / "results/metrics.json").read_text())["certificate"]
    assert certificate["verified"] is False
    assert "processor" in certificate["unchecked"]


@pytest.mark.xdist_group("two splits")
def test_the_main_table_from_the_finished_splits(two_splits, tmp_path, cli):
    root = shutil.copytree(two_splits, tmp_path / "study")
    whole = cli("show", cwd=root)[1]
    assert "2 splits" in whole
    assert re.search(r"^\| Full +\| +2 \|.* ± ", whole, re.M)
    (root / "results/original/43/original.safetensors").unlink()
    status, out, _ = cli("show", "--partial", "-o", "so-far")
    assert status == 0
    assert "PARTIAL: 1 of 2 splits (42)" in out
    assert re.search(r"^\| Full +\| +1 \|[^±]*$", out, re.M)
    assert all("PARTIAL" in file.read_text() for file in root.glob("so-far/*"))
    Workspace(root, None).set("core.recipe.lr=0.5")
    assert "no split has finished" in cli("show", "--partial")[2]


@pytest.mark.xdist_group("dvc")
@pytest.mark.slow
def test_a_clone_pulls_the_results_and_nothing_sensitive_left_home(built, tmp_path):
    study, remote = built("dvc").copy(tmp_path / "study"), tmp_path / "remote"
    study.run("dvc", "remote", "add", "--default", "shared", remote)
    study.commit()
    study.run("dvc", "push")
    study.git("clone", study.root, tmp_path / "clone")
    clone = Workspace(tmp_path / "clone", study.site)
    clone.run("dvc", "pull", "results/tables", "results/release")
    main = (study.root / "results/tables/main.md").read_text()
    assert main in clone.run("mome", "show").stdout
    assert "methods.core.map" in clone.run("dvc", "metrics", "show", "--md").stdout
    for file in (study.root / "results/release").iterdir():
        assert (clone.root / "results/release" / file.name).read_bytes() == file.read_bytes()
    assert not (clone.root / "logs").exists()

    kinds = {"retained": set(), "aggregate": set(), "sensitive": set()}
    for output in (out for job in Study(study.root).graph.jobs() for out in job.outputs):
        path = study.root / output.path
        kinds[output.kind] |= {f.read_bytes() for f in (path, *path.rglob("*")) if f.is_file()}
    allowed = kinds["retained"] | kinds["aggregate"]
    pushed = {f.read_bytes() for f in remote.rglob("*") if f.is_file() and f.suffix != ".dir"}
    assert len(kinds["sensitive"] - allowed) > 15  # the co-trained Core is Core's bytes
    assert kinds["retained"] <= pushed <= allowed
    tracked = subprocess.check_output(
        ["git", "ls-files", "results", "data", "logs"], cwd=study.root
    )
    assert set(os.fsdecode(tracked).split()) == {
        "data/README.md",
        "results/metrics.json",
        "results/plots/roc.csv",
        "results/plots/training.csv",
    }


@pytest.mark.parametrize(
    ("flags", "asked"),
    [
        ([], "core True False"),
        (["--default-resources", "gres='gpu:1'"], "core False False"),
        (["--set-resources", "core:gres=gpu:a100:1"], "core False False"),
    ],
)
def test_a_job_asks_for_a_gpu_unless_gres_does(tmp_path, flags, asked):
    root = make(tmp_path, "custom", "device=cuda")
    with (root / "Snakefile").open("a") as file:
        file.write("\nrules_ = map(workflow.get_rule, ('core', 'split'))\n")
        file.write("print('core', *('gpu' in rule_.resources for rule_ in rules_))\n")
    command = [sys.executable, "-m", "snakemake", "--list-rules", "--config", "cluster=True"]
    command += flags
    assert asked in subprocess.run(command, cwd=root, capture_output=True, text=True).stdout

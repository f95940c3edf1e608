"""What happens before any job: plans, estimates, weights, GPUs and older studies."""

import json
import os
import re
import subprocess
import sys
import time

import pytest
from dvc.repo import Repo

import datasets
from inprocess import make, shortened
from mome.engine.cluster.environment import _torch_has_cuda
from mome.study.estimate import time_taken
from mome.study.presets import presets
from mome.study.study import Study
from workspace import TINY

MAIN = "results/tables/main.md"


def snakemake(root, *arguments, **environment):
    command = [sys.executable, "-m", "snakemake", *arguments]
    return subprocess.run(
        command, cwd=root, env=os.environ | environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("preset", presets())
def test_every_preset_gives_a_whole_graph(tmp_path, preset):
    graph = Study(make(tmp_path, preset)).graph
    outputs = [output.path for job in graph.jobs() for output in job.outputs]
    assert len(outputs) == len(set(outputs))
    assert {file for job in graph.jobs() for file in graph.inputs(job)} <= set(outputs)


def test_snakemake_plans_the_papers_study_without_data_or_weights(tmp_path):
    done = snakemake(make(tmp_path, "market"), "-n", "--quiet", "rules")
    assert done.returncode == 0, done.stderr
    assert re.search(r"^baselines +75$", done.stdout + done.stderr, re.MULTILINE)
    assert "Planning without it" in done.stderr


def test_snakemake_plans_one_table_without_the_parts_that_it_does_not_show(tmp_path):
    done = snakemake(make(tmp_path, "quick-all"), "-n", "--quiet", "rules", "--", MAIN)
    assert done.returncode == 0, done.stderr
    rules = set(re.findall(r"^(\w+) +\d+$", done.stdout + done.stderr, re.MULTILINE))
    assert {"core", "baselines", "choose", "tables"} <= rules
    assert not rules & {"violations", "ablation", "relearning", "isolation", "report"}


def test_weights_that_cannot_be_fetched_stop_snakemake_with_status_2(tmp_path):
    root = make(tmp_path, "quick", *TINY, "model.pretrained=nobody/nothing")
    done = snakemake(root, "-j1", HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path / "hub"))
    assert done.returncode == 2
    assert "model.pretrained: cannot fetch model.safetensors of nobody/nothing" in done.stderr
    assert not (root / "results").exists()


@pytest.mark.skipif(not _torch_has_cuda(), reason="needs a build of torch for CUDA")
def test_snakemake_is_given_a_slot_for_each_gpu(tmp_path):
    root = make(tmp_path / "study", "quick", *TINY, "device=cuda")
    (root / "Snakefile").write_text(
        "from mome.engine.cluster import environment\n"
        "environment._listed = lambda _: ([environment._Gpu(n, 'H100', 9) for n in 'ab'], None)\n"
        + (root / "Snakefile").read_text()
        + "\nasked = [workflow.get_rule(name).resources for name in ('core', 'tables')]\n"
        "held = [workflow.global_resources, *asked]\n"
        "slots = [own[GPU_SLOTS] if GPU_SLOTS in own else 0 for own in held]\n"
        "print('slots', *(getattr(n, 'value', n) for n in slots))\n"  # older ones hold an int
    )
    done = snakemake(root, "-n", "--quiet", "rules", CUDA_VISIBLE_DEVICES="0,1")
    assert "slots 2 1 0" in done.stdout, done.stderr


def test_check_prints_jobs_and_steps_and_estimates_their_cost(cli, tmp_path):
    datasets.market(tmp_path / "data/Market-1501-v15.09.15")
    small = "model.transreid={width: 8, depth: 2, heads: 1, patch: 8, shift: 1, parts: 0}"
    settings = ["data.height=16", "data.width=8", "train.batch_identities=3", small]
    epochs = [
        "teachers.recipe.steps=null",
        "teachers.recipe.epochs=7",
        "baselines={ga: {epochs: 3}}",
    ]
    root = make(tmp_path, "market", *shortened(), *settings, *epochs, "split.seeds=[1, 2]")
    status, out, _ = cli("check", cwd=root)
    assert status == 0
    assert re.search(r"^teachers +2 +0 +28$", out, re.MULTILINE)  # 6 identities, 3 to a batch
    assert re.search(r"^baselines +2 +0 +12$", out, re.MULTILINE)
    assert re.search(r"^original +1 +0 +2$", out, re.MULTILINE), "the splits share it"
    found = json.loads(cli("check", "--time", "--json")[1])
    assert found["hours"] > sum(stage["hours"] for stage in found["training"].values()) > 0
    assert 1e5 < 1e9 * found["disk_gb"] < 1e7
    assert not (root / "results").exists()


def test_the_graph_survives_being_rewritten_by_dvc_and_by_an_upgrade(cli, tmp_path):
    root = make(tmp_path, "quick-all")
    before = list(Study(root).graph.jobs())
    with Repo(str(root)) as repo:
        repo.stage.add(name="own", cmd="touch own.txt", outs=["own.txt"])
    for _ in ("as DVC wrote it", "as the upgrade did"):
        *ours, own = Study(root).graph.jobs()
        assert (ours, own.command) == (before, "touch own.txt")
        assert cli("upgrade", cwd=root)[0] == 0


def test_no_training_depends_on_the_scheduler_or_on_settings_that_it_does_not_read(tmp_path):
    study = Study(make(tmp_path, "quick-all"))
    apart = ("config.schema", "config.head", "config.audits", "engine.graph", "study.study")
    reached = {
        (job.stage, name)
        for job in study.graph.jobs()
        for name in apart
        if "device" in job.params and f"mome.{name}" in study.code_of(job).modules
    }
    assert not reached


def test_an_estimate_counts_work_and_not_the_wait_for_a_processor():
    def work_and_wait():
        until = time.process_time() + 0.1
        while time.process_time() < until:
            pass
        time.sleep(1)

    assert 0.09 < time_taken(work_and_wait, "cpu") < 0.6

"""Each backbone, scaled down, on a real GPU: from data to tables, a resume and a replay."""

import contextlib
import json
import shutil

import numpy as np
import pytest
import torch
from test_portability import COMMITTED
from test_resume import EVERY_STEP, METHOD, UNTRAINED, Killed, every_method, killing, logs, models
from test_tasks import CASES, study_of

import inprocess
from inprocess import build, make
from mome.engine.cluster import environment
from mome.study.runner import execute
from own import change
from workspace import TINY

__all__ = ["killing"]  # a fixture
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("precision", ["fp32", "bf16", "portable"])
@pytest.mark.parametrize("preset", ["veri", "market-agw", "market-clip", "cifar10-half"])
def test_a_study_resumes_and_replays(cli, tmp_path, killing, monkeypatch, preset, precision):
    draw, settings = CASES[preset]
    (tmp_path / "mine.py").write_text(METHOD)
    settings = [*settings, "device=cuda", f"precision={precision}", "core.recipe.steps=7"]
    if preset == "veri":
        settings += [every_method(), "experiments={ablation: [shared_stream], post_hoc: [restart]}"]
    whole = study_of(tmp_path / "whole", preset, draw, settings)
    build(whole, skip=["figures"])
    assert json.loads((whole / "results/metrics.json").read_text())["certificate"]["verified"]

    def until_done(*arguments):
        for _ in range(30):
            with contextlib.suppress(Killed):
                return execute(*arguments)
        raise AssertionError("the job makes no progress")

    killing()
    monkeypatch.setattr(inprocess, "execute", until_done)
    build(killed := study_of(tmp_path / "killed", preset, draw, [*settings, EVERY_STEP]), UNTRAINED)
    assert "resumed after" in logs(killed)
    assert models(killed) == models(whole)
    assert cli("verify", whole / "results/release")[0] == 0


def test_a_portable_study_gives_the_results_that_a_cpu_gave(cli, tmp_path, monkeypatch):
    shutil.copy(COMMITTED / "params.yaml", root := make(tmp_path / "study", "quick"))
    change(root, "device=cuda")
    build(root)
    for name in ("metrics.json", "plots/roc.csv", "plots/training.csv"):
        assert (root / "results" / name).read_text() == (COMMITTED / name).read_text()

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    status, said, _ = cli("verify", root / "results/release")
    assert status == 0, said


def test_a_release_embeds_alike_on_the_cpu_but_does_not_replay_there(cli, tmp_path, monkeypatch):
    build(root := make(tmp_path / "study", "quick", *TINY, "device=cuda"), skip=["figures"])
    embeddings = []
    for device in ("cuda", "cpu"):
        file = tmp_path / f"{device}.npz"
        cli(
            "embed",
            root / "results/release",
            root / "data/generated",
            "-o",
            file,
            "--device",
            device,
        )
        embeddings.append(np.load(file)["embedding"])
    np.testing.assert_allclose(*embeddings, atol=1e-4)
    assert json.loads(cli("check", "--time", "--json", cwd=root)[1])["gpu_gb"] > 0

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    status, out, _ = cli("verify", root / "results/release")
    assert status == 3
    assert "cuda" in out


def test_the_recorded_gpu_is_the_one_that_torch_uses():
    properties = torch.cuda.get_device_properties(0)
    kind = f"{properties.name}, {properties.multi_processor_count} multiprocessors"
    assert environment.hardware("cuda")["gpu"] == kind
    assert environment.gpu_identity(environment.usable_gpus()[0]) == f"GPU-{properties.uuid}"
    assert environment.has_bf16("cuda") == (properties.major >= 8)

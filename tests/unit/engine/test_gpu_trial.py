"""A GPU must give the golden digests before portable arithmetic uses it. The GPUs are stand-ins."""

import sys

import pytest

from errors import codes_in, raises_code
from mome.base.progress import collect_warnings
from mome.config.params import parse_settings
from mome.engine.cluster import environment, gpu_trial
from mome.engine.cluster.machines import Machine
from mome.study.presets import preset_text

TRIAL = """
import os, pathlib
gpu = os.environ["CUDA_VISIBLE_DEVICES"]
print(gpu, file=open("trials", "a"))
exec(pathlib.Path(f"gpu{gpu}").read_text())
"""
PASSES, FAILS = "print('{}')", """print('{"convolutions": "gave 12, not 34"}')"""


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    """Two GPUs of one kind. The returned function sets what the trial of each one does."""
    listed = [environment._Gpu(uuid, "H100", 9) for uuid in ("GPU-a", "GPU-b")]
    monkeypatch.setattr(environment, "_listed", lambda visible: (listed, None))
    monkeypatch.setattr(environment, "_torch_has_cuda", lambda: True)
    monkeypatch.setattr(environment, "_torch_fault", lambda: None)
    monkeypatch.setattr(gpu_trial, "_TRIAL", [sys.executable, "-c", TRIAL])
    for cached in ("_fault_of", "_warn_once"):  # Each call then acts like a new process.
        monkeypatch.setattr(gpu_trial, cached, getattr(gpu_trial, cached).__wrapped__)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for variable in ("CUDA_VISIBLE_DEVICES", environment.GPU_EXPECTED):
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "trials").touch()
    return lambda *ends: [(tmp_path / f"gpu{n}").write_text(end) for n, end in enumerate(ends)]


def device(setting, precision="portable"):
    text = preset_text("quick", [f"device={setting}", f"precision={precision}"])
    return Machine.this(parse_settings(text, "quick")).device


def trials(folder):
    return (folder / "trials").read_text().split()


def test_each_gpu_is_checked_once_and_again_when_torch_changes(gpus, tmp_path, monkeypatch):
    gpus(PASSES, PASSES)
    assert device("auto") == device("cuda") == "cuda"
    assert trials(tmp_path) == ["0", "1"]
    monkeypatch.setattr(environment, "_version", lambda distribution: "99")
    assert device("auto") == "cuda"
    assert trials(tmp_path) == ["0", "1", "0", "1"]


@pytest.mark.parametrize("expected", [False, True])
def test_if_a_gpu_fails_auto_says_so_and_cuda_stops(gpus, tmp_path, monkeypatch, expected):
    gpus(PASSES, FAILS)
    if expected:  # as in a job on a cluster
        monkeypatch.setenv(environment.GPU_EXPECTED, "1")
    with collect_warnings(warnings := []):
        assert device("auto") == "cpu"
    assert codes_in(*warnings) == {"gpu-not-portable"}
    with raises_code("gpu-not-portable", "GPU 1", "convolutions"):
        device("cuda")
    assert trials(tmp_path) == ["0", "1"]


@pytest.mark.parametrize("end", ["os._exit(9)", """print('{"sums": "CUDA out of memory"}')"""])
def test_a_check_that_could_not_finish_is_no_pass_and_is_tried_again(gpus, end):
    gpus(end, PASSES)
    assert device("auto") == "cpu"
    gpus(PASSES, PASSES)
    assert device("auto") == "cuda"


def test_other_precisions_and_the_cpu_need_no_check(gpus, tmp_path):
    assert device("auto", "bf16") == "cuda"
    assert device("cpu") == "cpu"
    assert not trials(tmp_path)

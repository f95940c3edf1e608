"""The CUDA path. What needs no GPU is tried on the CPU, or with stand-ins for the GPUs."""

import os

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import toys
from mome import environment
from mome.config.schema import Core, Distill
from mome.errors import InputError
from mome.pipeline import gpus

MODELS = toys.BACKBONES | toys.PAPERS
ONLINE = Core(recipe=toys.RECIPE, distill=Distill(targets="online"))
WAITS = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "equal", "is_nonzero")


def stepper(folder, model, **runtime):
    setup = toys.setup(model, **runtime)
    run = toys.cotraining(setup, toys.teachers(folder, setup), ONLINE)

    def step(number):
        for lane in (run.run.lane, run.lane):
            lane.backward(number)
            lane.update(number, 6)

    step(0)  # which allocates
    return step


@pytest.mark.parametrize("backbone", MODELS)
def test_a_step_never_reads_a_value_back(tmp_path, backbone):
    seen = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            seen.append(operator.__name__.split(".")[0])
            return operator(*args, **kwargs or {})

    step = stepper(tmp_path, MODELS[backbone])
    with Watch():
        step(1)
    assert "_fused_adamw_" in seen
    assert not set(seen) & set(WAITS)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("backbone", MODELS)
def test_on_a_gpu_a_step_never_waits(tmp_path, backbone):
    step = stepper(tmp_path, MODELS[backbone], device="cuda", precision="bf16")
    assert torch.are_deterministic_algorithms_enabled()
    torch.cuda.set_sync_debug_mode("error")
    try:
        step(1)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.fixture
def machine(monkeypatch):
    listed = [["0", "GPU-a", "H100"], ["1", "GPU-b", "H100"], ["2", "GPU-c", "T4"]]
    monkeypatch.setattr(environment, "_listed", lambda field: listed)
    monkeypatch.setattr(environment, "_torch_has_cuda", lambda: True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # so that it is put back afterwards
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")


@pytest.mark.parametrize(
    ("visible", "usable"),
    [(None, ["GPU-a", "GPU-b"]), ("1,2,0", ["1", "0"]), ("GPU-c", ["GPU-c"]), ("", []), ("-1", [])],
)
def test_only_visible_gpus_of_one_kind_are_used(machine, visible, usable):
    if visible is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
    assert environment.usable_gpus() == usable
    assert environment.resolve_device("auto") == ("cuda" if usable else "cpu")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine whose torch has no GPU")
def test_a_gpu_that_is_lost_or_unusable_is_an_error(machine, cli, tmp_path, monkeypatch):
    status, _, error = cli("embed", tmp_path, tmp_path, "-o", tmp_path / "out.npz")
    assert (status, "device: torch cannot use" in error) == (2, True)
    monkeypatch.setattr(environment, "_listed", lambda field: [])
    monkeypatch.setenv(environment.GPU_EXPECTED, "1")
    with pytest.raises(InputError, match="no GPU here"):
        environment.resolve_device("auto")


def test_jobs_take_a_gpu_each_and_the_next_waits(machine, tmp_path, monkeypatch):
    def job():
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        return gpus.claim_gpu.__wrapped__(tmp_path), os.environ["CUDA_VISIBLE_DEVICES"]

    (first, one), (_, other) = held = job(), job()
    assert (one, other) == ("GPU-a", "GPU-b")
    monkeypatch.setattr(gpus.time, "sleep", lambda _: first.release())
    assert job()[1] == "GPU-a"
    assert [lock.is_locked for lock, _ in held] == [False, True]

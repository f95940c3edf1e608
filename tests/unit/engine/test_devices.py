"""The CUDA path. What needs no GPU is tried on the CPU, or with stand-ins for the GPUs."""

import json
import os
import subprocess
import sys
from itertools import takewhile

import pytest
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

import toys
from errors import codes_in, raises_code
from inprocess import make
from mome.config.training import Core, Distill
from mome.engine.cluster import driver, environment, gpus
from mome.study import estimate
from workspace import RELEASED, TINY

RELEASE = RELEASED / "0.1.0/release"
MODELS = toys.BACKBONES | toys.PAPERS
ONLINE = Core(recipe=toys.RECIPE, distill=Distill(targets="online"))
WAITS = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "equal", "is_nonzero")


def stepper(folder, model, **runtime):
    setup = toys.setup(model, **runtime)
    run = toys.cotraining(setup, toys.teachers(folder, setup), ONLINE)

    def step(number):
        for lane in (run.core_run.train_step, run.train_step):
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


@pytest.mark.skipif(not hasattr(torch.backends, "python_native"), reason="torch compiles nothing")
@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs a build of torch for CUDA")
def test_no_cuda_kernel_is_compiled_on_first_use():
    """In a process of its own, since the settings are global. AGW's outer product is a `bmm`."""
    script = """
import torch
from mome.numerics.runtime import Runtime
torch.cuda.is_available, torch.cuda.init = lambda: True, lambda: None
Runtime("cuda").activate()
print(torch._C._dispatch_dump("aten::bmm"))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    (kernel,) = (line for line in done.stdout.splitlines() if line.startswith("CUDA:"))
    assert "RegisterCUDA" in kernel


class Driver:
    """libcuda's functions, for one slice of a GPU."""

    def __init__(self, status):
        self.cuInit = lambda flags: status

    def __getattr__(self, function):
        def call(out, *arguments):
            if function == "cuDeviceGetName":
                out.value = b"A100 MIG 1g.5gb"
            elif function == "cuDeviceGetUuid_v2":
                out.raw = bytes(range(16))
            elif function == "cuDeviceGetAttribute":
                out[0] = {16: 14, 75: 8}[arguments[0]]
            else:
                out[0] = {"cuDeviceGetCount": 1, "cuDeviceGet": 0}[function]
            return 0

        return call


def test_the_driver_is_asked_for_its_gpus():
    uuid = "GPU-00010203-0405-0607-0809-0a0b0c0d0e0f"
    assert driver.listing(Driver(0)) == [(uuid, "A100 MIG 1g.5gb, 14 multiprocessors", 8)]
    assert driver.listing(Driver(100)) == []
    with pytest.raises(SystemExit, match="fails in cuInit, with error 803"):
        driver.listing(Driver(803))


@pytest.fixture
def machine(monkeypatch):
    """Three working GPUs, in CUDA's order."""
    kinds = {"GPU-a": ("H100", 9), "GPU-b": ("H100", 9), "GPU-c": ("T4", 7)}
    every = [environment._Gpu(uuid, *kind) for uuid, kind in kinds.items()]
    named = {token: gpu for at, gpu in enumerate(every) for token in (str(at), gpu.uuid)}

    def listed(visible):
        tokens = "012" if visible is None else visible.split(",")
        return [named[token] for token in takewhile(named.get, tokens)], None

    monkeypatch.setattr(environment, "_listed", listed)
    monkeypatch.setattr(environment, "_torch_has_cuda", lambda: True)
    monkeypatch.setattr(environment, "_torch_fault", lambda: None)
    for variable in ("CUDA_VISIBLE_DEVICES", *environment._GPU_KERNEL_OVERRIDES):
        monkeypatch.setenv(variable, "")  # so that it is put back afterwards
        monkeypatch.delenv(variable)


@pytest.mark.parametrize(
    ("visible", "usable"),
    [(None, ["0", "1"]), ("1,2,0", ["1", "0"]), ("GPU-c", ["GPU-c"]), ("", []), ("-1", [])],
)
def test_only_visible_gpus_of_one_kind_are_used(machine, visible, usable):
    if visible is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
    assert environment.usable_gpus() == usable
    assert environment.resolve_device("auto") == ("cuda" if usable else "cpu")


def test_the_gpu_that_is_recorded_is_the_first_visible(machine):
    os.environ["CUDA_VISIBLE_DEVICES"] = "2,0"
    assert environment.hardware("cuda")["gpu"] == "T4"
    assert environment.resolve_precision("auto", "cuda") == "fp32"
    assert [environment.gpu_identity(token) for token in "20"] == ["GPU-c", "GPU-a"]


def test_what_overrides_a_gpus_kernels_is_recorded_for_a_gpu_alone(machine):
    on_cpu, on_gpu = environment.hardware("cpu"), environment.hardware("cuda")
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # as a run sets it
    assert environment.hardware("cuda") == on_gpu
    overrides = {"NVIDIA_TF32_OVERRIDE": "1", "CUBLAS_WORKSPACE_CONFIG": ":16:8"}
    os.environ.update(overrides)
    found = environment.hardware("cuda")["kernel_overrides"]
    assert found == on_gpu["kernel_overrides"] | overrides
    assert environment.hardware("cpu") == on_cpu
    assert set(on_cpu) == {"device", "gpu", "processor", "processor_features", "kernel_overrides"}


def test_auto_leaves_an_unusable_gpu_and_says_why(machine, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "_torch_fault", lambda: "the driver is too old")
    Image.new("RGB", (8, 16)).save(tmp_path / "a.png")
    embed = ("embed", RELEASE, tmp_path, "-o", tmp_path / "out.npz")
    status, _, said = cli(*embed)
    assert status == 0, said
    assert "on the CPU: torch cannot use the H100 (the driver is too old)" in said
    status, _, said = cli(*embed, "--device", "cuda")
    assert status == 2
    assert codes_in(said) == {"unusable-gpu"}


def test_a_gpu_that_is_busy_or_lost_is_an_error(machine, monkeypatch):
    monkeypatch.setattr(environment, "_torch_fault", lambda: "CUDA error: out of memory")
    assert environment.resolve_device("auto") == "cuda"
    with raises_code("unusable-gpu", "out of memory"):
        environment.require_working_cuda()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    monkeypatch.setenv(environment.GPU_EXPECTED, "1")
    with raises_code("no-gpu"):
        environment.resolve_device("auto")


def test_the_trial_of_a_gpu_reports_the_cause_and_not_the_advice(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise RuntimeError('no kernel image\\nFor debugging, ...')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert environment._torch_fault.__wrapped__() == "no kernel image"


@pytest.mark.parametrize(
    ("build", "system", "fault", "why"),
    [
        ("cuda", "Linux", None, None),
        ("cuda", "Linux", "the driver fails", "the driver fails"),
        (
            "hip",
            "Linux",
            None,
            "mome uses NVIDIA's GPUs only, and this build of torch is for AMD's",
        ),
        (None, "Darwin", None, "mome uses NVIDIA's GPUs only, and not Apple's"),
    ],
)
def test_a_gpu_that_cuda_does_not_list_is_explained(monkeypatch, build, system, fault, why):
    monkeypatch.setattr(environment, "_listed", lambda visible: ([], fault))
    monkeypatch.setattr(environment, "_torch_is_built_for", lambda toolkit: toolkit == build)
    monkeypatch.setattr(environment.platform, "system", lambda: system)
    monkeypatch.setattr(environment.platform, "machine", lambda: "arm64")
    assert environment.resolve_device("auto") == "cpu"
    assert environment.idle_gpu() == why


def test_the_estimate_of_gpu_memory_adds_both_packs_to_a_step(cli, tmp_path, monkeypatch):
    root = make(tmp_path, "quick", *TINY)
    monkeypatch.setattr(estimate, "_gpu_peak", lambda runtime: 10**9)
    report = json.loads(cli("check", "--time", "--json", cwd=root)[1])
    retained, forgotten = (report[role]["images"] for role in ("retain", "forget"))
    full = retained + forgotten + report["held_out"]["images"]
    assert round(report["gpu_gb"] * 1e9) == 10**9 + 16 * 8 * 3 * (retained + full)


def test_jobs_take_a_gpu_each_and_the_next_waits(machine, tmp_path, monkeypatch):
    def job():
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        return gpus.claim_gpu.__wrapped__(tmp_path), os.environ["CUDA_VISIBLE_DEVICES"]

    held = job(), job()
    first = held[0][0]
    assert [gpu for _, gpu in held] == ["0", "1"]
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["GPU-a", "GPU-b"]
    monkeypatch.setattr(gpus.time, "sleep", lambda _: first.release())
    assert job()[1] == "0"
    assert [lock.is_locked for lock, _ in held] == [False, True]

"""Describes the hardware and the libraries that can change a result, without importing torch."""

import ctypes
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata, util
from pathlib import Path
from typing import NamedTuple

from mome.base.errors import InputError
from mome.base.files import Json
from mome.engine.cluster import driver

# These libraries, listed by import name, shape the arithmetic or the bytes of outputs.
_DISTRIBUTIONS = {
    "PIL": "pillow",
    "numpy": "numpy",
    "open_clip": "open-clip-torch",
    "safetensors": "safetensors",
    "timm": "timm",
    "torch": "torch",
}
PINNED = tuple(_DISTRIBUTIONS)
_DISTRIBUTIONS |= {"matplotlib": "matplotlib", "sklearn": "scikit-learn"}  # No replay needs these.
GPU_EXPECTED = "MOME_GPU_EXPECTED"
"""The engine sets this if it found a GPU, so a job that loses it does not fall back to the CPU."""
_VECTOR_FEATURE = re.compile(r"amx|asimd|avx|bf16|f16c|fma|i8mm|sse|sve")
_KERNEL_OVERRIDES = (
    "ATEN_CPU_CAPABILITY",
    "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS",
    "ONEDNN_MAX_CPU_ISA",
)
CUBLAS_WORKSPACE = ("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
"""Deterministic matrix products need this variable. Jobs set it unless the user has."""
_GPU_KERNEL_OVERRIDES = (
    "CUBLASLT_WORKSPACE_SIZE",
    "CUBLAS_WORKSPACE_CONFIG",
    "DISABLE_ADDMM_CUDA_LT",
    "NVIDIA_TF32_OVERRIDE",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "TORCH_BLAS_PREFER_CUBLASLT",
)
_DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_TRIAL = """
try:
    import torch
    torch.zeros(1, device="cuda").add_(1).item()
except Exception as error:  # the lines after the first are advice on debugging
    raise SystemExit(str(error).strip().partition("\\n")[0] or repr(error))
"""
_TIMEOUT_SECONDS = 300  # Torch loads slowly from a network filesystem.
BUSY = re.compile("out of memory|busy or unavailable")


class _Gpu(NamedTuple):
    uuid: str
    kind: str
    major: int  # This is the major number of its compute capability.


def versions(libraries: Iterable[str]) -> dict[str, str]:
    """Return the versions that a certificate records, for those libraries that are installed."""
    names = sorted(_DISTRIBUTIONS[name] for name in libraries if name in _DISTRIBUTIONS)
    return {name: version for name in names if (version := _version(name))}


@cache
def _version(distribution: str) -> str | None:
    return next((package.version for package in metadata.distributions(name=distribution)), None)


def resolve_device(setting: str) -> str:
    if setting == "auto" and GPU_EXPECTED in os.environ:
        setting = "cuda"
    if setting == "cpu" or (setting == "auto" and (not _gpu() or _unusable())):
        return "cpu"
    if not _gpu():
        raise InputError(
            "device is cuda, but there is no GPU here that this build of torch can use. "
            "Run on a machine with one, or set device to cpu.",
            "no-gpu",
        )
    return "cuda"


def resolve_precision(setting: str, device: str) -> str:
    if setting != "auto":
        return setting
    return "bf16" if has_bf16(device) else "fp32"


def has_bf16(device: str) -> bool:
    """Return whether the device has bf16 instructions. Emulation is far slower than fp32."""
    if device == "cuda":
        return (gpu := _gpu()) is None or gpu.major >= 8
    return any("bf16" in flag for flag in _processor()["processor_features"])


def hardware(device: str) -> Json:
    """Describe a resolved device. The CPU counts for CUDA too, as it draws the initial weights."""
    description = {"device": device, "gpu": None, **_processor()}
    if device == "cuda" and (gpu := _gpu()):
        overrides = description["kernel_overrides"] | _variables_in_use(_GPU_KERNEL_OVERRIDES)
        description |= {"gpu": gpu.kind, "kernel_overrides": overrides}
    return description


def _variables_in_use(variables: Iterable[str]) -> dict[str, str]:
    pairs = ((name, os.environ[name]) for name in variables if name in os.environ)
    return dict(pair for pair in pairs if pair != CUBLAS_WORKSPACE)


@cache
def _processor() -> Json:
    fields: dict[str, str] = {}
    if (listing := Path("/proc/cpuinfo")).exists():
        for line in listing.read_text().split("\n\n")[0].splitlines():
            key, _, value = line.partition(":")
            fields[key.strip()] = value.strip()
    flags = (fields.get("flags") or fields.get("Features") or "").split()
    name = fields.get("model name") or platform.processor()
    return {
        "processor": f"{platform.machine()} {name}".strip(),
        "processor_features": sorted(flag for flag in flags if _VECTOR_FEATURE.match(flag)),
        "kernel_overrides": _variables_in_use(_KERNEL_OVERRIDES),
    }


def usable_gpus() -> list[str]:
    """Return the `CUDA_VISIBLE_DEVICES` names of the visible GPUs of the first one's kind.

    A GPU of another kind would give other bytes.
    """
    kinds = [(token, gpu.kind) for token, gpu in _visible().items()]
    return [token for token, kind in kinds if kind == kinds[0][1]]


def gpu_identity(token: str) -> str:
    """Return a name that tells a GPU from those of other machines that share the study."""
    return gpu.uuid if (gpu := _visible().get(token)) else token.replace("/", "-")


def idle_gpu() -> str | None:
    """Return the reason why a machine that seems to have a GPU is not using it."""
    gpus, fault = _listed(os.environ.get("CUDA_VISIBLE_DEVICES"))
    if gpus:
        why = _unusable() if _torch_has_cuda() else "this build is not for CUDA"
        return why and f"torch cannot use the {gpus[0].kind.partition(',')[0]} ({why})"
    if _torch_is_built_for("hip"):
        return "mome uses NVIDIA's GPUs only, and this build of torch is for AMD's"
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return "mome uses NVIDIA's GPUs only, and not Apple's"
    return fault


def require_working_cuda() -> None:
    if fault := _torch_fault():
        raise InputError(
            f"device: torch cannot use this machine's GPU ({fault}). Install a build of torch "
            "that matches the driver, or set device to cpu.",
            "unusable-gpu",
        )


def _unusable() -> str | None:
    """Return why torch cannot use the GPU. Being busy is no reason: the CPU would retrain all."""
    return None if (fault := _torch_fault()) is None or BUSY.search(fault) else fault


@cache
def _torch_fault() -> str | None:
    """Try the GPU in another process, so that this one neither loads torch nor holds a GPU."""
    return _python("-c", _TRIAL)[1]


def _python(*arguments: str) -> tuple[str, str | None]:
    """Run Python, and return its output and, if it failed, the last line of its error."""
    try:
        done = subprocess.run(
            [sys.executable, *arguments], capture_output=True, text=True, timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return "", f"the GPU gives no answer in {_TIMEOUT_SECONDS} seconds"
    errors = done.stderr.strip().splitlines() or [f"status {done.returncode}"]
    return done.stdout, errors[-1][:200] if done.returncode else None


def _gpu() -> _Gpu | None:
    """Return the GPU that torch would use."""
    return next(iter(_visible().values()), None)


def _visible() -> dict[str, _Gpu]:
    """Return the visible GPUs by their names in `CUDA_VISIBLE_DEVICES`."""
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = _listed(setting)[0] if _torch_has_cuda() else []
    tokens = range(len(gpus)) if setting is None else setting.split(",")
    return {str(token).strip(): gpu for token, gpu in zip(tokens, gpus, strict=False)}


@cache
def _listed(visible: str | None) -> tuple[list[_Gpu], str | None]:
    """Return the driver's GPUs and its error. `visible` is an argument only to key the cache."""
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return [], None
    listing, fault = _python("-I", "-S", driver.__file__, _DRIVER)
    return [] if fault else [_Gpu(*row) for row in json.loads(listing)], fault


def _torch_has_cuda() -> bool:
    return _torch_is_built_for("cuda")


@cache
def _torch_is_built_for(toolkit: str) -> bool:
    spec = util.find_spec("torch")
    if spec is None or spec.origin is None:
        return False
    build = Path(spec.origin).with_name("version.py").read_text()
    return re.search(rf"^{toolkit}\b.*=\s*['\"]", build, re.MULTILINE) is not None

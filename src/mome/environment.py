"""The machine, as far as it can change a result. Found out without importing torch."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata, util
from pathlib import Path

from mome.errors import InputError
from mome.files import Json

# The libraries whose arithmetic or bytes end up in outputs, by import name.
_DISTRIBUTIONS = {
    "PIL": "pillow",
    "numpy": "numpy",
    "open_clip": "open-clip-torch",
    "safetensors": "safetensors",
    "timm": "timm",
    "torch": "torch",
}
PINNED = tuple(_DISTRIBUTIONS)
_DISTRIBUTIONS |= {"matplotlib": "matplotlib", "sklearn": "scikit-learn"}  # no replay needs these
GPU_EXPECTED = "MOME_GPU_EXPECTED"
"""Set by a scheduler that found a GPU, so that a job which loses it fails and does not crawl."""
_VECTOR_FEATURE = re.compile(r"amx|asimd|avx|bf16|f16c|fma|i8mm|sse|sve")
_KERNEL_OVERRIDES = (
    "ATEN_CPU_CAPABILITY",
    "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS",
    "ONEDNN_MAX_CPU_ISA",
)


def versions(libraries: Iterable[str]) -> dict[str, str]:
    names = sorted(_DISTRIBUTIONS[name] for name in libraries if name in _DISTRIBUTIONS)
    return {name: _version(name) for name in names}


@cache
def _version(distribution: str) -> str:
    return metadata.version(distribution)


def resolve_device(setting: str) -> str:
    if setting == "auto" and GPU_EXPECTED in os.environ:
        setting = "cuda"
    if setting == "cpu" or (setting == "auto" and not _gpu()):
        return "cpu"
    if not _gpu():
        raise InputError(
            "device is cuda, but there is no GPU here that this build of torch can use. "
            "Run on a machine with one, or set device to cpu."
        )
    return "cuda"


def resolve_precision(setting: str, device: str) -> str:
    if setting != "auto":
        return setting
    return "bf16" if has_bf16(device) else "fp32"


def has_bf16(device: str) -> bool:
    """A device without instructions for bf16 emulates it, many times slower than fp32."""
    if device == "cuda":
        return not re.match(r"[0-7]\.", _gpu("compute_cap") or "")
    return any("bf16" in flag for flag in _processor()["processor_features"])


def hardware(device: str) -> Json:
    """For a resolved device. The processor counts under CUDA too: it draws the initial weights."""
    return {"device": device, "gpu": _gpu() if device == "cuda" else None, **_processor()}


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
        "kernel_overrides": {
            name: os.environ[name] for name in _KERNEL_OVERRIDES if name in os.environ
        },
    }


def usable_gpus() -> list[str]:
    """The visible GPUs of the first one's kind, as `CUDA_VISIBLE_DEVICES` can name them.

    Another kind would give other bytes.
    """
    gpus = _visible("name")
    return [token for token, name in gpus if name == gpus[0][1]]


def gpu_identity(token: str) -> str:
    """What tells a GPU from those of other machines that share the study's folder."""
    return next((uuid for index, uuid, _ in _listed("name") if index == token), token).replace(
        "/", "-"
    )


def idle_gpu() -> str | None:
    """Why a machine that seems to have a GPU is not using it."""
    if not _torch_has_cuda():
        return next((f"this build of torch cannot use the {n}" for *_, n in _listed("name")), None)
    hidden = "CUDA_VISIBLE_DEVICES" in os.environ
    if shutil.which("nvidia-smi") and not _listed("name") and not hidden:
        return "nvidia-smi fails, or lists no GPU"
    return None


def require_working_cuda() -> None:
    """Asked of another process, so that this one neither loads torch nor holds a GPU."""
    probe = "import torch; torch.zeros(1, device='cuda').add_(1).item()"
    if (
        done := subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
    ).returncode:
        cause = " ".join(done.stderr.strip().splitlines()[-1:])[:200]
        raise InputError(
            f"device: torch cannot use this machine's GPU ({cause}). Install a build of torch "
            "that matches the driver, or set device to cpu."
        )


def _gpu(field: str = "name") -> str | None:
    """What nvidia-smi says of the GPU that torch would use."""
    return next((value for _, value in _visible(field)), None)


def _visible(field: str) -> list[tuple[str, str]]:
    gpus = _listed(field) if _torch_has_cuda() else []
    if (setting := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return [(uuid, value) for _, uuid, value in gpus]
    found = []
    for token in map(str.strip, setting.split(",")):
        own = [gpu for gpu in gpus if token == gpu[0] or gpu[1].startswith(token)]
        if token.startswith("MIG-"):  # a slice of a GPU, which nvidia-smi does not list here
            own = gpus
        if not token or not own:
            break  # as CUDA does
        found.append((token, own[0][2]))
    return found


@cache
def _listed(field: str) -> list[list[str]]:
    query = ["nvidia-smi", f"--query-gpu=index,uuid,{field}", "--format=csv,noheader"]
    try:
        listing = subprocess.run(
            query, capture_output=True, text=True, check=True, timeout=60
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [line.split(", ", 2) for line in listing.splitlines() if line.count(", ") >= 2]


@cache
def _torch_has_cuda() -> bool:
    spec = util.find_spec("torch")
    if spec is None or spec.origin is None:
        return False
    build = Path(spec.origin).with_name("version.py").read_text()
    return re.search(r"^cuda\b.*=\s*['\"]", build, re.MULTILINE) is not None

"""Two other machines on this one: an emulated ARM64, and the oldest libraries that mome supports.

Each is set up once in a folder, and gives the command that starts its Python. The first needs
Debian or a descendant, with qemu-user-static installed.
"""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]

# What a replay has no need of.
_UNUSED = ("dvc", "matplotlib", "onnx", "scikit-learn", "snakemake")
_ARITHMETIC = ("numpy", "open-clip-torch", "pillow", "safetensors", "scipy", "timm", "torch")
# The last whose wheels for ARM64 load without CUDA's libraries.
_ARM_TORCH = ("torch==2.10.0", "torchvision==0.25.0")


def _requirements() -> dict[str, str]:
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return {
        re.split("[>=]", requirement)[0]: requirement
        for requirement in listed
        if not requirement.startswith(_UNUSED)
    }


def _run(*command: object, **options: object) -> None:
    subprocess.run([*map(str, command)], check=True, stdout=sys.stderr, **options)


def oldest(folder: Path) -> list[str]:
    if not (folder / "ready").exists():
        pins = (
            requirement.replace(">=", "==") if name in _ARITHMETIC else requirement
            for name, requirement in _requirements().items()
        )
        _run(sys.executable, "-m", "venv", folder)
        _run(folder / "bin/pip", "install", "--quiet", *pins)
        (folder / "ready").touch()
    return [str(folder / "bin/python")]


def arm64(folder: Path) -> list[str]:
    root = folder / "root"
    if not (folder / "ready").exists():
        for part in ("lists/partial", "archives/partial", "root"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        (folder / "status").touch()
        options = {
            "APT::Architecture": "arm64",
            "APT::Architectures": "arm64",
            "Dir::Cache": folder,
            "Dir::State": folder,
            "Dir::State::status": folder / "status",
        }
        apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
        _run(*apt, "update")
        _run(*apt, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6")
        for package in (folder / "archives").glob("*.deb"):
            _run("dpkg-deb", "--extract", package, root)
        version = next((root / "usr/lib").glob("python3.*")).name.removeprefix("python")
        platforms = (f"--platform=manylinux{tag}_aarch64" for tag in ("2014", "_2_27", "_2_28"))
        _run(
            *(sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", *platforms),
            *(f"--python-version={version}", f"--target={root}/usr/lib/python3/dist-packages"),
            *(requirement for name, requirement in _requirements().items() if name != "torch"),
            *_ARM_TORCH,
        )
        (folder / "ready").touch()
    return [
        "qemu-aarch64-static",
        "-cpu",
        "neoverse-n1",
        "-L",
        str(root),
        f"{root}/usr/bin/python3",
    ]

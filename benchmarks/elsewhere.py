"""A release trained here, verified on an emulated ARM64 and under the oldest libraries.

    python benchmarks/elsewhere.py FOLDER [--only NAME] [--study STUDY] [--doctor]

Each machine must verify the release from its bundle, and fail two forgeries whose digests were all
made to fit: one changed pixel, and one changed bit of the weights. FOLDER keeps the installations.
Without a built STUDY, it trains a small release of 100 steps.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import environments
from mome.base.files import digest_file
from mome.base.formats import header_of
from mome.certify.evidence import Evidence
from mome.datasets.manifest import list_digest, write_list
from mome.models.weights import digest_tensors, read_tensors, write_tensors
from mome.release.folder import CERTIFICATE, DESCRIPTION, RELEASE, WEIGHTS
from mome.service.verify.bundle import write_bundle
from mome.study import scaffold
from run import built

MACHINES = {"oldest": environments.oldest, "arm64": environments.arm64}
SMALL = [
    "data.generated.train_identities=60",
    "split.fraction=0.65",
    "split.controls=5",
    "train.batch_identities=4",
    "teachers.seeds=[1001]",
    "teachers.recipe.steps=10",
    "core.recipe.steps=100",
]


def _edit(file: Path, section: str | None, values: dict) -> None:
    content = json.loads(file.read_text())
    content.get(section, content).update(values)
    file.write_text(json.dumps(content))


def change_a_pixel(bundle: Path) -> None:
    evidence = Evidence.in_bundle(bundle)
    first, *others = evidence.images()
    pixels = np.array(Image.open(file := evidence.file(first)))
    pixels[len(pixels) // 2, 0] ^= 128
    Image.fromarray(pixels).save(file, "PNG")
    images = [first._replace(sha256=digest_file(file)), *others]
    write_list(evidence.listing, images, roles=False)
    _edit(bundle / "release" / CERTIFICATE, "retained", {"csv": list_digest(images)})


def change_a_bit(bundle: Path) -> None:
    weights = bundle / "release" / WEIGHTS
    tensors, header = read_tensors(weights), header_of(weights)
    max(tensors.values(), key=torch.numel).view(torch.int32).view(-1)[0] ^= 1
    header["described"]["digest"] = digest_tensors(tensors)
    write_tensors(weights, tensors, RELEASE.metadata(header))
    digests = {"digest": digest_tensors(tensors), "sha256": digest_file(weights)}
    _edit(weights.with_name(DESCRIPTION), None, digests)
    _edit(weights.with_name(CERTIFICATE), "released", digests)


TRIALS = {"honest": None, "a pixel": change_a_pixel, "a bit": change_a_bit}


def _compile_kernels(python: list[str]) -> None:
    """An emulated Python cannot start the compiler's process itself."""
    environment = os.environ | {"PYTHONPATH": str(environments.ROOT / "src")}
    subprocess.run([*python, "-m", "mome.numerics.compiled.cache"], env=environment, check=True)


def _says(name: str, python: list[str], expected: str, *arguments: object) -> bool:
    environment, started = os.environ | {"PYTHONPATH": str(environments.ROOT / "src")}, time.time()
    command = [*python, "-m", "mome", *map(str, arguments)]
    said = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True).stdout
    print(f"{name}, in {time.time() - started:.0f} s: {said}", flush=True)
    return expected in said


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=MACHINES)
    parser.add_argument("--study", type=Path)
    parser.add_argument("--doctor", action="store_true", help="Run `mome doctor` there too.")
    given, held = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if (study := given.study) is None:
            scaffold.init(study := scratch / "study", "quick", SMALL)
            built(study, "results/release/")
        write_bundle(scratch / "honest", study / "results/release", pseudonyms=False)
        for trial, forge in TRIALS.items():
            if forge:
                forge(shutil.copytree(scratch / "honest", scratch / trial))
        for name in [given.only] if given.only else MACHINES:
            python = MACHINES[name](given.folder.absolute() / name)
            _compile_kernels(python)
            for trial, forge in TRIALS.items():
                arguments = "verify", scratch / trial / "release", "--bundle", scratch / trial
                expected = "Failed" if forge else "Verified"
                held.append(_says(f"{name}, {trial}", python, expected, *arguments))
            if given.doctor:
                held.append(_says(name, python, "gives the stored digests", "doctor"))
    sys.exit(None if all(held) else "A trial did not end as it should.")


if __name__ == "__main__":
    main()

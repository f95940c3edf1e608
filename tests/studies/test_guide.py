"""docs/guide.md, command by command, from an installed package."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import mome
from own import PEOPLE, SMALL, photos, workbook
from workspace import Workspace

GUIDE = Path(__file__).parents[2] / "docs/guide.md"
RESNET = ["model.backbone=resnet18", "model.timm.stages=1"]


def test_the_guide(installed, tmp_path):
    photos(tmp_path / "photos")
    workbook(tmp_path / "request.xlsx", [["identity"], ["007"], ["Zoë Li"]])
    here, said = Workspace(tmp_path, installed), {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)).splitlines():
        command = shlex.split(line)
        if command[0] == "cd":
            here.root /= command[1]
            continue
        more = {"init": [f"--set={one}" for one in SMALL + RESNET], "purge": ["--yes"]}
        said[command[1]] = here.run(*command, *more.get(command[1], [])).stdout
    assert "Zoë Li" in said["check"]
    assert "mAP" in said["-j4"]
    assert said["verify"].startswith("Verified")
    everyone_else = set(PEOPLE) - {"007", "Zoë Li"}
    assert {path.name for path in (tmp_path / "photos").iterdir()} == everyone_else
    assert not list(here.root.glob("results/original"))
    metrics = json.loads((here.root / "results/metrics.json").read_text())
    assert 0 < metrics["methods"]["core"]["map"] <= 100

    gallery = np.load(here.root / "gallery.npz")
    assert set(gallery["identity"]) == everyone_else
    found, digest = by_the_contract(here.root / "core.onnx", tmp_path / "photos", gallery["path"])
    assert digest == gallery["model"]
    assert np.abs(found - gallery["embedding"]).max() < 1e-4


def by_the_contract(file, root, paths, cameras=None):
    """What a service would do, knowing only the file."""
    session = onnxruntime.InferenceSession(file)
    recorded = session.get_modelmeta().custom_metadata_map
    own = json.loads(recorded["mome.input"])
    size, method = (
        (own["width"], own["height"]),
        Image.Resampling[own["resize"].split(",")[0].upper()],
    )
    pixels = [Image.open(root / p).convert(own["colour_order"]).resize(size, method) for p in paths]
    images = (np.stack(pixels) / 255 - own["mean"]) / own["std"]
    feed = {"images": images.transpose(0, 3, 1, 2).astype(np.float32)}
    if own["cameras"]:
        rows = {name: row for row, name in enumerate(own["cameras"])}
        feed["cameras"] = np.array([rows.get(name, -1) for name in cameras])
    return session.run(["embedding"], feed)[0], recorded["mome.digest"]


@pytest.mark.xdist_group("snakemake")
def test_a_transformer_with_cameras_is_exported_too(built, cli, tmp_path):
    root = built("snakemake").root
    assert cli("export", root / "results/release", "-o", tmp_path / "core.onnx")[0] == 0
    assert b"transreid.py" not in (tmp_path / "core.onnx").read_bytes()
    files, model = sorted(root.glob("data/*/query/*.jpg")), mome.load(root / "results/release")
    for cameras in (["2"], ["1", "9", "2", "2", "1"]):
        some = files[: len(cameras)]
        found, digest = by_the_contract(tmp_path / "core.onnx", root, some, cameras)
        expected = model(model.preprocess(some), cameras)
        torch.testing.assert_close(torch.from_numpy(found), expected, atol=1e-4, rtol=0)
        assert digest == model.digest
    assert cli("export", root / "results/release", "-o", tmp_path / "core.txt")[0] == 2

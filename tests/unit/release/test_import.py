import json
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import datasets
import toys
import transreid_file
from errors import codes_in, raises_code
from mome.config.params import parse_settings
from mome.models.network import index_names
from mome.models.pretrained import PRETRAINED, write_pretrained
from mome.release.imported import imported_original
from mome.study.presets import preset_text

SETS = [word for setting in transreid_file.SETTINGS for word in ("--set", setting)]


def imported(cli, folder, tensors, preset="market", name="model.pth"):
    (save_file if name.endswith("safetensors") else torch.save)(tensors, folder / name)
    return cli("import", folder / name, "--preset", preset, "-o", folder / "release", *SETS)


def expected(tensors, path, row):
    pixels = np.array(Image.open(path).resize((10, 16), Image.Resampling.BILINEAR))
    return transreid_file.forward(tensors, pixels, row)


@pytest.mark.parametrize("saved", ["bare", "wrapped", "safetensors"])
def test_an_imported_release_gives_the_direct_computation(cli, tmp_path, saved):
    tensors = transreid_file.checkpoint(cameras=12)
    wrapped = {"state_dict": {f"module.{name}": t for name, t in tensors.items()}, "epoch": 120}
    name = "model.safetensors" if saved == "safetensors" else "model.pth"
    assert imported(cli, tmp_path, wrapped if saved == "wrapped" else tensors, name=name)[0] == 0
    cameras = [1, 2, 11]
    photos = [
        tmp_path / f"photos/000{n}_c{camera}s1_000001_00.png" for n, camera in enumerate(cameras, 1)
    ]
    for shot, photo in enumerate(photos):
        datasets.draw(photo, shot, shot)
    assert cli("embed", tmp_path / "release", tmp_path / "photos", "-o", tmp_path / "e.npz")[0] == 0
    direct = [expected(tensors, photo, c - 1)[0] for photo, c in zip(photos, cameras, strict=True)]
    assert np.abs(np.load(tmp_path / "e.npz")["embedding"] - np.stack(direct)).max() < 1e-4

    assert not (tmp_path / "release/certificate.json").exists()
    status, _, error = cli("verify", tmp_path / "release")
    assert status == 2
    assert "imported" in error


def test_veri_rows_are_cameras_times_viewpoints(cli, tmp_path):
    tensors, root = transreid_file.checkpoint(cameras=160), datasets.veri(tmp_path / "data")
    assert imported(cli, tmp_path, tensors, "veri")[0] == 0
    command = ["embed", tmp_path / "release", root / "VeRi/image_test", "-o", tmp_path / "e.npz"]
    assert "--viewpoints" in cli(*command)[2]
    assert cli(*command, "--replace", "--viewpoints", root)[0] == 0
    arrays = np.load(tmp_path / "e.npz")
    assert arrays["path"][0] == "0013_c001_00000002_0.jpg"
    assert arrays["camera"][0] == "1"
    direct = expected(tensors, root / "VeRi/image_test/0013_c002_00000003_0.jpg", 1 * 8 + 3)[0]
    assert np.abs(arrays["embedding"][2] - direct.numpy()).max() < 1e-4


def test_a_checkpoint_without_jigsaw_or_cameras(cli, tmp_path):
    dropped = ("b1.", "b2.", "classifier_", "bottleneck_", "base.sie")
    tensors = {n: t for n, t in transreid_file.checkpoint().items() if not n.startswith(dropped)}
    assert imported(cli, tmp_path, tensors)[0] == 0
    description = json.loads((tmp_path / "release/model.json").read_text())
    assert description["embedding_width"] == 8
    assert description["cameras"] == []


@pytest.mark.parametrize(
    ("change", "code", "named"),
    [
        ({"base.pos_embed": torch.zeros(1, 129, 8)}, "weights-mismatch", "base.pos_embed"),
        ({"b2.0.mlp.fc1.bias": None}, "weights-mismatch", "b2.0.mlp.fc1.bias"),
        ({"base.blocks.3.norm1.bias": torch.zeros(8)}, "weights-mismatch", "base.blocks.3"),
        ({"b1.1.weight": torch.full([8], torch.nan)}, "weights-not-finite", "b1.1.weight"),
        ({"note": pickle.Pickler}, "weights-unreadable", "model.pth"),
    ],
)
def test_another_checkpoint_is_refused_by_name(cli, tmp_path, change, code, named):
    tensors = {n: t for n, t in (transreid_file.checkpoint() | change).items() if t is not None}
    status, _, error = imported(cli, tmp_path, tensors)
    assert status == 2
    assert code in codes_in(error)
    assert named in error
    assert [path.name for path in tmp_path.iterdir()] == ["model.pth"]


def test_as_original_its_rows_are_the_identities_in_numeric_order(cli, tmp_path):
    tensors = transreid_file.checkpoint(identities=3)
    imported(cli, tmp_path, tensors)
    settings = parse_settings(preset_text("market", transreid_file.SETTINGS), "test")
    full, pixels = (
        [toys.image(name) for name in ("10", "9", "0011")],
        datasets.pixels(0, 0, (16, 10)),
    )
    for source in ("release", "model.pth"):
        network = imported_original(tmp_path / source, settings.model, settings.data, full)
        assert network.spec.identities == ["9", "10", "0011"]
        images = (torch.tensor(pixels).permute(2, 0, 1)[None] / 255 - 0.5) / 0.5
        logits = network(images, index_names("2", network.spec.cameras)).logits[0][0]
        torch.testing.assert_close(logits, transreid_file.forward(tensors, pixels, 1)[1].float())
    with raises_code("original-mismatch", "3 rows", "2 identities"):
        imported_original(tmp_path / "release", settings.model, settings.data, full[:2])
    other = settings.data.model_copy(update={"height": 32})
    with raises_code("original-mismatch", "height 16", 32):
        imported_original(tmp_path / "release", settings.model, other, full)


def test_the_number_of_heads_is_asked_for(cli, tmp_path):
    torch.save(transreid_file.checkpoint(), checkpoint := tmp_path / "model.pth")
    shape = {"width": 8, "depth": 3, "patch": 4, "stride": 3, "shift": 3}
    sets = [word for k, v in shape.items() for word in ("--set", f"model.transreid.{k}={v}")]
    command = [
        "import",
        checkpoint,
        "--preset",
        "quick",
        "-o",
        tmp_path / "release",
        *SETS[:4],
        *sets,
    ]
    command += ["--set", "model.transreid.mlp_ratio=4", "--set", "model.transreid.parts=4"]
    command += ["--set", "model.transreid.camera_weight=3"]
    status, _, error = cli(*command)
    assert status == 2
    assert "heads-unknown" in codes_in(error)
    assert not (tmp_path / "release").exists()
    assert cli(*command, "--set", "model.transreid.heads=2")[0] == 0


def test_a_checkpoint_as_initial_weights_gets_a_remedy_that_works(cli, tmp_path):
    imported(cli, tmp_path, transreid_file.checkpoint())
    model = parse_settings(preset_text("market", transreid_file.SETTINGS), "test").model
    weights = tmp_path / "weights.safetensors"
    with raises_code("pretrained-is-reid-model", "mome import"):
        write_pretrained(weights, model, (16, 10), tmp_path / "model.pth")
    write_pretrained(weights, model, (16, 10), tmp_path / "release/core.safetensors")
    assert PRETRAINED.read_header(weights)["origin"] == "mome"

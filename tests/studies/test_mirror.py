"""With `model.mirror`, an image and its mirror image have one embedding, wherever it is made."""

import json

import onnx
import onnxruntime
import pytest
import torch

import mome
import toys
from inprocess import build, make
from mome.models.network import ModelSpec, Network
from mome.switch.attach import attach
from own import FIRST, SMALL, photos, request

MODELS = toys.BACKBONES | toys.PAPERS


def network_of(model, mirror):
    torch.manual_seed(0)
    model = model.model_copy(update={"mirror": mirror})
    return Network(ModelSpec.of(model, toys.SIZE, toys.retain().images))


def embedded(network, images):
    torch.manual_seed(0)
    return network(images, torch.tensor([0, 1, -1])).embedding


@pytest.mark.parametrize("name", MODELS)
def test_evaluation_averages_both_views_and_training_sees_one(name):
    plain, both = (network_of(MODELS[name], mirror) for mirror in (False, True))
    images = torch.randn(3, 3, *toys.SIZE)
    assert torch.equal(embedded(both, images), embedded(plain, images))
    left, right = (embedded(plain.eval(), view) for view in (images, images.flip(-1)))
    assert not torch.allclose(left, right)
    full = attach(both.eval(), rank=2, scale=2)
    full.mode = "full"
    for network in (both, full, full.merge()):
        torch.testing.assert_close(embedded(network, images), (left + right) / 2)


def test_a_release_keeps_it_and_its_certificate_covers_it(tmp_path, cli):
    root = make(tmp_path / "study", "custom", *SMALL, "precision=portable", "model.mirror=true")
    photos(root / "data/photos")
    request(root, *FIRST)
    build(root)
    release = root / "results/release"
    assert cli("verify", release)[0] == 0
    assert cli("export", release, "-o", tmp_path / "core.onnx")[0] == 0

    assert onnx.load(tmp_path / "core.onnx").ir_version == 8, "the lowest that has opset 18"
    onnx.checker.check_model(tmp_path / "core.onnx")

    model = mome.load(release)
    images = torch.randn(2, 3, model.description.height, model.description.width)
    assert torch.equal(model(images), model(images.flip(-1)))
    session = onnxruntime.InferenceSession(tmp_path / "core.onnx")
    feed = {"images": images.flip(-1).numpy(), "cameras": torch.tensor([-1, -1]).numpy()}
    (output,) = session.run(None, {arg.name: feed[arg.name] for arg in session.get_inputs()})
    torch.testing.assert_close(
        torch.from_numpy(output), model(images, ["?"] * 2), atol=1e-4, rtol=0
    )

    certificate = json.loads((release / "certificate.json").read_text())
    del certificate["settings"]["model"]["mirror"]
    (release / "certificate.json").write_text(json.dumps(certificate))
    status, _, said = cli("verify", release)
    assert status == 2
    assert "`model`" in said

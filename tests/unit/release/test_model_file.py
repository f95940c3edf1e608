"""A study's model file gives the embedding of the network that it holds."""

import shutil

import pytest
import torch

import mome
import toys
from errors import raises_code
from mome.models.network import ModelSpec, Network
from mome.models.weights import save_network
from workspace import RELEASED

STORED = RELEASED / "0.1.0"


@pytest.mark.parametrize("model", [toys.VIT, toys.CLIP], ids=["parts", "extras"])
def test_a_projection_is_applied_and_makes_another_model(model, tmp_path):
    network = Network(ModelSpec.of(model, toys.SIZE, toys.retain().images)).eval()
    images, digests = torch.randn(2, 3, *toys.SIZE), set()
    for projection in (None, torch.linalg.qr(torch.randn(network.embedding_width, 3)).Q):
        network.projection = projection
        save_network(tmp_path / "model.safetensors", network, {})
        loaded, expected = mome.load("model.safetensors"), network(images, torch.tensor([1, -1]))
        assert torch.allclose(loaded(images, ["1", "?"]), expected.embedding, atol=1e-5)
        digests.add(loaded.digest)
    assert len(digests) == 2


def test_cores_file_is_its_release_and_a_payload_finds_it(tmp_path):
    release = mome.load(STORED / "release", STORED / "payload.safetensors")
    assert mome.load(STORED / "core.safetensors").digest == release.digest
    release.mode, full = "full", mome.load(STORED / "payload.safetensors")
    assert full.mode == "full"
    assert full.digest == release.digest
    with raises_code("core-not-found"):
        mome.load(shutil.copy(STORED / "payload.safetensors", tmp_path))


def test_other_files_are_explained(tmp_path):
    network = Network(ModelSpec.of(toys.VIT, toys.SIZE, toys.retain().images))
    save_network(tmp_path / "ga.safetensors", network, {"training": {"diverged": True}})
    for file, code in [
        (tmp_path / "ga.safetensors", "model-diverged"),
        (tmp_path / "typo.safetensors", "not-a-release"),
        (STORED / "release/core.safetensors", "part-of-release"),
        (STORED / "retain.csv", "not-a-release"),
        (STORED / "head/weights.safetensors", "not-a-release"),
    ]:
        with raises_code(code, file):
            mome.load(file)

"""What release 0.1.0 stored, from a tiny study of generated images, must always open."""

import json
from pathlib import Path

import pytest
import torch

import mome
from mome.certify.verify import open_certified
from mome.config.params import load_settings
from mome.data.manifest import read_list
from mome.data.pack import Pack
from mome.files import digest_file
from mome.models.weights import load_network
from mome.release.folder import write_model

STORED = Path(__file__).parents[1] / "released" / "0.1.0"


def test_its_release_and_payload_give_the_embeddings_that_they_gave():
    model = mome.load(STORED / "release", STORED / "payload.safetensors")
    images = torch.linspace(-1, 1, 3 * 16 * 8).reshape(1, 3, 16, 8)
    for model.mode, expected in json.loads((STORED / "embeddings.json").read_text()).items():
        assert model(images, ["1"])[0].tolist() == pytest.approx(expected, abs=1e-4)


def test_its_settings_pack_model_and_certificate_agree(tmp_path):
    _, certificate = open_certified(STORED / "release")
    pack, core = Pack.open(STORED / "retain.pack"), load_network(STORED / "core.safetensors")
    assert load_settings(STORED / "params.yaml").core.recipe == certificate.core.recipe
    assert pack.images == read_list(STORED / "retain.csv")
    assert (pack.digest, pack.pixel_digest) == (
        certificate.retained.csv,
        certificate.retained.pixels,
    )
    # Settings added since must not enter the file, or no replay could match its digest.
    write_model(tmp_path, core, [pack.digest])
    assert digest_file(tmp_path / "core.safetensors") == certificate.released.sha256

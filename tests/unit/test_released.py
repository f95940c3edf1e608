"""What each release stored, from a tiny study of generated images, must always open."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import mome
import toys
from mome.base.files import digest_file
from mome.certify.certified import open_certified
from mome.certify.evidence import Evidence
from mome.certify.replay import checked_images
from mome.config.params import load_settings
from mome.datasets.manifest import identities_of, read_list
from mome.datasets.pack import Pack
from mome.engine.checkpoints import Checkpoints, using_checkpoints
from mome.models.weights import digest_module, load_network
from mome.release.folder import write_model
from mome.service.ledger import Ledger
from mome.train.run import plain_run

STORED = Path(__file__).parents[1] / "released" / "0.1.0"
LATER = STORED.with_name("0.2.0")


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


def test_its_checkpoint_restores_the_network_that_it_held(tmp_path):
    folder = shutil.copytree(STORED / "checkpoint", tmp_path / "checkpoint")
    with using_checkpoints(Checkpoints(folder, {}, 1000)):  # of the last step, so nothing trains
        run = plain_run(toys.retain(), toys.setup(), toys.RECIPE, 2).train()
    assert digest_module(run.network).startswith("cc45d91cc801c34059f2dde2e2c4ac49")
    assert run.milestones[-1] == (6, digest_module(run.network))


def test_its_ledger_remembers_whom_it_forgot():
    ledger = Ledger.of(STORED)
    assert [bool(ledger.person(name)) for name in ("007", "7")] == [True, False]
    assert [ledger.resembles(name) for name in ("07", "7")] == [True, False]
    assert load_settings(STORED / "custom.yaml").research is False


def test_its_head_goes_on_removing(tmp_path):
    head = shutil.copytree(STORED / "head", tmp_path / "head")
    assert mome.head.status(head)["rows"] == 15
    mome.head.remove(head, identities=["b"])
    weights = mome.head.load_weights(head / "weights.safetensors")
    assert list(weights.predict(torch.eye(4)[2:].numpy())) == ["c", "d"]


def test_the_bundle_of_0_2_0_holds_its_certified_list(cli):
    """Its cells start with = and '=, unescaped. Whether the bytes replay depends on the machine."""
    _, certificate = open_certified(LATER / "bundle/release")
    images = checked_images(certificate, Evidence.in_bundle(LATER / "bundle"))
    assert identities_of(images) == ["'=x", "7", "=1+1", "p1", "p2", "p3"]
    assert Pack.open(LATER / "retain.pack").images == images
    assert digest_module(load_network(LATER / "core.safetensors")) == certificate.core.digest
    assert cli("verify", LATER / "bundle/release")[0] in (0, 3)


def test_the_checkpoint_and_the_ledger_of_0_2_0_open(tmp_path):
    with using_checkpoints(
        Checkpoints(shutil.copytree(LATER / "checkpoint", tmp_path / "kept"), {}, 1000)
    ):
        run = plain_run(toys.retain(), toys.setup(), toys.RECIPE, 2).train()
    assert digest_module(run.network).startswith("07bf49df7179ba9c5cc9e94383a2f052")
    ledger = Ledger.of(LATER / "study")
    assert (ledger.person("007").purged, ledger.person("7")) == (True, None)


def test_a_head_of_0_2_0_knows_a_copy_by_its_features(tmp_path):
    head = shutil.copytree(LATER / "head", tmp_path / "head")
    assert mome.head.remove(head, identities=["a"]).rows == 4
    assert sorted(mome.head.load(head).about["path"])[:4] == [
        "b/0.png",
        "b/1.png",
        "b/2.png",
        "c/0.png",
    ]

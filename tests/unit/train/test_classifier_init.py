"""Tests the initial weights of a run that continues from a release."""

from dataclasses import replace

import pytest
import torch

import toys
from mome.certify.write_release import write_release
from mome.models.network import index_names
from mome.models.pretrained import write_pretrained
from mome.train.run import plain_run

MODELS = toys.BACKBONES | {name: toys.PAPERS[name] for name in ("agw", "small_resnet")}


def continued(folder, setup, pack):
    """A trained network, and a run on `pack` that starts from its release."""
    first = plain_run(toys.retain(), setup, toys.RECIPE, 1).train()
    first.save(folder / "core")
    write_release(folder / "release", folder / "core", [], toys.retain())
    write_pretrained(folder / "start", setup.model, toys.SIZE, folder / "release")
    return first.network, plain_run(
        pack, replace(setup, pretrained=folder / "start"), toys.RECIPE, 2
    )


@pytest.mark.parametrize("name", MODELS)
def test_the_classifier_knows_newcomers_before_the_first_step(name, tmp_path):
    pack = toys.pack("abcd", shots=9)
    first, run = continued(tmp_path, toys.setup(MODELS[name], precision="portable"), pack)
    torch.testing.assert_close(run.network.trunk.state_dict(), first.trunk.state_dict())
    assert run.data == {pack.digest, toys.retain().digest}
    assert run.network.trunk.training
    images, cameras, labels, _ = map(torch.cat, zip(*run.loader.unaugmented(), strict=True))
    run.network.trunk.eval()
    logits = run.network(images, cameras).logits[0]
    assert (logits.argmax(1) == labels).float().mean() > 0.6  # by chance, 0.25


def test_a_camera_keeps_its_row_by_name(tmp_path):
    pack = toys.pack("abcd")
    renamed = [image._replace(camera={"0": "1", "1": "new"}[image.camera]) for image in pack.images]
    first, run = continued(tmp_path, toys.setup(), replace(pack, images=renamed))
    was, now = first.trunk.camera_embed, run.network.trunk.camera_embed
    assert index_names(run.network.spec.cameras, first.spec.cameras).tolist() == [1, -1]
    assert torch.equal(now[0], was[1])
    assert not any(torch.equal(now[1], row) for row in was)

"""What `check` and `verify` say is true."""

import json
import os
import re

import pytest
import timm
from safetensors.torch import save_file

from inprocess import build
from own import change, photo, request, retained


def built_jobs(cli):
    return int(re.search(r"^all +2 +(\d)", cli("check")[1], re.MULTILINE)[1])


@pytest.mark.parametrize(
    ("edit", "built"),
    [
        (lambda own: request(own, retained(own)[-1]), 0),
        (lambda own: photo(own / "data/photos" / retained(own)[-1] / "new.png", "new"), 0),
        (lambda own: change(own, "data.height=24"), 0),
        (lambda own: change(own, "teachers.recipe.lr=0.001"), 0),
        (lambda own: change(own, "core.recipe.lr=0.001"), 1),
        (lambda own: photo(own / "data/photos/007/new.png", "new"), 2),
    ],
)
def test_check_counts_as_built_what_the_build_does_not_train(own, cli, edit, built):
    assert built_jobs(cli) == 2
    edit(own)
    assert built_jobs(cli) == built
    assert len({"teachers@42-1001", "core@42"} - set(build(own))) == built


def test_check_tries_the_start_or_says_that_it_could_not(own, cli, tmp_path, monkeypatch):
    served = {}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda name, *_, **__: served[name])
    change(own, "model.backbone=test_resnet", "model.pretrained=public/weights", "data.width=16")
    status, out, error = cli("check")
    assert (status, "ready" in out, "cannot fetch" in error) == (0, False, True)
    served["public/weights"] = tmp_path / "model.safetensors"
    for network, status in (("test_convnext", 2), ("test_resnet", 0)):
        save_file(timm.create_model(network).state_dict(), served["public/weights"])
        found, out, _ = cli("check")
        assert (found, "ready" in out) == (status, not status)


def test_check_refuses_the_research_stages_after_a_purge(own, cli):
    assert cli("purge", "--yes")[0] == cli("check")[0] == cli("research")[0] == 0
    status, _, error = cli("check")
    assert (status, "has been purged" in error) == (2, True)


@pytest.mark.parametrize(
    ("keys", "value", "named"),
    [
        (["package"], "9.9", "package"),
        (["core", "runtime", "device"], "cuda", "core.runtime.device"),
        (["teachers", 0, "environment", "code"], "0", "teachers[0].environment.code"),
        (["core", "environment", "signed_by"], "x", "core.environment.signed_by"),
    ],
)
def test_verify_names_the_fields_that_it_did_not_confirm(own, cli, monkeypatch, keys, value, named):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    file = own / "results/release/certificate.json"
    content = inner = json.loads(file.read_text())
    for key in keys[:-1]:
        inner = inner[key]
    inner[keys[-1]] = value
    file.write_text(json.dumps(content))
    status, out, _ = cli("verify", "results/release")
    assert (status, out.startswith("Verified, but for")) == (0, True)
    assert re.findall(r"Not confirmed: (\S+):", out) == [named]


def test_a_pipe_under_a_photos_name_is_an_error(own, cli):
    for name in ("data/photos/7/x.jpg", "results/x.safetensors", "x.npz"):
        os.mkfifo(own / name)
    embed = ["embed", "results/release", "data/photos", "-o", "g.npz"]
    verify = ["verify", "results/release", "--images", "data/photos/7"]
    for command in (["check"], embed, [*embed, "--by-folder"], verify):
        status, _, error = cli(*command)
        assert (status, "x.jpg is not a regular file" in error) == (2, True)
    assert cli("purge", "--yes")[0] == 0

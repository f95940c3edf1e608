"""A release has the right files, and embeds as the model that the study scored."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import mome
from errors import codes_in, raises_code
from mome.audit.cosines import unit_vectors
from mome.audit.scores import ROLES, Scores
from mome.datasets.manifest import identities_of, read_list, with_role

pytestmark = pytest.mark.xdist_group("snakemake")


@pytest.fixture
def root(built):
    return built("snakemake").root


def test_a_release_is_three_files_without_a_classifier_or_a_name(root):
    release = root / "results/release"
    files = {path.name for path in release.iterdir()}
    assert files == {"core.safetensors", "model.json", "certificate.json"}
    assert not [name for name in load_file(release / "core.safetensors") if "head" in name]
    everything = b"".join(path.read_bytes() for path in release.iterdir())
    for identity in identities_of(read_list(root / "results/prepare/manifest.csv")):
        assert f'"{identity}"'.encode() not in everything
    assert str(root).encode() not in everything


@pytest.mark.parametrize(
    ("method", "payload"),
    [("core", None), ("full_cotrained", "cotrain"), ("full", "consolidate")],
)
def test_a_loaded_release_is_the_model_that_was_scored(root, method, payload):
    scores = Scores.open(root / f"results/score/42/methods/{method}.safetensors")
    rows, expected = scores.embedded()
    scored = with_role(read_list(root / "results/split/42/roles.csv"), *ROLES)
    images = [scored[row] for row in rows]

    file = payload and root / f"results/{payload}/42/payload.safetensors"
    model = mome.load(str(root / "results/release"), payload=file)
    pixels = model.preprocess(root / "data/generated" / image.path for image in images)
    cameras = [image.camera for image in images]
    core = model(pixels, cameras)
    model.mode = "full" if payload else "core"
    output = model(pixels, cameras)
    assert unit_vectors(output.numpy()) == pytest.approx(expected, abs=1e-3)
    assert torch.equal(output, core) == (payload is None)
    assert torch.equal(output, model(pixels, torch.tensor([int(name) for name in cameras])))
    model.mode = "core"
    assert torch.equal(model(pixels, cameras), core)


def test_misuse_of_the_module_is_explained(root):
    model = mome.load(root / "results/release")
    assert model(torch.zeros(2, 3, 16, 8)).shape == (2, model.description.embedding_width)
    with raises_code("no-payload"):
        model.mode = "full"
    with raises_code("wrong-shape", "(batch, 3, 16, 8)"):
        model(torch.zeros(2, 3, 8, 16))
    with raises_code("wrong-format", "core.safetensors"):
        mome.load(root / "results/release", root / "results/core/42/core.safetensors")


def test_embedding_folders_gives_the_studys_metrics(root, cli, tmp_path):
    for name in ("query", "bounding_box_test"):
        folder, output = root / "data/generated" / name, tmp_path / f"{name}.npz"
        assert cli("embed", root / "results/release", folder, "-o", output)[0] == 0
    arrays = np.load(tmp_path / "query.npz")
    description = json.loads((root / "results/release/model.json").read_text())
    assert arrays["embedding"].dtype == np.float32
    assert arrays["model"] == description["digest"]
    _, out, _ = cli("evaluate", tmp_path / "query.npz", output, "--json")
    core = json.loads((root / "results/metrics.json").read_text())["release"]
    assert json.loads(out)["map"] == pytest.approx(core["map"], abs=1e-4)


def test_embedding_a_manifest_and_a_folder_per_person(root, cli, tmp_path):
    photo = next(root.glob("data/generated/query/*.jpg"))
    for name in ("007/a.JPG", "7/b [1].png", "7/.hidden.jpg", "7/Thumbs.db"):
        (tmp_path / "people" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, tmp_path / "people" / name)
    (tmp_path / "people/0 link").symlink_to("7")
    manifest, output = tmp_path / "list.csv", tmp_path / "out.npz"
    manifest.write_text("Path;Identity\npeople/007/a.JPG;007\npeople/7/b [1].png;7\n", "utf-8-sig")
    for source in (tmp_path / "people", manifest):
        status, _, warning = cli(
            "embed", root / "results/release", source, "-o", output, "--replace"
        )
        assert status == 0
        assert "unknown-camera" in codes_in(warning)
        assert np.load(output)["identity"].tolist() == ["007", "7"]

    before = output.read_bytes()
    (tmp_path / "people/007/a.JPG").write_text("not a photo")
    status, _, error = cli("embed", root / "results/release", manifest, "-o", output, "--replace")
    assert status == 2
    assert "broken-photo" in codes_in(error)
    assert "a.JPG" in error
    assert output.read_bytes() == before

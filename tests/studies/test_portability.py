"""A portable study gives the same bytes everywhere, and its certificate replays everywhere."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from errors import codes_in, raises_code
from inprocess import build, make
from mome.base.errors import CheckFailed
from mome.certify import doctor, replay
from mome.certify.agreement import compare_cores
from mome.certify.rerun import Rerun, RerunResult
from mome.config.params import load_settings, parse_settings
from mome.datasets import decode, pack
from mome.engine.cluster import environment
from mome.engine.libraries import Libraries
from mome.study.presets import preset_text, presets
from mome.study.study import Study
from own import FIRST, SMALL, change, photos, request
from workspace import FEWEST_INSTRUCTIONS, RELEASED, TINY

TESTS = Path(__file__).parents[1]
COMMITTED = TESTS / "committed"
UNPORTABLE = """
from torch import nn

def build(height, width):
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * height * width, 8), nn.{}())
"""

pytestmark = pytest.mark.xdist_group("portable")


@pytest.fixture(scope="module")
def portable(once):
    """The committed study, built with the fewest instructions and with other threads."""

    def fill(root):
        shutil.copy(COMMITTED / "params.yaml", make(root, "quick"))
        change(root, "threads=2")
        code = "import inprocess, pathlib; inprocess.build(pathlib.Path.cwd())"
        path = os.pathsep.join([str(TESTS), *filter(None, [os.environ.get("PYTHONPATH")])])
        variables = FEWEST_INSTRUCTIONS | {"PYTHONPATH": path, "OMP_WAIT_POLICY": "passive"}
        subprocess.run(
            [sys.executable, "-c", code], cwd=root, env=os.environ | variables, check=True
        )

    return once("portable", fill)


@pytest.mark.parametrize("name", ["metrics.json", "plots/roc.csv", "plots/training.csv"])
def test_the_committed_results_come_out_again(portable, name):
    """After a change that is meant to move them, copy them from that study's `results/`."""
    assert (portable / "results" / name).read_text() == (COMMITTED / name).read_text()


def stale(root):
    study = Study(root)
    jobs = (job for job in study.graph.jobs() if not job.always_changed)
    return {job.stage for job in jobs if not study.is_current(job)}


def test_the_machine_leaves_the_key(portable, tmp_path, monkeypatch):
    root = shutil.copytree(portable, tmp_path / "study")
    change(root, "threads=5", "device=cuda")
    monkeypatch.setattr(environment, "_gpu", lambda: environment._Gpu("GPU-1", "A GPU", 9))
    monkeypatch.setattr(environment, "hardware", lambda device: {"processor": "another"})
    assert not stale(root)

    versions = Libraries.versions
    monkeypatch.setattr(Libraries, "versions", lambda *given: dict.fromkeys(versions(*given), "99"))
    promised = {job.stage for job in Study(root).graph.jobs() if "precision" in job.params}
    assert {"core", "baselines", "score", "attacks", "audit", "distances"} < promised
    assert stale(root) & promised == {"prepare"}  # which decodes

    change(root, "precision=fp32")
    assert stale(root) > promised


def test_a_library_that_only_the_users_code_imports_stays_in_the_key(tmp_path):
    (tmp_path / "mine.py").write_text("import onnx\n" + UNPORTABLE.format("ReLU"))
    study = Study(make(tmp_path, "quick", "model.backbone=mine.py:build", "precision=portable"))
    core = next(job for job in study.graph.jobs() if job.stage == "core")
    assert {"onnx", "torch", "numpy"} & set(study.environment(core)["libraries"]) == {"onnx"}


def test_no_hardware_excuses_cores_that_differ(portable):
    core, shadow = (
        portable / f"results/{n}.safetensors" for n in ("core/42/core", "shadows/42/3001")
    )
    assert b"processor" not in core.read_bytes()
    with raises_code("cores-differ", "step 0", kind=CheckFailed):
        compare_cores(core, shadow)


def test_a_release_made_with_other_instructions_verifies(portable, cli):
    status, said, _ = cli("verify", portable / "results/release")
    assert status == 0, said


@pytest.mark.parametrize(("asked", "taken"), [("", 1), ("3", 3)])
def test_a_replay_takes_one_thread_unless_asked(portable, cli, monkeypatch, asked, taken):
    counts = set()

    def record_threads(rerun):
        counts.add(rerun.setup.runtime.threads)
        return RerunResult(0, "it was not trained")

    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    monkeypatch.setattr(Rerun, "__call__", record_threads)
    cli("verify", portable / "results/release")
    assert counts == {taken}


def test_a_release_resizes_photos_as_its_training_did(portable):
    import mome

    retain = pack.Pack.open(portable / "results/split/42/retain.pack")
    model = mome.load(portable / "results/release")
    images = model.preprocess([portable / "data/generated" / retain.images[0].path])[0]
    settings = load_settings(portable / "params.yaml").model
    pixels = (images.permute(1, 2, 0).numpy() * settings.std + settings.mean) * 255
    assert np.array_equal(pixels.round(), retain.pixels[0])


class TestAReleasedBundle:
    @pytest.fixture(autouse=True)
    def copy(self, tmp_path, cli):
        self.bundle, self.cli = shutil.copytree(RELEASED / "0.3.0/bundle", tmp_path / "b"), cli

    def verdict(self):
        status, said, error = self.cli("verify", self.bundle / "release", "--bundle", self.bundle)
        return status, said or error

    def edit(self, *keys, to):
        file = self.bundle / "release/certificate.json"
        content = inner = json.loads(file.read_text())
        for key in keys[:-1]:
            inner = inner[key]
        inner[keys[-1]] = to
        file.write_text(json.dumps(content))

    def decode_otherwise(self, monkeypatch):
        real = decode.open_image
        monkeypatch.setattr(decode, "open_image", lambda *file: real(*file).point(lambda v: v | 1))

    def test_it_replays(self):
        status, said = self.verdict()
        assert status == 0, said

    def test_no_claimed_environment_makes_a_mismatch_inconclusive(self):
        self.edit("teachers", 0, "environment", to={"torch": "0.1", "decoder": "another"})
        self.edit("teachers", 0, "recipe", "lr", to=0.5)
        assert self.verdict()[0] == 1

    def test_nor_does_a_teacher_that_claims_another_arithmetic(self):
        self.edit("teachers", 0, "runtime", to={"device": "cpu", "precision": "fp32", "threads": 1})
        assert self.verdict()[0] == 1

    def test_nor_does_a_decoder_that_is_no_fingerprint(self):
        self.edit("retained", "pixels", to="0" * 64)
        self.edit("core", "environment", to={})
        assert self.verdict()[0] == 1

    def test_an_edited_environment_is_not_confirmed(self):
        self.edit("core", "environment", "audited_by", to="anyone")
        assert "core.environment.audited_by" in self.verdict()[1]

    def test_a_mismatch_on_a_gpu_is_put_to_the_cpu(self, monkeypatch):
        train = Rerun._train

        def faulty(rerun, setup):
            return (
                RerunResult(1, "it differs")
                if setup.runtime.device == "cuda"
                else train(rerun, setup)
            )

        monkeypatch.setattr(replay, "resolve_portable_device", lambda _: "cuda")
        monkeypatch.setattr(Rerun, "_train", faulty)
        assert self.verdict()[0] == 0

    def test_one_changed_bit_fails(self):
        weights = self.bundle / "release/core.safetensors"
        content = bytearray(weights.read_bytes())
        content[-4] ^= 1
        weights.write_bytes(content)
        status, said = self.verdict()
        assert status == 1
        assert "core.safetensors" in said

    def test_one_changed_pixel_fails(self):
        pixels = np.array(Image.open(file := min(self.bundle.rglob("*.jpg"))))
        pixels[0, 0, 0] ^= 1
        Image.fromarray(pixels).save(file, "PNG")
        status, said = self.verdict()
        assert status == 1, said

    def test_other_pixels_from_the_same_decoder_are_a_forgery(self, monkeypatch):
        self.decode_otherwise(monkeypatch)
        status, said = self.verdict()
        assert status == 1
        assert "pixels" in said

    def test_other_pixels_from_another_jpeg_decoder_are_inconclusive(self, monkeypatch):
        self.decode_otherwise(monkeypatch)
        monkeypatch.setattr(decode, "jpeg_fingerprint", lambda: decode.FINGERPRINT + "0" * 16)
        status, said = self.verdict()
        assert status == 3
        assert "JPEG decoder: certified" in said

    def test_another_decoder_that_gives_the_same_pixels_does_not_matter(self, monkeypatch):
        monkeypatch.setattr(decode, "jpeg_fingerprint", lambda: decode.FINGERPRINT + "0" * 16)
        assert self.verdict()[0] == 0

    def test_a_later_arithmetic_asks_for_a_later_mome(self):
        self.edit("core", "runtime", "arithmetic", to=2)
        status, said = self.verdict()
        assert status == 2
        assert "Upgrade mome" in said


def test_no_jpeg_decoder_explains_other_pixels_from_other_files(tmp_path, cli, monkeypatch):
    root = make(tmp_path / "study", "custom", *SMALL, "precision=portable")
    photos(root / "data/photos")
    request(root, *FIRST)
    build(root)
    TestAReleasedBundle().decode_otherwise(monkeypatch)
    monkeypatch.setattr(decode, "jpeg_fingerprint", lambda: decode.FINGERPRINT + "0" * 16)
    assert cli("verify", root / "results/release")[0] == 1


def test_the_cpu_presets_are_portable_and_the_papers_are_not():
    settings = {name: parse_settings(preset_text(name), name) for name in presets()}
    portable = {name for name in settings if settings[name].precision == "portable"}
    small = {
        "quick",
        "quick-all",
        "custom",
        "custom-resnet",
        "mpdd",
        "market-cpu",
        "market-baselines",
        "market-tiny",
        "cifar10-cpu",
    }
    assert portable == small


@pytest.mark.parametrize("command", ["init", "use"])
@pytest.mark.parametrize(
    ("layer", "precision", "why"),
    [("ReLU", "portable", ""), ("Mish", "auto", "aten.mish"), (None, "auto", "mine.py")],
)
def test_a_model_with_no_portable_kernel_gets_auto(tmp_path, cli, command, layer, precision, why):
    if layer:
        (tmp_path / "mine.py").write_text(UNPORTABLE.format(layer))
    if command == "use":
        make(tmp_path, "quick")
    place = "." if command == "init" else "quick"
    status, _, said = cli(command, place, "--set", "model.backbone=mine.py:build")
    assert status == 0
    assert load_settings(tmp_path / "params.yaml").precision == precision
    assert why in said
    assert ("precision-not-portable" in codes_in(said)) == (precision == "auto")


@pytest.mark.parametrize(
    "model",
    [
        ["model.backbone=mine.py:build"],
        ["model.backbone=test_resnet", "model.timm={options: {act_layer: mish}}"],
    ],
)
def test_check_names_the_operation(tmp_path, cli, model):
    (tmp_path / "mine.py").write_text(UNPORTABLE.format("Mish"))
    make(tmp_path, "quick", *TINY, *model, "precision=portable")
    status, _, said = cli("check")
    assert status == 2
    assert "unportable-operation" in codes_in(said)
    assert said.count("aten.mish") == 1


def test_doctor_says_whether_the_digests_are_the_stored_ones(cli, monkeypatch):
    few = {name: doctor.GOLDEN_CASES[name] for name in ("draws", "convolutions")}
    monkeypatch.setattr(doctor, "GOLDEN_CASES", few)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    status, said, _ = cli("doctor", "--json")
    assert status == 0
    assert json.loads(said)["ok"]
    assert json.loads(said)["devices"]["cpu"]["kernels"]

    few["draws"], few["series"] = few["convolutions"], lambda _: 1 / 0
    status, said, _ = cli("doctor")
    assert status == 1
    assert "draws: " in said
    assert "series: ZeroDivisionError" in said
    report = json.loads(cli("doctor", "--json")[1])["devices"]["cpu"]
    assert report["checks"] == 3
    assert report["faults"].keys() == {"draws", "series"}

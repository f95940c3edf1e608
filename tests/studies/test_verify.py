"""These replays run in a study that has lost everything that depends on the forgotten data."""

import json
import shutil

import pytest
import timm
from PIL import Image, ImageOps
from safetensors.torch import save_file

import mome
import toys
from errors import codes_in, raises_code
from mome.base.errors import CheckFailed, InputError
from mome.base.files import digest_file
from mome.base.formats import header_of
from mome.certify.agreement import compare_cores
from mome.certify.write_release import write_release
from mome.datasets.manifest import read_list, with_role
from mome.datasets.pack import Pack
from mome.models import pretrained
from mome.models.weights import digest_tensors, load_network, read_tensors, write_tensors
from mome.numerics.runtime import Runtime
from mome.release.folder import RELEASE, write_model
from mome.train.run import Setup, core_run

pytestmark = pytest.mark.xdist_group("snakemake")


class Case:
    def __init__(self, source, root, cli):
        self.source, self.root, self.cli = source, root, cli
        self.release, self.images = root / "results/release", root / "data/generated"
        self.roles = read_list(source / "results/split/42/roles.csv")
        kept = [f"data/generated/{image.path}" for image in with_role(self.roles, "retain")]
        for name in ["params.yaml", "results/split/42/retain.csv", *kept]:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / name, root / name)
        shutil.copytree(source / "results/release", self.release)

    def verify(self, *options):
        """Return the status and the messages. The JSON record is left in `self.record`."""
        arguments = "verify", self.release, *options, "--json"
        status, out, said = self.cli(*arguments, cwd=self.root.parent)
        self.record = json.loads(out)
        assert (self.record["verdict"] == "verified") == (status == 0)
        return status, said

    def expect(self, status, code, *options):
        """Verify, expect this status and error code, and return the messages."""
        actual, said = self.verify(*options)
        assert actual == status, said
        assert code in codes_in(said), said
        return said

    def edit(self, name, *keys, to):
        content = inner = json.loads((self.release / name).read_text())
        for key in keys[:-1]:
            inner = inner[key]
        inner[keys[-1]] = to
        (self.release / name).write_text(json.dumps(content))

    def cover_up(self):
        """Make every digest of the released file match it."""
        weights = self.release / "core.safetensors"
        tensors, header = read_tensors(weights), header_of(weights)
        header["described"]["digest"] = digest_tensors(tensors)
        write_tensors(weights, tensors, RELEASE.metadata(header))
        digests = {"sha256": digest_file(weights), "digest": digest_tensors(tensors)}
        for key, digest in digests.items():
            self.edit("model.json", key, to=digest)
            self.edit("certificate.json", "released", key, to=digest)

    def flip_a_bit(self):
        content = bytearray((self.release / "core.safetensors").read_bytes())
        content[-4] ^= 1
        (self.release / "core.safetensors").write_bytes(content)

    def first(self, role):
        return with_role(self.roles, role)[0]


@pytest.fixture
def case(built, tmp_path, cli):
    return Case(built("snakemake").root, tmp_path / "study", cli)


def test_an_honest_release_verifies_by_training_again(case):
    assert case.verify()[0] == 0
    assert case.record["steps"] == 3 + 12
    assert case.record["doubts"] == []


def test_a_bundle_verifies_elsewhere_and_holds_no_code(case, built, tmp_path):
    bundle = tmp_path / "elsewhere/a bundle"
    assert case.cli("bundle", "-o", bundle, "--real-names", cwd=case.root)[0] == 0
    assert case.cli("bundle", "-o", bundle)[0] == 2
    shutil.rmtree(case.root)
    suffixes = {path.suffix for path in bundle.rglob("*") if path.is_file()}
    assert suffixes == {".csv", ".jpg", ".json", ".md", ".safetensors", ".txt"}
    assert "torch==" in (bundle / "requirements.txt").read_text()
    outsider = type(built("snakemake"))(bundle, built("snakemake").site)
    outsider.run("mome", "verify", "release", "--bundle", ".", status=0)


def test_a_changed_byte_with_the_digests_edited_to_match(case):
    case.flip_a_bit()
    case.cover_up()
    case.edit("certificate.json", "core", "environment", "torch", to="0.1")  # this is no excuse
    case.expect(1, "weights-differ")


def test_a_changed_byte_with_only_the_certificate_edited(case):
    case.flip_a_bit()
    case.edit(
        "certificate.json", "released", "sha256", to=digest_file(case.release / "core.safetensors")
    )
    assert case.verify()[0] == 2


def test_something_hidden_in_the_weights_header(case):
    weights = case.release / "core.safetensors"
    write_tensors(weights, read_tensors(weights), RELEASE.metadata({**header_of(weights), "x": 1}))
    case.cover_up()
    case.expect(1, "file-differs")


def test_a_changed_retained_image(case):
    path = case.first("retain").path
    Image.new("RGB", (32, 64)).save(case.images / path)
    assert path in case.expect(1, "image-differs")


@pytest.mark.parametrize("rows", ["open", "hidden"])
def test_a_violator_under_an_honest_certificate(case, rows):
    violator = case.source / f"results/violations/25_{rows}.safetensors"
    write_model(
        case.release,
        load_network(violator),
        [digest_file(case.root / "results/split/42/retain.csv")],
    )
    case.cover_up()
    assert case.verify()[0] == 1


def test_a_violator_is_refused_a_certificate(case, tmp_path):
    results, release = case.source / "results", tmp_path / "violator"
    teachers = [results / "teachers/42/1001.safetensors"]
    retain = Pack.open(results / "split/42/retain.pack")
    write_release(release, results / "violations/25_hidden.safetensors", teachers, retain)
    status, _, error = case.cli("verify", release)
    assert status == 2
    assert "no-certificate" in codes_in(error)
    assert "retain.csv" in error
    with pytest.raises(InputError, match="belongs to another Core"):
        mome.load(release, payload=results / "consolidate/42/payload.safetensors")


def test_a_mismatch_stops_early_and_names_its_step(case):
    case.edit("certificate.json", "core", "milestones", 2, "digest", to="0" * 64)
    assert "Core differs at step 2 of 12" in case.expect(1, "training-differs")
    assert case.record["steps"] == 3 + 2


def test_another_environment_matters_only_when_the_digests_differ(case):
    case.edit("certificate.json", "teachers", 0, "environment", "torch", to="0.1")
    assert case.verify()[0] == 0
    case.edit("certificate.json", "teachers", 0, "recipe", "lr", to=0.5)
    text = case.expect(3, "training-differs")
    assert "teacher 1 of 1 differs at step 1" in text
    assert "torch: certified 0.1" in text


def test_a_request_is_compared_by_name(case, tmp_path):
    request, retained = tmp_path / "request.txt", case.first("retain").identity
    request.write_text(f"{int(retained)}\n")
    assert case.verify("--request", request, "--coincidence", int(retained))[0] == 0
    status, text = case.verify("--request", request)
    assert status == 3
    assert "near_match" in case.record["doubts"]
    assert f"requested '{int(retained)}', retained '{retained}'" in text
    request.write_text(f"{case.first('forget').identity}\n{retained}\n")
    assert retained in case.expect(1, "name-retained", "--request", request)
    request.write_text(f"name,person_id\nsomeone,{retained}\n")
    assert case.verify("--request", request)[0] == 2


def test_photos_are_compared_by_pixels(case, tmp_path):
    photos = tmp_path / "photos"
    photos.mkdir()
    for image in with_role(case.roles, "forget"):
        shutil.copy(case.source / "data/generated" / image.path, photos)
    assert case.verify("--images", photos)[0] == 0
    path = case.first("retain").path
    copy = ImageOps.mirror(Image.open(case.images / path)).resize((64, 128))
    copy.save(photos / "renamed.photo", "webp", quality=90)
    assert f"renamed.photo is {path}" in case.expect(1, "photo-retained", "--images", photos)


def cut(path):
    path.write_bytes(path.read_bytes()[:-20])


def point_outside(case):
    listing = case.root / "results/split/42/retain.csv"
    listing.write_text(listing.read_text().replace("bounding_box_train", "..", 1))


@pytest.mark.parametrize(
    ("damage", "code", "named"),
    [
        (lambda c: cut(c.release / "core.safetensors"), "damaged-file", "core.safetensors"),
        (lambda c: cut(c.release / "certificate.json"), "damaged-file", "certificate.json"),
        (Case.flip_a_bit, "damaged-file", "core.safetensors"),
        (
            lambda c: c.edit("model.json", "model", "mean", to=[0.0, 0.0, 0.0]),
            "damaged-file",
            "`model`",
        ),
        (lambda c: c.edit("certificate.json", "core", "seed", to="x"), "damaged-file", "core.seed"),
        (lambda c: c.edit("certificate.json", "version", to=2), "newer-format", "certificate.json"),
        (lambda c: (c.release / "certificate.json").unlink(), "no-certificate", "certificate.json"),
        (
            lambda c: (c.release / "payload.safetensors").touch(),
            "stray-file",
            "payload.safetensors",
        ),
        (
            lambda c: (c.images / c.first("retain").path).unlink(),
            "evidence-missing",
            "bounding_box_train",
        ),
        (lambda c: (c.release / ".DS_Store").mkdir(), "stray-file", ".DS_Store"),
        (lambda c: c.edit("model.json", "cameras", to=["2", "1"]), "damaged-file", "`cameras`"),
        (
            lambda c: c.edit("certificate.json", "settings", "height", to=32),
            "damaged-file",
            "`height`",
        ),
        (point_outside, "path-outside", "retain.csv"),
    ],
)
def test_bad_input_has_status_2(case, damage, code, named):
    damage(case)
    assert named in case.expect(2, code)


def test_certify_fails_when_the_cores_differ(case):
    core, shadow = (case.source / "results" / name for name in ("core/42/core", "shadows/42/3001"))
    core, shadow = core.with_suffix(".safetensors"), shadow.with_suffix(".safetensors")
    assert compare_cores(core, case.source / "results/cotrain/42/core.safetensors")["same_bytes"]
    assert not compare_cores(core, shadow, ["cotrain.shared_stream"])["same_bytes"]
    with raises_code("cores-differ", "step 0", kind=CheckFailed):
        compare_cores(core, shadow)


class TestStarts:
    """These train a BatchNorm network on two threads, from each kind of initial weights."""

    @pytest.fixture(autouse=True)
    def hub(self, case, tmp_path, monkeypatch):
        (tmp_path / "c0ffee").mkdir()
        self.served = {"public/weights": tmp_path / "c0ffee/model.safetensors"}
        save_file(timm.create_model("test_resnet").state_dict(), self.served["public/weights"])

        def download(repository, name, revision, cache_dir):
            self.asked = revision, cache_dir
            return self.served[repository]

        monkeypatch.setattr("huggingface_hub.hf_hub_download", download)

    def release(self, case, local=None, ablations=()):
        start, core = case.root / "results/pretrained/weights.safetensors", case.root / "core"
        model = toys.CNN.model_copy(update={"pretrained": "public/weights"})
        pretrained.write_pretrained(start, model, (16, 8), local)
        retain = Pack.open(case.source / "results/split/42/retain.pack")
        setup = Setup(model, toys.TRAIN, Runtime(threads=2), start)
        core_run(retain, setup, toys.CORE, [], 42).train().save(core)
        shutil.rmtree(case.release)
        write_release(case.release, core, [], retain, ablations)

    def test_a_public_start_is_confirmed_with_its_source(self, case):
        self.release(case)
        status, text = case.verify()
        assert status == 0
        assert case.record["doubts"] == []
        assert "public/weights@c0ffee" in text
        assert self.asked[0] == "c0ffee"
        assert ".mome-" in str(self.asked[1]), "the machine's own cache is not trusted"
        save_file(timm.create_model("test_resnet").state_dict(), self.served["public/weights"])
        case.expect(1, "start-differs")
        self.served.clear()
        assert case.verify()[0] == 0
        assert case.record["doubts"] == ["start"]

    def test_a_local_start_is_verified_given_that_start(self, case, tmp_path):
        self.release(case, self.served["public/weights"])
        assert case.cli("bundle", "-o", tmp_path / "bundle", cwd=case.root)[0] == 0
        shutil.rmtree(case.root / "results/pretrained")
        assert case.verify("--bundle", tmp_path / "bundle")[0] == 0
        assert case.record["doubts"] == ["start"]

    def test_a_trained_start_and_an_ablation_get_no_certificate(self, case, tmp_path):
        self.release(case, ablations=["cotrain.shared_stream"])
        assert "cotrain.shared_stream" in case.expect(2, "no-certificate")
        self.release(case, shutil.copy(case.release / "core.safetensors", tmp_path / "own"))
        assert not (case.release / "certificate.json").exists()
        assert "weights that mome trained" in case.expect(2, "no-certificate")

"""docs/operator/guide.md, command by command: six months in the life of one tiny study."""

import base64
import hashlib
import html
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import mome
from errors import codes_in
from inprocess import build, make
from mome.base.files import digest_file
from mome.config.values import parse_yaml
from mome.study.presets import preset_text
from own import SMALL, change, contents, digest, key_pair, photos, retained
from workspace import Workspace

GUIDE = (Path(__file__).parents[2] / "docs/operator/guide.md").read_text()
MONTHS = dict(enumerate(re.split(r"^## \d\. .*$", GUIDE, flags=re.MULTILINE)[1:], start=1))
SETTINGS = [*SMALL, "model.transreid.camera_weight=0", "teachers.seeds=[]"]
INITIAL_WEIGHTS = parse_yaml(preset_text("custom"), "")["model"]["pretrained"].partition("@")[0]
FOUNDERS, NEWCOMERS, LATECOMERS = (
    [f"{group} {number}" for number in range(count)]
    for group, count in (("Föunder", 9), ("Newcomer", 4), ("Latecomer", 2))
)
RECEIVED = "2026-01-15"


class Service:
    """A study that follows the guide, beside the folder of photos that it reads."""

    def __init__(self, folder, installed, cli):
        self.folder, self.root, self.photos = folder, folder / "study", folder / "photos"
        self.here, self.cli = Workspace(folder, installed), cli
        self.words = {}  # what stands for each of the guide's placeholders
        self.links = []  # of the release in use: who had joined, and the settings
        self.joined, self.forgotten = [], {}  # the files of each person or photo that is gone

    def join(self, people):
        photos(self.photos, people)
        self.joined += people

    def ask(self, name):
        self.words |= {"NAME": name, "DATE": RECEIVED}
        self.run(3, block=0)
        path = self.photos / name
        self.forgotten[name] = {f: digest_file(f) for f in [*path.glob("*")] or [path]}

    def settle(self, month):
        """Make the changes to the settings that a month gives."""
        (block,) = re.findall(r"```yaml\n(.*?)```", MONTHS[month], re.DOTALL)
        changes = [f"{key}={self.filled(str(own))}" for key, own in parse_yaml(block, "").items()]
        change(self.root, *(new.replace(INITIAL_WEIGHTS, "null") for new in changes))

    def filled(self, text):
        return re.sub("DIGEST|NAME|DATE", lambda word: self.words[word[0]], text)

    def run(self, month, block=None, apart=(), skip=()):
        """Return what each command said. Those `apart` run from the installed wheel, as typed."""
        said, blocks = {}, re.findall(r"```sh\n(.*?)```", MONTHS[month], re.DOTALL)
        for line in "".join(blocks if block is None else blocks[block]).splitlines():
            program, first, *rest = map(self.filled, shlex.split(line))
            rest += {"init": [f"--set={setting}" for setting in SETTINGS], "purge": ["--yes"]}.get(
                first, []
            )
            if first in skip:
                continue
            if program == "cd":
                self.here.root = (self.here.root / first).resolve()
            elif program == "ssh-keygen":
                key_pair(self.here.root / rest[-1], openssh=True)
            elif program in apart or first in apart:
                said[first] = self.here.run(program, first, *rest).stdout
            elif program == "snakemake":
                build(self.root)
            else:
                status, said[first], error = self.cli(first, *rest, cwd=self.here.root)
                assert status == 0, line + error
        return said

    def note_link(self, after):
        """The release in use was built just now, from that many of the earlier links."""
        self.links[after:] = [(list(self.joined), (self.root / "params.yaml").read_text())]

    def statuses(self):
        return [release["status"] for release in mome.releases(self.root)]

    def assert_clean(self, twin):
        """Nothing is left of the forgotten, and a study that never held them gives this release."""
        gone = {file: own for files in self.forgotten.values() for file, own in files.items()}
        assert not any(map(Path.exists, gone))
        assert not found_in(self.root, gone.values(), but=(".git/",))
        assert set(np.load(self.root / "gallery.npz")["identity"]) == {*self.joined} - {
            *self.forgotten
        }
        root = make(twin / "study", "custom")
        for joined, params in self.links:
            photos(twin / "photos", [name for name in joined if name not in self.forgotten])
            for file in gone:
                (twin / file.relative_to(self.folder)).unlink(missing_ok=True)
            (root / "params.yaml").write_text(params)
            change(root, "split.request=null")
            assert "core@42" in build(root)
        ours, theirs = (contents(study / "results/release", but=".") for study in (self.root, root))
        assert len(ours) == 3
        assert ours == theirs


def found_in(folder, secrets, but=()):
    """Those that a file's name or content holds: as text, escaped, or inside a signature."""
    texts = []
    for name, content in contents(folder, but).items():
        texts += [name.encode(), content or b""]
        if name.endswith("signature.json"):
            texts.append(base64.b64decode(json.loads(content)["payload"]))
    whole = b"\0".join(texts)
    forms = {text: (text, json.dumps(text)[1:-1], html.escape(text)) for text in secrets}
    return {text for text in forms if any(form.encode() in whole for form in forms[text])}


def giveaways(service, name):
    """A name, and all that a guess at it could be tested against."""
    ledger = (service.root / "ledger/ledger.json").read_text()
    releases = {release["digest"] for release in mome.releases(service.root)}
    private = set(re.findall("[0-9a-f]{64}", ledger)) - releases
    hashed = {hashlib.new(kind, name.encode()).hexdigest() for kind in ("md5", "sha1", "sha256")}
    return {name, *hashed, *service.forgotten[name].values(), *private - lists_in_use(service)}


def lists_in_use(service):
    """A certificate holds these. They cover clean lists, with digests that no bundle shows."""
    return {file.stem for file in service.root.glob("releases/lists/*.csv")}


def test_the_guide_needs_no_safety_flag_and_no_reminder():
    flags = set(re.findall(r"--[a-z-]+", "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL))))
    inputs = {"--preset", "--set", "--received", "--key", "--signer", "--json"}
    assert flags - inputs == {"--replace", "--sources"}, "only destructive choices are asked for"
    assert not re.search(r"(be|make) sure|remember to|do not forget", GUIDE, re.IGNORECASE)


def test_six_months(installed, tmp_path, cli):
    service = Service(tmp_path / "service", installed, cli)
    root, out = service.root, service.folder

    service.join(FOUNDERS)
    said = service.run(1, apart=["init"])
    assert "Nobody has asked yet" in said["check"]
    assert said["verify"].startswith("Verified:")
    assert cli("ledger", "show")[1].startswith("0 people")
    gallery = np.load(root / "gallery.npz")
    found, exported = by_the_contract(root / "core.onnx", service.photos, gallery["path"])
    first = digest(root)
    assert exported == gallery["model"] == first
    assert np.abs(found - gallery["embedding"]).max() < 1e-4
    founder, pictured = retained(root)[:2]
    service.note_link(0)

    service.join(NEWCOMERS)
    service.words["DIGEST"] = first[:16]
    service.settle(2)
    build(root)  # which spares the engine's jobs the start of torch
    shutil.rmtree(root / "results")
    said = service.run(2, apart=["snakemake"], skip=["export"])
    assert re.search(rf"against {first[:16]}, on the same .*\n.*mAP.*95% interval", said["-j4"])
    assert "Few queries" in said["-j4"]
    assert service.statuses() == ["superseded", "current"]
    second, newcomer = digest(root), next(name for name in retained(root) if name in NEWCOMERS)
    deployed = shutil.copytree(root / "results/release", tmp_path / "deployed")
    assert cli("bundle", "-o", tmp_path / "plain", "--real-names")[0] == 0
    handed_on = shutil.copytree(tmp_path / "plain", tmp_path / "handed on")

    service.ask(newcomer)
    assert [cli("releases", release)[0] for release in (first, second)] == [0, 1]
    for command in (
        ["embed", deployed, service.photos, "-o", "no.npz"],
        ["export", deployed, "-o", "no.onnx"],
        ["search", deployed, "gallery.npz", service.photos / founder / "0.png"],
        ["bundle", "-o", "no"],
    ):
        status, _, error = cli(*command)
        assert status == 2, command
        assert "withdrawn-release" in codes_in(error), command
        assert first[:16] in error, command
    assert newcomer in service.run(3, block=1)["check"]
    assert not (tmp_path / "plain").exists()
    assert digest(root).encode() in (root / "core.onnx").read_bytes()
    assert service.statuses() == ["superseded", "withdrawn", "current"]
    assert cli("verify", deployed)[0] == 3, "it can no longer be replayed, and is no forgery"
    third = digest(root)
    service.note_link(1)
    service.assert_clean(tmp_path / "third")
    assert cli("statement", newcomer, "-o", tmp_path / "early")[0] == 0

    service.ask(founder)
    assert service.statuses() == ["withdrawn"] * 3
    assert "no clean release" in cli("check", cwd=root)[2]
    service.settle(4)
    service.run(3, block=1, skip=["export"])  # It is slow, and has run twice.
    assert not (root / "core.onnx").exists()
    fourth = digest(root)
    service.note_link(0)
    service.assert_clean(tmp_path / "fourth")

    service.ask(photo := f"{pictured}/2.png")
    assert cli("releases", fourth, cwd=root)[0] == 1
    assert photo in service.run(3, block=1, skip=["export"])["check"]
    assert len(list((service.photos / pictured).iterdir())) == 3
    fifth = digest(root)
    service.note_link(0)

    service.join(LATECOMERS)
    service.words |= {"DIGEST": fifth[:16], "NAME": founder}
    service.settle(2)
    service.run(2, skip=["export"])
    service.note_link(1)
    service.assert_clean(tmp_path / "sixth")
    assert service.statuses() == [*["withdrawn"] * 4, "superseded", "current"]
    assert [bool(release["path"]) for release in mome.releases(root)] == [*[False] * 4, True, True]
    record = json.loads(service.run(6, apart=["statement"])["verify"])
    assert record["verdict"] == "verified"
    assert record["digest"] == digest(root)
    assert len(record["links"]) == 2
    assert record["steps"] > 0

    told = {founder: out / "statement", newcomer: out / "newcomer", photo: out / "photo"}
    for name in (newcomer, photo):
        assert cli("statement", name, "-o", told[name], "--key", out / "key", cwd=root)[0] == 0
    stories = {
        newcomer: ([second], third),
        founder: ([first, third], fourth),
        photo: ([fourth], fifth),
    }
    for name, folder in told.items():
        statement = json.loads((folder / "statement.json").read_text())
        (asked,) = statement["requests"]
        withdrawn = [release["digest"] for release in asked["withdrawn"]]
        assert (withdrawn, asked["first_clean"]["digest"]) == stories[name]
        assert asked["verification"]["release"] == stories[name][1]
        assert statement["outstanding"] == []
        assert asked["received"] == RECEIVED
        others = set().union(*(giveaways(service, other) for other in told if other != name))
        assert found_in(folder, {name, *others, *lists_in_use(service)}) == {name}
    early, late = (
        json.loads((f / "statement.json").read_text()) for f in (tmp_path / "early", told[newcomer])
    )
    assert early["requests"] == late["requests"], "later requests leave no mark on it"

    secrets = set().union(*(giveaways(service, name) for name in told))
    secrets |= {*service.joined, *map(digest_file, service.photos.glob("*/*"))}
    assert not found_in(out / "bundle", secrets)
    assert {newcomer, *service.forgotten[newcomer].values()} <= found_in(handed_on, secrets)


def by_the_contract(file, root, paths, cameras=None):
    """What a service would do, knowing only the file."""
    session = onnxruntime.InferenceSession(file)
    recorded = session.get_modelmeta().custom_metadata_map
    own = json.loads(recorded["mome.input"])
    size, method = (
        (own["width"], own["height"]),
        Image.Resampling[own["resize"].split(",")[0].upper()],
    )
    pixels = [Image.open(root / p).convert(own["colour_order"]).resize(size, method) for p in paths]
    images = (np.stack(pixels) / 255 - own["mean"]) / own["std"]
    feed = {"images": images.transpose(0, 3, 1, 2).astype(np.float32)}
    if own["cameras"]:
        rows = {name: row for row, name in enumerate(own["cameras"])}
        feed["cameras"] = np.array([rows.get(name, -1) for name in cameras])
    return session.run(["embedding"], feed)[0], recorded["mome.digest"]


@pytest.mark.xdist_group("snakemake")
def test_a_transformer_with_cameras_is_exported_too(built, cli, tmp_path):
    root = built("snakemake").root
    assert cli("export", root / "results/release", "-o", tmp_path / "core.onnx")[0] == 0
    assert b"transreid.py" not in (tmp_path / "core.onnx").read_bytes()
    files, model = sorted(root.glob("data/*/query/*.jpg")), mome.load(root / "results/release")
    for cameras in (["2"], ["1", "9", "2", "2", "1"]):
        some = files[: len(cameras)]
        found, digest = by_the_contract(tmp_path / "core.onnx", root, some, cameras)
        expected = model(model.preprocess(some), cameras)
        torch.testing.assert_close(torch.from_numpy(found), expected, atol=1e-4, rtol=0)
        assert digest == model.digest
    assert cli("export", root / "results/release", "-o", tmp_path / "core.txt")[0] == 2

"""The examples in docs/researcher/extend.md, run as they are written."""

import json
import re
from pathlib import Path

import pytest
import torch

import mome
from errors import codes_in, raises_code
from inprocess import build, make, shortened
from mome.config.values import parse_yaml
from mome.engine import custom
from mome.models.weights import MODEL
from own import change, contents
from workspace import TINY

PAGE = (Path(__file__).parents[2] / "docs/researcher/extend.md").read_text()
FILES = dict(re.findall(r"`(\S+\.py)`:\n\n```python\n(.*?)```", PAGE, re.DOTALL))
SETTINGS = [
    f"{section}.{key}={json.dumps(value)}"
    for text in re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    for section, own in parse_yaml(text, "docs").items()
    for key, value in own.items()
]


@pytest.fixture
def root(tmp_path):
    root = make(tmp_path / "study", "quick", *TINY, *shortened(), *SETTINGS)
    for name, text in FILES.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return root


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_examples_build_and_their_release_verifies(root, cli, tmp_path, monkeypatch):
    build(root, skip=["figures"])
    for name in ("main", "low_fpr", "intervals", "pools", "partitions", "embedding_audit", "sweep"):
        assert "shrink (factor 0.5)" in (root / f"results/tables/{name}.md").read_text()
    methods = json.loads((root / "results/metrics.json").read_text())["methods"]
    assert methods["shrink"] == methods["shrink__factor_0p9"] != methods["shrink__factor_0p5"]

    assert "Core (objective.weight 5)" in (root / "results/tables/sweep.md").read_text()
    assert methods["core__objective_weight_5"]["auc_entropy"] != methods["core"]["auc_entropy"]
    assert json.loads((root / "results/certify/42.json").read_text())["same_bytes"]
    for model, follows in [("shadows/42/3001", True), ("teachers/42/1001", False)]:
        training = MODEL.read_header(root / f"results/{model}.safetensors")["training"]
        assert ("objective" in training) == follows

    assert 0 < methods["sisa"]["map"] <= 100
    assert 0 < methods["sisa"]["auc_crowding"] < 1
    per_update = [methods[name]["flops"] / methods[name]["updates"] for name in ("sisa", "shrink")]
    assert per_update[0] <= per_update[1], "each update passes through one shard only"
    assert "sisa" in json.loads((root / "results/relearning/42.json").read_text())["models"]

    assert 0 < methods["average"]["auc_crowding"] < 1
    assert "crowding AUC" in (root / "results/tables/main.md").read_text()
    edit(root / "attacks/crowding.py", "return nearness(target) -", "return -nearness(target) +")
    assert set(build(root, skip=["figures"])) == {"attacks@42", "report", "tables"}
    flipped = json.loads((root / "results/metrics.json").read_text())["methods"]["average"]
    assert flipped["auc_crowding"] == pytest.approx(1 - methods["average"]["auc_crowding"])

    edit(root / "methods/shrink.py", "noise: float = 0.0", "noise: float = 0.1")
    trained = [job for job in build(root, skip=["figures"]) if not job.startswith("score")]
    assert trained[:2] == [f"baselines@42-shrink__factor_0p{digit}" for digit in (9, 5)]
    logs = {job: (root / f"logs/{job}.log").read_text() for job in trained[2:]}
    assert [job for job, log in logs.items() if " trained " in log] == ["relearning@42"]

    backbone, release = root / "models/plain.py", root / "results/release"
    certified = json.loads((release / "certificate.json").read_text())["settings"]["model"]
    assert certified["backbone"] == "plain.py:plain"
    assert certified["source_digest"] == custom.source_digest(backbone)
    objective = root / "objectives/spread.py"
    assert json.loads((release / "certificate.json").read_text())["core"]["objective"] == {
        "function": "spread.py:spread",
        "source_digest": custom.source_digest(objective),
        "weight": 0,
    }

    def verify(cwd, *options):
        monkeypatch.setattr(custom, "_TRUSTED", {})
        monkeypatch.setattr(custom, "_ALLOWED", set())
        status, _, error = cli("verify", release, *options, cwd=cwd)
        assert ("untrusted-code" in codes_in(error)) == (status == 2)
        return status

    both = ["--backbone", backbone, "--objective", objective]
    assert verify(root) == 0
    assert verify(tmp_path, *both) == 0
    assert verify(tmp_path, *both[:2]) == 2
    assert verify(tmp_path, *both[2:]) == 2
    for file in (objective, backbone):
        text = file.read_text()
        file.write_text(f"{text}# edited\n")
        assert verify(tmp_path, *both) == 2
        file.write_text(text)

    sisa = root / "results/baselines/42/sisa.safetensors"
    monkeypatch.setattr(custom, "_ALLOWED", set())
    with raises_code("untrusted-code", "sisa.py"):
        mome.load(sisa, backbone=backbone)
    monkeypatch.chdir(root)
    assert mome.load(sisa)(torch.zeros(3, 3, 16, 8)).shape == (3, 2 * 96)


STATEFUL = """
class Remembers(nn.BatchNorm2d):
    seen = 0

    def forward(self, x):
        self.seen += 1
        return super().forward(x) + self.seen


def plain("""


BACKBONE, PARAMS = "models/plain.py", "params.yaml"


@pytest.mark.parametrize(
    ("file", "edits", "code", "named"),
    [
        (BACKBONE, [(", nn.Flatten()", "")], "backbone-output-shape", "(2, 96, 1, 1)"),
        (BACKBONE, [("inputs = 3", "inputs = 1")], "backbone-cannot-build", "16 x 8"),
        (
            BACKBONE,
            [("nn.ReLU()", "nn.LeakyReLU(__import__('random').random())")],
            "backbone-not-deterministic",
            BACKBONE,
        ),
        (
            BACKBONE,
            [("nn.BatchNorm2d(o", "Remembers(o"), ("def plain(", STATEFUL)],
            "backbone-leaks",
            BACKBONE,
        ),
        (BACKBONE, [("nn.BatchNorm2d(outputs),", "")], "backbone-not-switchable", BACKBONE),
        (BACKBONE, [("nn.ReLU", "nn.Relu")], "user-code-failed", "plain.py, line 13"),
        (BACKBONE, [("def plain", "def plane")], "no-such-function", "plane"),
        (
            "methods/shrink.py",
            [("import mome", "import mome(")],
            "syntax-error",
            "shrink.py, line 3",
        ),
        (PARAMS, [("channels: 24", "channels: wide")], "bad-setting", "model.options.channels"),
        (PARAMS, [("neighbours: 2", "neighbours: a")], "bad-setting", "crowding.neighbours"),
        (PARAMS, [("crowding: {", "rmia: {")], "bad-setting", "rmia"),
        ("attacks/crowding.py", [("references: list[mome.Observed], ", "")], "bad-signature", "2"),
        (PARAMS, [("[0, 5]", "[0, heavy]")], "bad-setting", "core.objective.weight"),
        ("objectives/spread.py", [("step.loss", "step.los")], "user-code-failed", "line 10"),
        (PARAMS, [("factor: [", "factr: [")], "bad-setting", "baselines.shrink.factr"),
    ],
)
def test_check_names_what_is_wrong(root, cli, file, edits, code, named):
    for old, new in edits:
        edit(root / file, old, new)
    status, _, error = cli("check", "--json", cwd=root)
    assert status == 2
    assert code in codes_in(error)
    assert named in error


def test_a_core_that_diverges_gives_no_release(own):
    release = contents(own / "results/release")
    change(own, "core.recipe.lr=1e11")
    with raises_code("training-diverged", "core.recipe.lr"):
        build(own)
    assert contents(own / "results/release") == release

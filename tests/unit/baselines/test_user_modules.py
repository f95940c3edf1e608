"""Methods that change the model's shape."""

import re
from pathlib import Path

import pytest
import torch

import toys
from errors import raises_code
from mome.baselines.methods import bind, run_baseline
from mome.baselines.task import Unlearning
from mome.engine import custom
from mome.models.weights import MODEL, digest_module, load_network, read_tensors, write_tensors
from mome.numerics.runtime import Runtime
from mome.train.run import plain_run

PAGE = (Path(__file__).parents[3] / "docs/researcher/extend.md").read_text()
ROLES = [
    i._replace(role="retain" if i.identity in "bdfh" else "forget") for i in toys.full().images
]
SOURCE = """
import torch
from torch import nn

class Adapter(nn.Module):
    def __init__(self, inner, width):
        super().__init__()
        self.inner, self.down, self.up = inner, nn.Linear(width, 2), nn.Linear(2, width, bias=False)
        self.gain, self.offset, self.act = 0.5, torch.ones(width), nn.functional.gelu

    def forward(self, x):
        x = self.inner(x)
        return x + self.gain * self.up(self.act(self.down(x))) + self.offset

class Wrapper(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images, cameras):
        output = self.network(images, cameras)
        return output.embedding[:, :4], output.logits[0]

def method(task):
    network = task.network
    BODY
    task.train(lambda step: task.loss(task.retain.batch(step), 0, model), RECIPE, 1, module=model)
    made.append(model)
    return None if model is network else model

import mome
made, RECIPE = [], mome.Recipe(steps=2, lr=1e-2)
"""


def run(folder, body, model=toys.VIT, edit=("", "")):
    """Return the saved file, and the module as the method left it."""
    original, file = folder / "original", folder / "method.py"
    plain_run(toys.full(), toys.setup(model), toys.RECIPE, 0).save(original)
    file.write_text(SOURCE.replace("BODY", body).replace(*edit))
    method = bind("mine", {"function": "method.py:method"}, folder)
    run_baseline(folder / "saved", method, original, toys.full(), ROLES, toys.TRAIN, Runtime(), 0)
    return folder / "saved", custom.load_module(file).made[0]


def outputs(module):
    images = torch.randn(3, 3, *toys.SIZE, generator=torch.Generator().manual_seed(0))
    return module.eval()(images, torch.tensor([0, 1, -1]))


ADAPTER = "model = network; block = network.trunk.blocks[0]; block.fc2 = Adapter(block.fc2, 16)"


@pytest.mark.parametrize(
    ("body", "model"),
    [
        (ADAPTER, toys.VIT.model_copy(update={"mirror": True})),
        ("model = network; network.trunk.net.act1 = nn.PReLU()", toys.CNN),
        ("model = network; network.trunk.net.act1 = nn.Tanh()", toys.CNN),
        (
            "model = network; network.trunk.neck = Adapter(network.trunk.neck, 64)",
            toys.PAPERS["agw"],
        ),
    ],
    ids=["adapter", "new tensor", "new class", "list of layers"],
)
def test_a_network_with_other_layers_survives_its_file(tmp_path, body, model):
    saved, module = run(tmp_path, body, model)
    loaded = load_network(saved)
    torch.testing.assert_close(outputs(loaded).embedding, outputs(module).embedding)
    torch.testing.assert_close(outputs(loaded).logits[0], outputs(module).logits[0])
    assert MODEL.read_header(saved)["training"]["flops"] > 0
    assert (loaded.trunk.camera_embed is not None) == (model.backbone == "transreid")


def test_a_model_file_never_runs_code_by_itself(tmp_path, monkeypatch):
    saved, module = run(tmp_path, "model = Wrapper(network)")
    file, header = tmp_path / "method.py", MODEL.read_header(saved)
    file.write_text(f"# A comment does not run the method again.\n{file.read_text()}")
    torch.testing.assert_close(outputs(load_network(saved)).embedding, outputs(module)[0])

    header["module"]["layers"][0]["class"] = "subprocess:Popen"
    write_tensors(tmp_path / "edited", read_tensors(saved), MODEL.metadata(header))
    with raises_code("module-unsaveable", "Popen"):
        load_network(tmp_path / "edited")
    monkeypatch.setattr(custom, "_ALLOWED", set())
    with raises_code("untrusted-code", "method.py"):
        load_network(saved)


@pytest.mark.parametrize(
    ("body", "edit", "code", "named"),
    [
        ("model = Wrapper(network); model.task = task", ("", ""), "module-unsaveable", "task"),
        ("model = type('Local', (Wrapper,), {})(network)", ("", ""), "module-unsaveable", "Local"),
        (
            "model = Wrapper(network); model.register_forward_pre_hook(lambda _, x: (-x[0], x[1]))",
            ("", ""),
            "module-unsaveable",
            "method.py",
        ),
        ("model = Wrapper(network); model.identities = ['a']", ("", ""), "module-bad-output", "8"),
        ("model = Wrapper(network)", (", output.logits[0]", ""), "module-bad-output", "logits"),
        ("model = Wrapper(network)", (":4]", ":4].detach()"), "module-bad-output", "method.py"),
        ("return [network]", ("", ""), "module-bad-output", "list"),
        ("task.new_network('ab')", ("", ""), "bad-identities", "a, who"),
    ],
)
def test_a_module_that_cannot_be_used_is_refused(tmp_path, body, edit, code, named):
    with raises_code(code, named):
        run(tmp_path, body, edit=edit)


def test_a_module_whose_outputs_are_not_finite_has_diverged(tmp_path):
    edit = (":4]", ":4] / self.training")
    saved, _ = run(tmp_path, "model = Wrapper(network)", edit=edit)
    assert MODEL.read_header(saved)["training"]["diverged"]


def test_in_sisa_a_deletion_changes_only_that_persons_shard(tmp_path):
    (source,) = re.findall(r"`methods/sisa.py`:\n\n```python\n(.*?)```", PAGE, re.DOTALL)
    (tmp_path / "sisa.py").write_text(source)
    settings = {"function": "sisa.py:sisa", "shards": 2, "steps": 2, "lr": 1e-2}
    original = plain_run(toys.full(), toys.setup(), toys.RECIPE, 0).network

    def shards(retained):
        task = Unlearning(original, toys.pack(retained), toys.pack("z"), toys.TRAIN, Runtime(), 0)
        members = bind("sisa", settings, tmp_path)(task).members
        return {"".join(member.spec.identities): digest_module(member) for member in members}

    before, after = shards("abcdefg"), shards("abdefg")
    assert set(before) == {"abc", "defg"}
    assert set(after) == {"ab", "defg"}
    assert after["defg"] == before["defg"]

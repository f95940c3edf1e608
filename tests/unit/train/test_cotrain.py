import pytest
import torch

import toys
from errors import raises_code
from mome.config.recipe import Recipe
from mome.config.training import Core, Distill
from mome.models.weights import MODEL, digest_module, load_network
from mome.switch.storage import PAYLOAD, load_full
from mome.train.consolidate import consolidate
from mome.train.run import core_run, plain_run

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
RUNTIMES = [
    pytest.param({}, id="fp32"),
    pytest.param({"precision": "bf16"}, id="bf16"),
    pytest.param({"precision": "portable"}, id="portable"),
    pytest.param({"device": "cuda", "precision": "portable"}, id="cuda-portable", marks=cuda),
    pytest.param({"device": "cuda"}, id="cuda-fp32", marks=cuda),
    pytest.param({"device": "cuda", "precision": "bf16"}, id="cuda-bf16", marks=cuda),
]


def cotrained(folder, name, setup, teachers=(), **settings):
    core, payload = (folder / f"{name}-{part}.safetensors" for part in ("core", "payload"))
    toys.cotraining(setup, teachers, **settings).train().save(core, payload)
    return core, payload


def weights(path):
    return digest_module(load_network(path))


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("backbone", toys.BACKBONES | toys.PAPERS)
def test_core_is_the_same_bytes_with_step_2_on_and_off(tmp_path, backbone, runtime):
    setup = toys.setup((toys.BACKBONES | toys.PAPERS)[backbone], **runtime)
    teachers = toys.teachers(tmp_path, setup)
    alone = tmp_path / "alone.safetensors"
    core_run(toys.retain(), setup, toys.CORE, teachers, 7).train().save(alone)
    off, untrained = cotrained(tmp_path, "off", setup, teachers, batches=0)
    on, trained = cotrained(tmp_path, "on", setup, teachers, batches=2)

    assert on.read_bytes() == off.read_bytes() == alone.read_bytes()
    milestones = MODEL.read_header(on)["training"]["milestones"]
    assert len({digest for _, digest in milestones}) == 7, "Core moved at every step"
    assert PAYLOAD.read_header(trained)["training"]["steps"] == 12
    assert digest_module(load_full(on, trained)) != digest_module(load_full(off, untrained))


@pytest.mark.parametrize("channel", ["shared_stream", "shared_statistics"])
@pytest.mark.parametrize("backbone", toys.BACKBONES)
def test_core_differs_once_a_channel_is_shared(tmp_path, backbone, channel):
    setup = toys.setup(toys.BACKBONES[backbone])
    off, _ = cotrained(tmp_path, "off", setup, batches=0, **{channel: True})
    on, _ = cotrained(tmp_path, "on", setup, batches=1, **{channel: True})
    assert weights(on) != weights(off)
    assert toys.full().digest in MODEL.read_header(on)["data"]


@pytest.mark.parametrize("targets", ["cached", "online"])
@pytest.mark.parametrize("loss", ["cosine", "relational"])
def test_every_distillation_moves_core_and_keeps_it_isolated(tmp_path, loss, targets):
    setup = toys.setup(toys.CNN)
    teachers = toys.teachers(tmp_path, setup)
    core = Core(recipe=toys.RECIPE, distill=Distill(loss=loss, targets=targets))
    on, _ = cotrained(tmp_path, "on", setup, teachers, core=core)
    off, _ = cotrained(tmp_path, "off", setup, teachers, core=core, batches=0)
    untaught, _ = cotrained(tmp_path, "untaught", setup, core=core)
    assert weights(on) == weights(off) != weights(untaught)


def test_core_has_rows_for_what_it_retains_only(tmp_path):
    core, payload = cotrained(tmp_path, "on", toys.setup())
    network, everyone = load_network(core), load_full(core, payload)
    assert network.spec.identities == list("bdfh")
    assert [len(n.heads[0].classifier.weight) for n in (network, everyone)] == [4, 8]
    assert [len(n.trunk.camera_embed) for n in (network, everyone)] == [2, 3]


def test_without_isolation_core_has_a_row_for_everyone():
    network = toys.cotraining(toys.setup(), no_isolation=True).core_run.network
    assert network.spec.identities == list("abcdefgh")


def test_epochs_are_counted_on_retain_alone():
    core = Core(recipe=Recipe(epochs=2, lr=1e-3))
    assert toys.cotraining(toys.setup(), core=core).core_run.steps == 2 * 3  # 8 pairs, 3 to a batch


def test_a_non_finite_step_2_is_skipped_and_counted():
    run = toys.cotraining(toys.setup())
    before, honest = digest_module(run.switch.payload), run.train_step.objective
    run.train_step.objective = lambda number: honest(number) * torch.nan
    run.train()
    assert run.core_run.train_step.history()["skipped"] == 0
    assert run.train_step.history()["skipped"] == 6
    assert digest_module(run.switch.payload) == before


def test_the_payload_is_clamped():
    run = toys.cotraining(toys.setup(), clamp=0.01).train()
    assert max(p.abs().max().item() for p in run.switch.payload.parameters()) == pytest.approx(0.01)


@pytest.mark.parametrize("backbone", toys.BACKBONES)
def test_consolidation_starts_at_original_and_only_reads_core(tmp_path, backbone):
    setup = toys.setup(toys.BACKBONES[backbone])
    core, _ = cotrained(tmp_path, "on", setup)
    original, payload = tmp_path / "original.safetensors", tmp_path / "dense.safetensors"
    plain_run(toys.full(), setup, toys.RECIPE, 0).train().save(original)
    before = core.read_bytes()

    def distances(lr):
        recipe = Recipe(steps=2, lr=lr)
        consolidate(payload, core, original, toys.full(), recipe, toys.TRAIN, setup.runtime, 0)
        merged = dict(load_full(core, payload).named_parameters())
        return [(merged[n] - p).abs().max() for n, p in load_network(original).named_parameters()]

    assert max(distances(1e-12)) < 1e-6
    assert min(distances(1e-2)) > 0, "every parameter has a term that learns"
    assert core.read_bytes() == before


def test_a_payload_is_refused_by_another_core(tmp_path):
    _, payload = cotrained(tmp_path, "on", toys.setup())
    other, _ = toys.teachers(tmp_path, toys.setup())
    with raises_code("wrong-core", payload):
        load_full(other, payload)


def test_training_learns():
    run = plain_run(toys.retain(), toys.setup(), Recipe(steps=50, lr=3e-3), 0).train()
    losses = [loss for _, loss in run.train_step.curve]
    assert sum(losses[-5:]) < 0.7 * sum(losses[:5])

"""The step that defines each method."""

import math
from pathlib import Path

import pytest
import torch

import toys
from errors import raises_code
from mome.base.errors import InputError
from mome.baselines import loft, lora, losses, lotus, munba, salun, scrub, ssd
from mome.baselines.methods import bind, planned_work
from mome.baselines.task import Unlearning
from mome.config.recipe import Recipe
from mome.config.variants import BASELINES
from mome.datasets.pack import Pack
from mome.engine.source import code_of
from mome.models.pretrained import write_pretrained
from mome.models.weights import digest_module
from mome.numerics.runtime import Runtime
from mome.train.run import plain_run

PLAIN = {"steps": 1, "optimizer": "sgd", "lr": 0.1, "momentum": 0, "weight_decay": 0}
UNCLIPPED = toys.TRAIN.model_copy(update={"clip_norm": 1e9})
FORGET = toys.pack("aceg", shots=6)


@pytest.fixture(scope="module")
def originals():
    recipe = Recipe(steps=20, lr=3e-3)
    return {
        n: plain_run(toys.full(), toys.setup(m), recipe, 0).train().network
        for n, m in toys.BACKBONES.items()
    }


@pytest.fixture
def task(originals):
    def fresh(backbone="layernorm", forget=FORGET):
        return Unlearning(originals[backbone], toys.retain(), forget, UNCLIPPED, Runtime(), 1)

    return fresh


def ran(task, name, **settings):
    bind(name, settings, Path())(task)
    return task


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


def moved(task):
    return flat(task.network.parameters()) - flat(task.original.parameters())


def gradient(task, loss):
    return flat(losses.gradients(loss, list(task.network.parameters())))


def close(actual, expected):
    assert expected.abs().max() > 1e-4
    torch.testing.assert_close(actual, expected, atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize("backbone", toys.BACKBONES)
@pytest.mark.parametrize("name", BASELINES)
def test_every_method_repeats_itself_and_counts_its_updates(task, name, backbone):
    settings = {"ssd": {"threshold": 1.1}, "loft": {"steps": 3}, "zero_rows": {}}
    settings = settings.get(name, {"epochs": 1})
    first, second = (ran(task(backbone), name, **settings) for _ in range(2))
    assert digest_module(first.network) == digest_module(second.network)
    assert digest_module(first.network) != digest_module(first.original)
    assert digest_module(first.original) == digest_module(task(backbone).network)
    sets = {"retain": toys.retain(), "forget": FORGET}
    roles = [image._replace(role=role) for role, pack in sets.items() for image in pack.images]
    updates, passes = planned_work(bind(name, settings, Path()), roles, toys.TRAIN)
    assert updates == first.updates
    assert passes == pytest.approx(first.passes, rel=0.35)
    assert first.skipped == 0


@pytest.mark.parametrize("name", ["salun", "ssd", "munba"])
def test_a_layer_that_the_backbone_freezes_stays_so(task, name):
    done = task()
    frozen = done.network.trunk.patch_embed.requires_grad_(False).weight
    ran(done, name, **{"threshold": 1.1} if name == "ssd" else {"steps": 1})
    assert moved(done).any()
    assert torch.equal(frozen, done.original.trunk.patch_embed.weight)


def test_a_users_signature_may_be_as_people_write_them(tmp_path, task):
    (tmp_path / "baselines.py").write_text(
        "from __future__ import annotations\n"
        "import functools, pathlib, torch\n"
        "def own(task: Unimported, betas: tuple[float, float], file: pathlib.Path, n=1):\n"
        "    task.notes = [betas, file, n]\n"
        "    torch.linalg.svd(torch.full((2, 2), torch.nan))\n"
        "fixed = functools.partial(own, n=2)\n"
    )
    settings, done = {"function": "baselines.py:fixed", "betas": [0.9, 1], "file": "a"}, task()
    with pytest.raises(FloatingPointError):
        bind("own", settings, tmp_path)(done)
    assert done.notes == [(0.9, 1.0), Path("a"), 2]
    with pytest.raises(InputError, match=r"baselines\.own\.betas.*\[\[1, 2\]\]"):
        bind("own", settings | {"betas": 0.9}, tmp_path)
    script = Path(__file__).parents[3] / "stages/baselines.py"
    assert "safetensors" in code_of(script, tmp_path / "baselines.py").libraries


@pytest.mark.parametrize("name", ["finetune", "lora"])
def test_the_forget_set_is_never_read(task, name):
    negative = Pack(FORGET.images, 255 - FORGET.pixels)
    first, second = (ran(task(forget=forget), name, steps=3) for forget in (FORGET, negative))
    assert digest_module(first.network) == digest_module(second.network)


def test_ga_steps_up_the_forget_loss_and_then_repairs(task):
    start = task()
    ascent = gradient(start, losses.cross_entropy(start, start.forget.batch(0)))
    close(moved(ran(task(), "ga", **PLAIN)), 0.1 * ascent)
    assert ran(task(), "ga", **PLAIN, repair_epochs=2).updates == 1 + 2 * start.retain.per_epoch


def test_neggrad_plus_is_a_blend_of_fine_tuning_and_ascent(task):
    down, up = (moved(ran(task(), name, **PLAIN)) for name in ("finetune", "ga"))
    blended = ran(task(), "neggrad_plus", **PLAIN, retain_weight=0.7, forget_weight=0.2)
    close(moved(blended), 0.7 * down + 0.2 * up)


def test_saluns_mask_sums_signed_gradients_over_the_whole_model():
    batches = [[torch.tensor([g, 1.0]), torch.tensor([[-2, 0.5]])] for g in (3, -3)]
    assert [m.tolist() for m in salun.saliency_mask(batches, 0.5)] == [[0, 1], [[1, 0]]]


def test_salun_moves_its_salient_weights_only_despite_decay(task):
    start = task()
    mask = flat(salun.saliency_mask(losses.gradients_over(start, start.forget), 0.3))
    assert mask.sum() == int(0.3 * len(mask))
    change = moved(ran(task(), "salun", steps=3, mask=0.3, weight_decay=0.1))
    assert torch.equal(change != 0, mask)


def test_bad_teacher_imitates_the_random_network_on_forgotten_rows_only(task):
    even, skewed = torch.zeros(1, 2), torch.tensor([[0.25, 0.75]]).log()
    assert losses.divergence([even], [skewed], 1).item() == pytest.approx(0.143841, abs=1e-6)
    start = task()
    (loader, forgotten), bad = start.mixture(0.3), start.untrained()
    assert forgotten.sum() == 24
    assert (~forgotten).sum() == 5
    batch = loader.batch(0)
    student, gone = start.run(batch).logits, forgotten[batch.rows]
    assert 0 < gone.sum() < len(gone)
    loss = 0
    for teacher, rows in ((bad, gone), (start.original, ~gone)):
        sides = (
            [head[rows] for head in side] for side in (start.run(batch, teacher).logits, student)
        )
        loss += losses.divergence(*sides, 1) * rows.float().mean()
    close(moved(ran(task(), "bad_teacher", **PLAIN)), -0.1 * gradient(start, loss))


def test_lora_changes_only_its_projections_and_by_its_rank(task):
    done = ran(task(), "lora", steps=4, rank=2, lr=0.1)
    changes = {n: p - done.original.get_parameter(n) for n, p in done.network.named_parameters()}
    changed = [name for name, change in changes.items() if change.any()]
    assert changed == lora.adapted_weights(done.network.trunk)
    assert {name.split(".")[-2] for name in changed} == {"fc1", "fc2"}
    assert {int(torch.linalg.matrix_rank(changes[name], atol=1e-6)) for name in changed} <= {1, 2}


def test_ssds_dampening(task):
    forget, full = torch.tensor([20.0, 10, 0, 0]), torch.tensor([1.0, 1, 1, 0])
    assert ssd.dampening(forget, full, 10, 1, 1).tolist() == pytest.approx([0.05, 1, 1, 1])
    assert ssd.dampening(forget, full, 10, 1, 0.7)[0].item() == pytest.approx(0.05**0.7)
    assert ssd.dampening(forget, full, 10, 100, 1)[0] == 1
    done = ran(task(), "ssd", threshold=2, against="retain")
    assert done.notes["weights dampened"] == (moved(done) != 0).sum() > 0
    assert (moved(done) * flat(done.original.parameters()) <= 0).all()


def test_scrub_alternates_max_and_min_steps(task):
    rounds = scrub.schedule(Recipe(epochs=3, lr=1), 2, 1, max_rounds=2)
    assert rounds == [True, True, False, True, True, False, False]
    start = task()
    batch = start.forget.batch(0)
    student = start.run(batch).logits
    gap = 4**2 * losses.divergence(start.run(batch, start.original).logits, student, 4)
    close(moved(ran(task(), "scrub", **PLAIN)), 0.1 * gradient(start, gap))
    only_min = ran(task(), "scrub", **PLAIN, max_rounds=0, label_weight=1, distill_weight=0)
    close(moved(only_min), moved(ran(task(), "finetune", **PLAIN)))


def test_lotus_softens_forgotten_rows_and_samples_the_others():
    assert lotus.temperature_at(0, 2) == 1
    assert lotus.temperature_at(0.504, 2) == math.e
    logits = torch.tensor([2.0, 0, -1]).expand(20_000, 3)
    torch.manual_seed(0)
    sampled = lotus.targets(logits, torch.zeros(len(logits), dtype=torch.bool), 5)
    assert set(sampled.flatten().tolist()) == {0, 1}
    assert sampled.mean(0).tolist() == pytest.approx([0.844, 0.114, 0.042], abs=0.01)
    soft = lotus.targets(logits[:1], torch.tensor([True]), 2, noise=False)
    torch.testing.assert_close(soft[0], torch.tensor([1, 0, -0.5]).softmax(0))


def test_munbas_weights_solve_the_bargain(task):
    def weights(retain, forget):
        return [w.item() for w in munba.bargain([torch.tensor(retain)], [torch.tensor(forget)])]

    assert weights([2.0, 0], [0.0, 3]) == pytest.approx([1 / 2, 1 / 3])
    assert weights([2.0, 0], [-1.0, 0]) == weights([0.0, 0], [1.0, 0]) == pytest.approx([1, 0.1])
    both = torch.tensor([[1.0, 2, 3], [-2, 0.5, 1]])
    a = torch.tensor(weights(*both.tolist()))
    torch.testing.assert_close(both @ both.T @ a, 1 / a)

    start = task()
    retain = gradient(start, start.loss(start.retain.batch(0)))
    forget = gradient(start, losses.random_label_loss(start, start.forget.batch(0)))
    bisector = retain / retain.norm() + forget / forget.norm()
    close(moved(ran(task(), "munba", **PLAIN)), -0.1 * bisector / bisector.norm())


def test_lofts_projection(task):
    retain, forget = torch.diag(torch.tensor([3.0, 1])), torch.diag(torch.tensor([1.0, 3]))
    torch.manual_seed(0)
    basis = loft.fit_subspace(retain, forget, 1, 200, 0.1)
    assert basis.abs().flatten().tolist() == pytest.approx([1, 0], abs=1e-2)
    assert loft.cost(basis, retain, forget).item() == pytest.approx(0.125, abs=1e-4)

    done = ran(task(), "loft", steps=5)
    basis, batch = done.network.projection, done.forget.batch(0)
    torch.testing.assert_close(basis.T @ basis, torch.eye(done.notes["dimensions kept"]))
    assert not moved(done).any()
    before, after = (done.run(batch, model.eval()) for model in (done.original, done.network))
    torch.testing.assert_close(after.embedding, before.embedding @ basis @ basis.T)
    assert not torch.allclose(after.logits[0], before.logits[0])


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"msk": 0.5}, ["baselines.salun.msk", "mask"]),
        ({"mask": 2}, ["baselines.salun.mask", "1"]),
        ({"lr": "fast"}, ["baselines.salun.lr", "fast"]),
        ({"frozen": "backbone"}, ["baselines.salun.frozen"]),
        ({"steps": 2, "epochs": 2}, ["baselines.salun", "steps", "epochs"]),
    ],
)
def test_a_methods_settings_are_typed(settings, named):
    with raises_code("bad-setting", *named):
        bind("salun", settings, Path())


def test_the_cheat_zeroes_the_forgotten_rows_and_leaves_the_embedding(task):
    done = ran(task(), "zero_rows")
    assert digest_module(done.network.trunk) == digest_module(done.original.trunk)
    for head in done.network.heads:
        assert head.classifier.weight.any(1).tolist() == [False, True] * 4  # a, c, e and g are gone


def test_a_method_that_restarts_owes_nothing_to_original_or_the_forgotten(task, tmp_path):
    write_pretrained(start := tmp_path / "start.safetensors", toys.VIT, toys.SIZE, None)
    other = plain_run(toys.pack("bdfhxyz"), toys.setup(), toys.RECIPE, 5).network
    digests = set()
    for original, forget in ((task().original, FORGET), (other, toys.pack("xyz"))):
        done = Unlearning(original, toys.retain(), forget, toys.TRAIN, Runtime(), 1, start)
        done.restart()
        digests.add(digest_module(ran(done, "finetune", steps=2).network))
        assert done.network.spec.identities == [*"bdfh"]
        assert moved(done).any()
    assert len(digests) == 1


def test_a_method_follows_its_recipes_triplet_weight(task):
    start = task()
    identity_only = gradient(start, losses.cross_entropy(start, start.retain.batch(0)))
    close(moved(ran(task(), "finetune", **PLAIN, triplet_weight=0)), -0.1 * identity_only)

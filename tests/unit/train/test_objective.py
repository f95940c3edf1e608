"""A user's own objective, and the weight of the triplet loss."""

import pytest
import torch

import toys
from errors import raises_code
from mome.certify.objective_trial import try_objectives
from mome.config.params import parse_settings
from mome.config.recipe import Recipe
from mome.config.repeats import core_rows
from mome.config.training import Core, Cotrain, Distill, UserObjective
from mome.config.values import overridden
from mome.engine import custom
from mome.models.weights import MODEL, digest_module
from mome.study.presets import preset_text
from mome.train.run import core_run, plain_run

SHRINK = "return step.loss + weight * step.output.embedding.square().mean()"


@pytest.fixture
def objective(tmp_path):
    def write(body, **settings):
        (file := tmp_path / "loss.py").write_text(
            f"import random, torch\nseen = []\ndef loss(step, weight: float = 1):\n    {body}\n"
        )
        return UserObjective(function=f"{file}:loss", source_digest=custom.trust(file), **settings)

    return write


def core_with(objective, **changes):
    return toys.CORE.model_copy(update={"objective": objective, **changes})


def trained(core, teachers=()):
    return digest_module(core_run(toys.retain(), toys.setup(), core, teachers, 7).train().network)


def test_the_default_loss_gives_the_default_core_and_a_new_term_moves_it(objective, tmp_path):
    teachers = toys.teachers(tmp_path, toys.setup())
    default = trained(toys.CORE, teachers)
    assert trained(core_with(objective("return step.loss")), teachers) == default
    assert trained(core_with(objective(SHRINK, weight=0)), teachers) == default
    assert trained(core_with(objective(SHRINK)), teachers) != default


def test_each_objective_reaches_its_own_step_only(objective, tmp_path):
    shrink = objective(SHRINK)
    core = core_with(shrink)
    plain, changed = (toys.cotraining(toys.setup(), core=core, objective=o) for o in (None, shrink))
    for run in (plain, changed):
        assert digest_module(run.train().core_run.network) == trained(core)
    assert digest_module(plain.switch.payload) != digest_module(changed.switch.payload)
    changed.save(tmp_path / "core", tmp_path / "payload")
    assert (
        MODEL.read_header(tmp_path / "core")["training"]["objective"]["function"] == "loss.py:loss"
    )
    assert str(tmp_path).encode() not in (tmp_path / "payload").read_bytes()


def test_cores_steps_hold_retained_images_and_the_teachers_features(objective, tmp_path):
    record = objective("seen.append(step); return step.loss")
    core = core_with(record, distill=Distill(weight=0))
    toys.cotraining(toys.setup(), toys.teachers(tmp_path, toys.setup()), core=core).train()
    steps = custom.load_module(tmp_path / "loss.py").seen
    assert [step.number for step in steps] == list(range(6))
    for step in steps:
        assert step.output.logits[0].shape == (6, 4), "it has the four retained classes only"
        assert step.batch.rows.max() < len(toys.retain().images)
        assert step.teacher_features.shape == (2, *step.output.embedding.shape)


@pytest.mark.parametrize(
    ("body", "code", "named"),
    [
        ("return step.loss.item()", "objective-not-a-loss", "float"),
        ("return step.output.embedding.sum(1)", "objective-not-a-loss", "(6,)"),
        ("return step.loss.detach()", "objective-not-a-loss", "loss.py"),
        ("return (step.loss * 0).sqrt()", "objective-not-finite", "core.objective"),
        ("return step.loss * random.random()", "objective-not-repeatable", "core.objective"),
        ("seen.append(1); return step.loss * len(seen)", "objective-not-repeatable", "core"),
        (
            "return step.loss + step.output.embedding.digamma().sum()",
            "unportable-operation",
            "digamma",
        ),
        ("return step.los", "user-code-failed", "line 4"),
    ],
)
def test_the_trial_names_what_is_wrong(objective, body, code, named):
    setup = toys.setup(precision="portable" if "portable" in code else "fp32")
    with raises_code(code, named):
        try_objectives(toys.retain(), toys.full(), setup, core_with(objective(body)), Cotrain(), 0)


def test_the_trial_passes_torchs_random_numbers_and_catches_a_leak(objective):
    sets = toys.retain(), toys.full(), toys.setup()
    noisy = objective("return step.loss * torch.rand(()) + step.teacher_features.mean()")
    try_objectives(*sets, core_with(noisy), Cotrain(), 1)
    leaky = objective(
        "seen[:] = [step.loss.item()] if weight == 2 else seen; return step.loss ** sum(seen, 1)"
    )
    step_2 = Cotrain(objective=leaky.model_copy(update={"weight": 2}))
    with raises_code("objective-leaks"):
        try_objectives(*sets, core_with(leaky), step_2, 0)


def test_an_objective_that_nobody_trusts_is_not_run(objective, monkeypatch):
    core = core_with(objective("raise SystemExit"))
    monkeypatch.setattr(custom, "_TRUSTED", {})
    with raises_code("untrusted-code", "--objective", "loss.py"):
        trained(core)


@pytest.mark.parametrize(
    ("setting", "read", "values"),
    [
        ("core.recipe.triplet_weight=[1, 2]", lambda core: core.recipe.triplet_weight, [1, 2]),
        ("core.objective={function: 'a.py:f', w: [0, 2]}", lambda core: core.objective.w, [0, 2]),
        (
            "core.objective={function: 'a.py:f', w: [[0, 2]]}",
            lambda core: core.objective.w,
            [[0, 2]],
        ),
        ("core.objective=[null, {function: 'a.py:f'}]", lambda core: bool(core.objective), [0, 1]),
    ],
)
def test_the_new_settings_can_be_swept(setting, read, values):
    settings = parse_settings(preset_text("quick", [setting]), "test")
    points = core_rows(settings.core_sweep).values()
    assert [read(overridden(settings, p.swept | {"core_sweep": {}}).core) for p in points] == values


@pytest.mark.parametrize("value", ["'a.py:f'", "{weight: 1}", "{function: 'a.py:f', w: .nan}"])
def test_a_malformed_objective_is_named(value):
    with raises_code("bad-setting", "core.objective"):
        parse_settings(preset_text("quick", [f"core.objective={value}"]), "test")


def test_unused_settings_are_not_recorded():
    assert "triplet_weight" not in toys.RECIPE.model_dump()
    assert "objective" not in Core(recipe=toys.RECIPE).model_dump() | Cotrain().model_dump()
    assert Recipe(steps=1, lr=1, triplet_weight=0).model_dump()["triplet_weight"] == 0


@pytest.mark.parametrize(
    "model", [toys.VIT, toys.PAPERS["agw"], toys.CLIP], ids=lambda m: m.backbone
)
def test_the_loss_is_linear_in_the_triplet_weight(model):
    def first_loss(weight):
        recipe = Recipe(steps=1, lr=1e-3, triplet_weight=weight)
        return plain_run(toys.retain(), toys.setup(model), recipe, 0).objective(0).detach()

    none, default, triple = map(first_loss, (0, 1, 3))
    assert default > none + 1e-3
    torch.testing.assert_close(triple - none, 3 * (default - none))

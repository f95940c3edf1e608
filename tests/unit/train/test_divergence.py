"""A run that diverges stops, and writes no model."""

import pytest
import torch

import toys
from errors import raises_code
from mome.config.recipe import Recipe
from mome.config.relearning import Relearning
from mome.config.training import Core
from mome.measure.relearning import _teach
from mome.train.consolidate import consolidate
from mome.train.run import core_run, plain_run


@pytest.mark.parametrize("steps", [1, 6])
@pytest.mark.parametrize("backbone", toys.BACKBONES)
def test_a_core_that_diverged_is_not_saved(tmp_path, backbone, steps):
    setup, core = toys.setup(toys.BACKBONES[backbone]), Core(recipe=Recipe(steps=steps, lr=1e11))
    with raises_code("training-diverged", "core.recipe.lr", "1e+11"):
        core_run(toys.retain(), setup, core, [], 0).train().save(tmp_path / "core")
    assert not list(tmp_path.iterdir())


def test_a_long_run_stops_soon_after_it_diverges():
    run = plain_run(toys.retain(), toys.setup(), Recipe(steps=500, lr=1e11, warmup=0), 0)
    with raises_code("training-diverged"):
        run.train()
    assert run.train_step.curve[-1][0] <= 40


def test_a_few_skipped_updates_are_no_divergence(tmp_path):
    run = plain_run(toys.retain(), toys.setup(), toys.RECIPE, 0)
    run.train_step.objective = lambda n: run.objective(n) * (torch.nan if n in (2, 5) else 1)
    run.train().save(tmp_path / "model")
    assert run.train_step.history()["skipped"] == 2


def test_a_running_statistic_that_is_not_finite_is_named(tmp_path):
    run = plain_run(toys.retain(), toys.setup(toys.CNN), toys.RECIPE, 0)
    run.network.trunk.net.bn1.running_var[0] = torch.nan
    with raises_code("training-diverged", "bn1.running_var"):
        run.train().save(tmp_path / "model")


def test_payloads_that_diverged_are_not_saved(tmp_path):
    core, original, payload = (tmp_path / name for name in ("core", "original", "payload"))
    with raises_code("training-diverged", "cotrain.lr_factor"):
        toys.cotraining(toys.setup(), lr_factor=1e15, clamp=1e30).train().save(core, payload)
    plain_run(toys.full(), toys.setup(), toys.RECIPE, 0).train().save(original)
    recipe, runtime = Recipe(steps=2, lr=1e11), toys.setup().runtime
    with raises_code("training-diverged", "consolidate.recipe.lr"):
        consolidate(payload, core, original, toys.full(), recipe, toys.TRAIN, runtime, 0)
    assert not payload.exists()


@pytest.mark.parametrize(("lr", "counts"), [(1e-3, True), (1e11, False)])
def test_a_relearning_that_diverged_gives_no_score(lr, counts):
    run, settings = (
        plain_run(toys.retain(), toys.setup(), toys.RECIPE, 0),
        Relearning(steps=3, lr=lr),
    )
    assert _teach(run.network, toys.retain(), settings, toys.TRAIN, run.runtime, 0) == counts

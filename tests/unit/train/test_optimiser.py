import copy

import pytest
import torch
from torch import nn

from mome.config.recipe import Recipe
from mome.numerics.streams import SharedStream, Streams
from mome.train.optimiser import Optimiser, lr_multiplier


def test_the_learning_rate_rises_then_falls():
    factors = [lr_multiplier(step, 10, 0.2) for step in range(10)]
    assert factors[:3] == [0.5, 1, 1]
    assert factors[6] == pytest.approx(0.5)
    assert 0 < factors[-1] < 0.05


def test_with_drops_the_learning_rate_stays_level_between_them():
    assert [lr_multiplier(step, 6, 0, [0.5, 0.8]) for step in range(6)] == pytest.approx(
        [1, 1, 1, 0.1, 0.1, 0.01]
    )


@pytest.mark.parametrize("name", ["adamw", "adam", "sgd"])
def test_updates_match_torchs_own_optimisers(name):
    torch.manual_seed(0)
    ours = nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
    theirs, x = copy.deepcopy(ours), torch.randn(2, 3, 5, 5)
    recipe = Recipe(steps=4, lr=0.01, optimizer=name, warmup=0.5, bias_factor=3)
    optimiser = Optimiser(ours, recipe, clip_norm=0.5, lr_factor=2)
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[name]
    options = {"momentum": 0.9} if name == "sgd" else {}
    reference = kind([{"params": [p]} for p in theirs.parameters()], weight_decay=0.05, **options)
    for step in range(4):
        for module in (ours, theirs):
            module(x).square().sum().backward()
        optimiser.step(step, 4, optimiser.gradient_norm(), torch.tensor(True))
        for group, peak in zip(reference.param_groups, (0.02, 0.06), strict=True):
            group["lr"] = peak * lr_multiplier(step, 4, 0.5)
        assert nn.utils.clip_grad_norm_(theirs.parameters(), 0.5) > 0.5
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_keyed_draw_ignores_what_was_drawn_before():
    streams = Streams(1)
    first = streams.numpy("a", 3).random()
    others = [streams.numpy("b", 3), streams.numpy("a", 4), Streams(2).numpy("a", 3)]
    assert first not in [other.random() for other in others]
    assert streams.numpy("a", 3).random() == first
    shared = SharedStream(1)
    assert shared.numpy("a", 3).random() != shared.numpy("a", 3).random()

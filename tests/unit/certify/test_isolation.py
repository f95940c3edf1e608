"""Each channel is closed; and when a test opens it, its own perturbation gets through."""

from unittest import mock

import pytest
import torch
from torch import nn

import toys
from mome.audit.channels import CHANNELS
from mome.base.errors import CheckFailed
from mome.certify import isolation
from mome.config.training import Cotrain
from mome.models.network import ModelSpec
from mome.numerics.streams import Streams
from mome.train.cotrain import Cotraining


def trials(model=toys.VIT, teachers=()):
    sets = toys.retain(), toys.full()
    return isolation.Isolation(*sets, toys.setup(model), toys.CORE, Cotrain(rank=2), teachers, 7)


@pytest.mark.parametrize("backbone", toys.BACKBONES)
def test_every_channel_is_closed_and_every_perturbation_arrives(tmp_path, backbone):
    model = toys.BACKBONES[backbone]
    summary = trials(model, toys.teachers(tmp_path, toys.setup(model))).check()
    channels = summary["channels"]
    assert len(channels) == 12
    assert all(trial["core_unchanged"] and trial["payload_changed"] for trial in channels.values())
    absent = {name for name, trial in channels.items() if not trial["present"]}
    assert absent == ({"layernorm", "embeddings"} if backbone == "batchnorm" else set())
    isolation.require_closed(summary)


def layernorm(*arguments):
    run, mean = Cotraining(*arguments), torch.zeros(())

    def centre_by_running_mean(layer, inputs):
        before = mean.clone()
        mean.lerp_(inputs[0].detach().mean(), 0.1)
        return inputs[0] * (1 + before)

    norm = next(
        layer for layer in run.core_run.network.modules() if isinstance(layer, nn.LayerNorm)
    )
    norm.register_forward_pre_hook(centre_by_running_mean)
    return run


def batchnorm(retain, full, setup, core, cotrain, *rest):
    shared = cotrain.model_copy(update={"shared_statistics": True})
    return Cotraining(retain, full, setup, core, shared, *rest)


def momentum(*arguments):
    run = Cotraining(*arguments)
    first, second = run.core_run.train_step.optimiser._state, run.train_step.optimiser._state
    place = next(i for i, state in enumerate(second) if state[0].shape == first[0][0].shape)
    second[place] = first[0]
    return run


def clipping(*arguments):
    run = Cotraining(*arguments)
    first, second = run.core_run.train_step.optimiser, run.train_step.optimiser
    original = first.gradient_norm
    first.gradient_norm = lambda: original().hypot(second.gradient_norm())
    return run


def scaler(*arguments):
    run = Cotraining(*arguments)
    original = run.core_run.train_step.objective
    run.core_run.train_step.objective = lambda number: (
        original(number) / 2 ** run.train_step.history()["skipped"]
    )
    return run


def decision(*arguments):
    run = Cotraining(*arguments)
    original, other = run.core_run.train_step.optimiser.step, run.train_step.optimiser.gradient_norm

    def step(step, steps, norm, finite):
        original(step, steps, norm, finite & other().isfinite())

    run.core_run.train_step.optimiser.step = step
    return run


def with_streams(kind, arguments):
    with mock.patch("mome.train.cotrain.Streams", kind):
        return Cotraining(*arguments)


def dropout(*arguments):
    class SharedMasks(Streams):
        def seed_torch(self, role, step=0):
            if role == "init":
                super().seed_torch(role, step)

    return with_streams(SharedMasks, arguments)


def sampling(*arguments):
    generator = Streams(0).numpy("shared")

    class SharedDraws(Streams):
        def numpy(self, role, step=0):
            return generator

    return with_streams(SharedDraws, arguments)


def activations(*arguments):
    run, cache = Cotraining(*arguments), [0]

    def replay(layer, inputs, output):
        cache.append(output.detach().mean(0))
        return output + 0.01 * cache.pop(0)

    run.core_run.network.trunk.patch_embed.register_forward_hook(replay)
    return run


def sized_from_full(field, arguments):
    everyone = getattr(ModelSpec.of(toys.VIT, (16, 8), arguments[1].images), field)
    with mock.patch("mome.train.run.ModelSpec") as blueprint:
        blueprint.of = lambda *given: ModelSpec.of(*given).model_copy(update={field: everyone})
        return Cotraining(*arguments)


def head(*arguments):
    return sized_from_full("identities", arguments)


def embeddings(*arguments):
    return sized_from_full("cameras", arguments)


def schedule(*arguments):
    run = Cotraining(*arguments)
    run.core_run.steps = run.loader.steps(arguments[3].recipe)
    return run


@pytest.mark.parametrize("channel", CHANNELS)
def test_an_open_channel_is_caught_by_its_own_perturbation(monkeypatch, channel):
    monkeypatch.setattr(isolation, "Cotraining", globals()[channel])
    opened = trials()
    plain = opened.trial("none").core
    assert opened.trial("none").core == plain, "the opened run is still deterministic"
    assert opened.trial(CHANNELS[channel].perturbation).core != plain
    with pytest.raises(CheckFailed, match=channel):
        isolation.require_closed(opened.check())

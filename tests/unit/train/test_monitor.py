"""What a running job shows: TensorBoard events, its progress, and a model that can be scored."""

from contextlib import contextmanager
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import toys
from errors import raises_code
from mome.engine import monitor
from mome.engine.checkpoints import Checkpoints, using_checkpoints
from mome.engine.monitor import monitoring, read_progress
from mome.engine.source import code_of
from mome.models.weights import digest_module
from mome.switch.storage import load_full
from mome.train.consolidate import consolidate
from mome.train.optimiser import lr_multiplier
from mome.train.resume import Resumable, load_checkpoint_model
from mome.train.run import plain_run


class Killed(BaseException):
    pass


@contextmanager
def job(root):
    with using_checkpoints(Checkpoints(root / "checkpoints", {}, 0)), monitoring(root, "a@1"):
        yield


def curves(root):
    events = EventAccumulator(str(root / "logs/tensorboard/a@1")).Reload()
    return {
        tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]
    }


def test_events_hold_the_losses_and_learning_rates_and_change_no_byte(tmp_path):
    with job(tmp_path):
        watched = toys.cotraining(toys.setup()).train()
    logged = curves(tmp_path)
    for name, train_step, factor in [
        ("Core", watched.core_run.train_step, 1),
        ("payload", watched.train_step, 5),
    ]:
        assert dict(logged[f"loss/{name}"]) == pytest.approx(dict(train_step.curve), abs=1e-5)
        expected = {step + 1: factor * 1e-2 * lr_multiplier(step, 6, 0.05) for step in range(6)}
        assert dict(logged[f"learning_rate/{name}"]) == pytest.approx(expected)
    assert digest_module(watched.switch) == digest_module(
        toys.cotraining(toys.setup()).train().switch
    )
    assert "tensorboard" not in code_of("mome.train.cotrain").libraries


def test_a_resumed_job_continues_its_curve_and_a_new_build_replaces_it(tmp_path, monkeypatch):
    def train(root):
        with job(root):
            plain_run(toys.retain(), toys.setup(), toys.RECIPE, 0).train()
        return curves(root)

    def dying(self, done):  # Steps 3 and 4 are logged, but the last checkpoint is of step 2.
        if done == 4:
            raise Killed
        return done <= 2 and save(self, done)

    whole, save = train(tmp_path / "whole"), Resumable._save
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Resumable, "_save", dying)
        train(tmp_path)
    assert len(curves(tmp_path)["loss/training"]) == 4
    assert train(tmp_path) == whole
    for checkpoint in (tmp_path / "checkpoints").iterdir():
        checkpoint.unlink()
    assert train(tmp_path) == whole


def test_progress_names_a_checkpoint_that_holds_core(tmp_path, monkeypatch):
    monkeypatch.setattr(monitor, "_SECONDS_BETWEEN_WRITES", 0)
    reports = {}

    def look(step, digest):
        if step == 4:
            (reports["progress"],) = read_progress(tmp_path)
            reports["model"] = load_checkpoint_model(Path(reports["progress"].checkpoint))

    with job(tmp_path):
        run = toys.cotraining(toys.setup())
        run.core_run.train(run.train_step, observer=look)
    progress, (network, step) = reports["progress"], reports["model"]
    assert progress.job == "a@1"
    assert progress.step == 4
    assert progress.total == 6
    assert progress.seconds_left > 0
    losses = [loss for _, loss in run.train_step.curve[:4]]
    assert progress.losses["payload"] == pytest.approx(sum(losses) / 4, abs=1e-5)
    assert digest_module(network) == dict(run.core_run.milestones)[step]
    assert read_progress(tmp_path) == []


def test_a_consolidations_checkpoint_holds_full_and_a_prompts_holds_nothing(tmp_path):
    core, original = toys.teachers(tmp_path, toys.setup())
    payload, runtime = tmp_path / "payload", toys.setup().runtime
    for _ in range(2):  # The second run resumes from the last checkpoint.
        with job(tmp_path):
            consolidate(payload, core, original, toys.retain(), toys.RECIPE, toys.TRAIN, runtime, 0)
    network, step = load_checkpoint_model(max(tmp_path.glob("checkpoints/1-*")))
    assert step == 6
    assert digest_module(network) == digest_module(load_full(core, payload))
    with job(tmp_path / "clip"):
        plain_run(toys.retain(), toys.setup(toys.CLIP), toys.RECIPE, 0)
    with raises_code("checkpoint-no-model"):
        load_checkpoint_model(max(tmp_path.glob("clip/checkpoints/1-*")))


def test_logs_that_cannot_be_written_do_not_stop_training(tmp_path):
    (tmp_path / "logs").write_text("a file where the folder should be")
    with job(tmp_path):
        run = plain_run(toys.retain(), toys.setup(), toys.RECIPE, 0).train()
    assert len(run.train_step.curve) == 6

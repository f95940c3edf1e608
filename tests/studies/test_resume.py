"""A stopped job resumes from its checkpoint, and gives the bytes of an uninterrupted one."""

import contextlib
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import time

import pytest
from test_tasks import CASES, study_of

import inprocess
from inprocess import build, make
from mome.config.params import with_overrides
from mome.config.variants import BASELINES
from mome.engine.cluster import machines
from mome.study.runner import execute
from mome.study.study import Study
from mome.train.resume import Resumable
from own import SMALL, photos, request
from workspace import TINY, Workspace

EVERY_STEP = "cluster.checkpoint_seconds=0"
UNTRAINED = ["isolation", "score", "score_experiments", "attacks", "forgetting_rank", "audit"]
UNTRAINED += ["relearning"]  # its few steps start over
UNTRAINED += ["experiments", "distances", "certified_removal", "figures", "report", "tables"]
METHOD = """
import mome, torch

def drifting(task, recipe: mome.Recipe):
    average = torch.zeros(())
    state = task.carry({"average": average, "best": float("inf")})

    def objective(step):
        loss = task.loss(task.retain.batch(step))
        state["best"] = min(state["best"], loss.item())
        return loss * average.add_(loss.item() / state["best"]).clone()

    task.train(objective, recipe, task.retain.per_epoch)
"""


class Killed(BaseException):
    pass


@pytest.fixture
def killing(monkeypatch):
    """From now on a job dies after each second checkpoint."""
    save, saves = Resumable._save, []

    def dying(self, done):
        save(self, done)
        saves.append(done)
        if len(saves) % 2 == 0:
            raise Killed

    return lambda: monkeypatch.setattr(Resumable, "_save", dying)


def models(root):
    return {p.relative_to(root): p.read_bytes() for p in root.glob("results/**/*.safetensors")}


def logs(root):
    return "".join(path.read_text() for path in root.glob("logs/*.log"))


def every_method():
    methods = {name: {"steps": 5} for name in BASELINES} | {"ssd": {}, "zero_rows": {}}
    methods["mine"] = {"function": "../mine.py:drifting", "steps": 5, "lr": 0.01}
    methods["ga"]["repair_epochs"], methods["scrub"]["max_epochs"] = 2, 0.5
    return f"baselines={json.dumps(methods)}"


@pytest.mark.parametrize("preset", ["veri", "market-agw", "market-clip", "cifar10-half"])
def test_every_kind_of_run_resumes(tmp_path, killing, monkeypatch, preset):
    draw, settings = CASES[preset]
    (tmp_path / "mine.py").write_text(METHOD)
    more = {
        "veri": [every_method(), "experiments={ablation: [shared_stream], post_hoc: [restart]}"],
        "market-agw": ["baselines={finetune: {steps: 5}}"],
        "market-clip": ["baselines={}"],
    }
    settings = [*settings, EVERY_STEP, "core.recipe.steps=7", *more.get(preset, [])]
    whole, killed = (study_of(tmp_path / name, preset, draw, settings) for name in "ab")
    build(whole, skip=UNTRAINED)

    def until_done(*arguments):
        for _ in range(30):
            with contextlib.suppress(Killed):
                return execute(*arguments)
        raise AssertionError("the job makes no progress")

    killing()
    monkeypatch.setattr(inprocess, "execute", until_done)
    build(killed, skip=UNTRAINED)
    for log in killed.glob("logs/*.log"):
        assert ("resumed after" in log.read_text()) == ("trained" in log.read_text()), log.name
    assert models(killed) == models(whole)
    assert not list(killed.glob(".mome/checkpoints/*/*"))


@pytest.fixture
def stopped(tmp_path, killing, monkeypatch):
    """A study whose teacher has two checkpoints, and the models that it should end with."""
    root = make(tmp_path / "study", "custom", *SMALL, EVERY_STEP, "teachers.recipe.epochs=3")
    photos(root / "data/photos")
    request(root, "007")
    build(whole := shutil.copytree(root, tmp_path / "whole"))
    killing()
    with pytest.raises(Killed):
        build(root)
    monkeypatch.undo()
    return root, models(whole)


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-1] + bytes([b[-1] ^ 1])])
def test_a_corrupt_checkpoint_falls_back_to_the_one_before(stopped, damage):
    root, expected = stopped
    last = max(root.glob(".mome/checkpoints/teachers/*/*.safetensors"))
    last.write_bytes(damage(last.read_bytes()))
    build(root)
    assert "skipping a checkpoint" in logs(root)
    assert "resumed after step 1 of" in logs(root)
    assert models(root) == expected


@pytest.mark.parametrize(
    "change", ["settings.teachers.recipe.lr", "the data", "hardware.processor"]
)
def test_a_checkpoint_from_other_conditions_is_not_resumed(stopped, monkeypatch, change):
    root, params = stopped[0], stopped[0] / "params.yaml"
    if change == "the data":
        request(root, "007", "7", "Zoë Li")
    elif change.startswith("hardware"):
        other = machines.environment.hardware("cpu") | {"processor": "another"}
        monkeypatch.setattr(machines.environment, "hardware", lambda _: other)
    else:
        params.write_text(with_overrides(params.read_text(), ["teachers.recipe.lr=1e-3"]))
    build(root)
    assert f"not resuming an earlier checkpoint, which differs in {change}" in logs(root)
    assert "resumed after" not in logs(root)


def test_a_write_that_fails_gives_a_clear_error_and_damages_nothing(stopped, installed):
    root, expected = stopped
    kept = {path: path.read_bytes() for path in root.glob(".mome/checkpoints/*/*/*")}

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    done = Workspace(root, installed).run("stages/teachers.py", status=2, preexec_fn=no_room)
    assert "checkpoints" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert {path: path.read_bytes() for path in root.glob(".mome/checkpoints/*/*/*")} == kept
    build(root)
    assert models(root) == expected


def test_sigterm_saves_the_step_that_it_interrupts(stopped, monkeypatch):
    root, expected = stopped
    params, after_step = root / "params.yaml", Resumable.after_step
    params.write_text(with_overrides(params.read_text(), ["cluster.checkpoint_seconds=1000"]))

    def terminated(self, done):
        if done == 5:
            os.kill(os.getpid(), signal.SIGTERM)
        after_step(self, done)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(Resumable, "after_step", terminated)
        build(root)
    build(root)
    assert "resumed after step 5 of" in logs(root)
    assert models(root) == expected


def kill(study, engine, number, wait):
    """The engine, which must still be running, and all its jobs."""
    command = ["snakemake", "-j2", "results/tables/"] if engine == "snakemake" else ["dvc", "repro"]
    with (output := study.root.parent / "engine.log").open("w") as log:
        process = study.start(*command, start_new_session=True, stdout=log, stderr=log)
    wait(process)
    assert process.poll() is None, output.read_text()[-2000:]
    os.killpg(process.pid, number)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(30)
    with contextlib.suppress(ProcessLookupError):
        for _ in range(20):  # its jobs may outlive it by a step
            os.killpg(process.pid, 0)
            time.sleep(0.1)
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    # DVC rewrites this in place, and refuses an empty one. The cluster page says to delete it.
    if (lock := study.root / ".dvc/tmp/rwlock").exists() and not lock.stat().st_size:
        lock.unlink()


@pytest.mark.slow_under("dvc")
def test_a_study_that_is_killed_again_and_again(installed, engine, tmp_path):
    """With MOME_TEST_KILLS=20, a research study is killed that often, wherever it has got to."""
    kills, rng = int(os.environ.get("MOME_TEST_KILLS", 0)), random.Random(0)
    settings = ["cluster.checkpoint_seconds=0.2", "core.recipe={steps: 300, lr: 1e-3}"]
    root = make(tmp_path / "a", *(["quick", *TINY] if kills else ["custom", *SMALL]), *settings)
    if not kills:
        photos(root / "data/photos")
        request(root, "007")
    build(whole := shutil.copytree(root, tmp_path / "b"))
    study = Workspace(root, installed)

    def until_progress(process):
        def seen():
            marks = [".mome/checkpoints/core/*/*.safetensors"]
            marks += [".mome/checkpoints/*/*/*.safetensors", ".mome/store/*/*/record.json"] * bool(
                kills
            )
            return {path for mark in marks for path in root.glob(mark)}

        before = seen()
        while process.poll() is None and seen() <= before:
            time.sleep(0.05)
        time.sleep(rng.uniform(0, 2 if kills else 0.3))

    for count in range(kills or 2):
        kill(study, engine, (signal.SIGKILL, signal.SIGTERM)[count % 2], until_progress)
    study.build(engine)
    assert "resumed after" in logs(root)
    for name in ("metrics.json", "release/core.safetensors", "release/certificate.json"):
        assert (root / "results" / name).read_bytes() == (whole / "results" / name).read_bytes()
    study = Study(root)
    jobs = (job for job in study.graph.jobs() if not job.always_changed)
    assert [job.name for job in jobs if not study.is_current(job)] == []

"""Studies that name the same `cluster.store` train each model once."""

import os
import shutil
import stat
import subprocess
import time

import pytest

from errors import raises_code
from inprocess import build, make
from mome.engine.shared_store import SharedStore, stores_used_by
from mome.study.presets import template
from mome.study.sharing import share_finished_jobs
from mome.study.study import Study
from own import FIRST, SMALL, change, digest, photos, request
from workspace import Workspace


@pytest.fixture
def store(own, tmp_path):
    """A store for a group, to which the finished study `own` has given its jobs."""
    (root := tmp_path / "store").mkdir()
    root.chmod(0o2775)
    change(own, "cluster.store=../store")
    umask = os.umask(0o077)
    share_finished_jobs(Study(own))
    os.umask(umask)
    return SharedStore(root)


def second_study(own, *settings):
    root = make(own.with_name("second"), "custom", *SMALL, "cluster.store=../store", *settings)
    shutil.copytree(own / "data", root / "data", dirs_exist_ok=True)
    return root


def trained(root):
    return {log.stem for log in root.glob("logs/*.log") if " trained " in log.read_text()}


def entries_of(store, script):
    return [entry for entry in store.entries() if entry.parent.name == script]


def test_a_sweep_trains_its_teachers_once_and_gives_the_same_bytes(own, store):
    second = second_study(own, "core.recipe.lr=0.01")
    build(second)
    assert trained(second) == {"core@42"}
    (teacher,) = entries_of(store, "teachers")
    assert store.users(teacher) == sorted([own, second])
    change(own, "core.recipe.lr=0.01", "cluster.store=null")
    build(own)
    assert digest(own) == digest(second)
    assert [used.root for used in stores_used_by(own)] == [store.root]


def test_no_photo_is_shared_and_sensitive_outputs_are_private(own, store):
    scripts = {
        entry.parts[-3].partition("-")[0] + "/" + entry.parts[-2] for entry in store.entries()
    }
    assert scripts == {"group/teachers", "group/core", "user/evaluate"}
    for path in store.root.rglob("*"):
        private = path.relative_to(store.root).parts[0].startswith("user-")
        modes = (0o700, 0o600) if private else (0o770, 0o660)
        assert stat.S_IMODE(path.stat().st_mode) & 0o777 == modes[path.is_file()], path
    subprocess.run(["git", "init", "--quiet"], cwd=store.root, check=True)
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=store.root)

    (store.root / f"user-{os.getuid()}").chmod(0o750)
    with raises_code("store-not-private"):
        share_finished_jobs(Study(own))


def test_a_damaged_entry_is_not_used_and_is_replaced(own, store):
    (weights,) = entries_of(store, "teachers")[0].glob("*.safetensors")
    intact = weights.read_bytes()
    weights.write_bytes(intact[:-1])
    build(second := second_study(own))
    assert trained(second) == {"teachers@42-1001"}
    assert weights.read_bytes() == intact


def test_gc_removes_an_entry_only_with_its_last_user(own, store, cli):
    build(second := second_study(own))
    (first_core,) = entries_of(store, "core")
    for study, kept in [(own, True), (second, False)]:
        change(study, "core.recipe.lr=0.01")
        build(study)
        assert cli("gc", "--yes", cwd=study)[0] == 0
        assert first_core.exists() == kept
    assert len(entries_of(store, "core")) == len(entries_of(store, "teachers")) == 1


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("store", "store-overlaps-study"),
        ("..", "store-overlaps-study"),
        ("../unmounted/store", "store-unreachable"),
    ],
)
def test_a_store_that_cannot_be_used_is_named(own, path, code):
    change(own, f"cluster.store={path}")
    with raises_code(code, "cluster.store"):
        share_finished_jobs(Study(own))


def test_two_studies_that_build_at_once_train_a_model_once(tmp_path):
    studies = []
    for name in ("first", "second"):
        root = make(tmp_path / name, "custom", *SMALL, "cluster.store=../store")
        photos(root / "data/photos")
        request(root, *FIRST)
        build(root, skip=["teachers", "core", "release", "evaluate", "tables"])
        studies.append(Workspace(root, template() / "src"))
    first = studies[0].start("stages/teachers.py")
    while not studies[0].logged(" started\n")["teachers@42-1001"] and first.poll() is None:
        time.sleep(0.05)
    build(studies[1].root, skip=["core", "release", "evaluate", "tables"])
    assert first.wait() == 0
    assert studies[1].logged("waiting for another study")
    assert not trained(studies[1].root)
    teachers = [study.results()["results/teachers/42/1001.safetensors"] for study in studies]
    assert teachers[0] == teachers[1]

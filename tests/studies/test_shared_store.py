"""Studies that name the same `cluster.store` train each model once."""

import os
import shutil
import stat
import subprocess
import tempfile
import time
import traceback
from pathlib import Path

import pytest

from errors import raises_code
from inprocess import build, make
from mome.engine.shared_store import SharedStore, stores_used_by
from mome.engine.spec import StageOutput
from mome.engine.store import StoreEntry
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


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
def test_a_teammate_gets_retained_outputs_and_no_sensitive_ones():
    def built_by(user, name, sensitive):
        """Return the user who built what this user ends up with."""
        if not (child := os.fork()):
            try:
                os.setgroups([team])
                os.setgid(user)
                os.setuid(user)
                home, store = root / f"study{user}", SharedStore(root / "store")
                local = StoreEntry(home / "store", name, "key", [StageOutput("a.txt", "")])
                with store.sharing(home, local, store.entry(local, sensitive=sensitive)):
                    if not local.is_intact():
                        with local.building({"job": name}, []) as (draft,):
                            draft.write_text(str(user))
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        return int((root / f"study{user}/store/{name}/key/0.txt").read_text())

    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Only root can enter pytest's folders.
        (root := Path(folder)).chmod(0o777)
        team, first, second = 60000, 60001, 60002
        (root / "store").mkdir()
        os.chown(root / "store", 0, team)
        (root / "store").chmod(0o770)
        assert [built_by(user, "teacher", False) for user in (first, second)] == [first, first]
        assert [built_by(user, "original", True) for user in (first, second)] == [first, second]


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

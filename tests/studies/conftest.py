"""A tiny study, made by `mome init` from a wheel and built once under each engine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from inprocess import build, make
from own import FIRST, SMALL, photos, request
from workspace import ENGINES, TINY, Workspace

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Fill a named folder once, however many test processes ask for it."""
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent

    def folder(name, fill):
        with FileLock(shared / f"{name}.lock"):
            if not (shared / f"{name}.done").exists():
                fill(shared / name)
                (shared / f"{name}.done").touch()
        return shared / name

    return folder


@pytest.fixture(scope="session")
def installed(once):
    def install(target):
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
        subprocess.run([*pip, "--no-index", "--quiet", "--target", target, ROOT], check=True)

    return once("site", install)


@pytest.fixture(scope="session")
def built(once, installed):
    """The finished study of an engine. Read it; `study` gives a copy to change."""

    def of(engine):
        def fill(root):
            workspace = Workspace.init(root, installed, TINY)
            done = workspace.build(engine)
            (root.parent / f"{engine}.txt").write_text(done.stderr + done.stdout)

        return Workspace(once(engine, fill), installed)

    return of


@pytest.fixture(
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ENGINES]
)
def engine(request):
    return request.param


@pytest.fixture
def study(built, engine, tmp_path):
    return built(engine).copy(tmp_path / "a study")


@pytest.fixture(scope="session")
def released(once):
    """A study of a user's own photos, with a release that forgets two people. Read it."""

    def fill(root):
        folder = photos(make(root, "custom", *SMALL) / "data/photos")
        shutil.copyfile(folder / "007/0.png", folder / "7/copy.png")
        (folder / "007/Thumbs.db").write_bytes(b"thumbnails")
        request(root, *FIRST)
        build(root)

    return once("released", fill)


@pytest.fixture
def own(released, tmp_path, monkeypatch):
    """A copy of that study, to change, as the working directory."""
    monkeypatch.chdir(shutil.copytree(released, tmp_path / "study"))
    return tmp_path / "study"


@pytest.fixture
def small(released, installed, once, engine, tmp_path):
    """A copy of that study, as an engine has left it. Its seven jobs make it quick to run."""

    def fill(root):
        Workspace(released, installed).copy(root).build(engine)

    return Workspace(once(f"small {engine}", fill), installed).copy(tmp_path / "small")

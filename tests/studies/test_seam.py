"""The pipeline loads the deletion service only for a study that needs it."""

import json
import subprocess
import sys

import pytest

from errors import raises_code
from inprocess import make
from mome.base.errors import CheckFailed
from mome.study.policy import RandomDraw
from mome.study.study import Study
from own import SMALL, photos

DRAWN = [*SMALL, "research=true", "split.request=null"]
BUILD = """
import runpy
from pathlib import Path
from mome.study.engines import write_digests
from mome.study.runner import execute
from mome.study.study import Study

write_digests(Path.cwd())
study = Study(Path.cwd())
for stage in ("prepare", "pretrained", "split", "teachers", "core", "release"):
    job = study.graph.jobs_of(stage)[0]
    execute(study, job, runpy.run_path(job.script)["main"])
study.policy.record(compare=True)
"""


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def modules_loaded_by(code):
    done = python(f"{code}\nimport sys; print(*sys.modules)")
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1].split()


@pytest.fixture
def drawn(tmp_path):
    photos(make(tmp_path, "custom", *DRAWN) / "data/photos")
    return tmp_path


def test_the_runner_loads_neither_the_service_nor_numpy():
    modules = modules_loaded_by("import mome.study.runner")
    assert "mome.service" not in modules
    assert "numpy" not in modules, "its BLAS would start before the job's threads are set"


def test_a_random_draw_is_checked_trained_and_released_without_the_service(drawn):
    modules = modules_loaded_by(BUILD)
    assert (drawn / "results/release/core.safetensors").exists()
    assert "mome.train.loop" in modules
    assert "mome.service" not in modules


@pytest.mark.parametrize(
    ("setting", "file"),
    [
        ("split.request=data/request.csv", None),
        ("research=false", None),
        ("split.fraction=0", None),
        ("model.pretrained=releases/0123456789abcdef", None),
        ("model.pretrained=elsewhere", "elsewhere/core.safetensors"),
        (None, "ledger/ledger.json"),
        (None, "ledger/README.md"),
        (None, ".mome/has-ledger"),
    ],
)
def test_any_sign_of_a_request_gets_the_real_policy(tmp_path, setting, file):
    root = make(tmp_path, "custom", *DRAWN, *filter(None, [setting]))
    if file:
        (root / file).parent.mkdir()
        (root / file).touch()
    assert type(Study(root).policy).__module__ == "mome.service.policy"


def test_a_request_stops_the_build_if_the_service_cannot_be_loaded(own):
    done = python(f"import sys; sys.modules['mome.service'] = None\n{BUILD}")
    assert done.returncode != 0
    assert "mome.service" in done.stderr
    assert not (own / "results/digests").exists()


def test_a_random_draw_publishes_no_release_that_continued_from_another(tmp_path):
    (tmp_path / "certificate.json").write_text(json.dumps({"chain": [{}]}))
    with raises_code("unclean-chain", kind=CheckFailed):
        RandomDraw().check_job(None, tmp_path)

"""`dvc repro` keeps several jobs in flight, and records what a serial run would."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from dvc.cli import parse_args

from errors import codes_in
from inprocess import make
from mome.config.values import parse_yaml
from mome.engine.repro import Repro
from mome.study import parallel_repro
from mome.study.presets import template
from mome.study.study import Study
from own import SMALL, photos, request
from workspace import Workspace

STAGES = """
stages:
  part:
    foreach: [a, b, c]
    do:
      cmd: python stages/part.py --name ${item}
      outs: ["own/${item}.txt"]
      meta: {heavy: true}
  whole:
    cmd: python stages/part.py --name whole
    deps: [own/a.txt, own/b.txt, own/c.txt]
    outs: [own/whole.txt]
  plain:
    cmd: echo ran >> plain.log; cp own/a.txt own/plain.txt
    deps: [own/a.txt]
    outs: [own/plain.txt]
  after: {cmd: python stages/part.py --name after, deps: [own/plain.txt], outs: [own/after.txt]}
"""
# Each job notes its start and end. It waits until TOGETHER jobs have started, or for HOLD.
PART = """
import os, pathlib, sys, time
from mome.study.job import run

def main(job):
    name, events = sys.argv[-1], pathlib.Path("events")
    with events.open("a") as file:
        print("start", name, os.getpid(), file=file)
    for _ in range(600):
        met = events.read_text().count("start") >= int(os.environ.get("TOGETHER", 1))
        if met and "HOLD" not in os.environ:
            break
        time.sleep(0.2)
    assert name != os.environ.get("FAIL"), "this job fails"
    job.outputs[0].write_text(name)
    with events.open("a") as file:
        print("end", name, file=file)

run(main)
"""
# Like srun, this outlives Ctrl-C and runs its job out of the terminal's reach.
LAUNCHER = """
import signal, subprocess, sys
signal.signal(signal.SIGINT, lambda *_: None)
job = subprocess.Popen(sys.argv[1:], start_new_session=True)
signal.signal(signal.SIGTERM, lambda *_: job.kill())
sys.exit(job.wait())
"""


@pytest.fixture
def parts(tmp_path):
    study = Workspace(make(tmp_path / "study", "custom", "cluster.jobs=2"), template() / "src")
    study.add_stages(STAGES, stages__part=PART)
    return study


def events(study, kind=None):
    file = study.root / "events"
    lines = [line.split() for line in file.read_text().splitlines()] if file.exists() else []
    return [line for line in lines if kind in (None, line[0])]


def started(study):
    return sorted(line[1] for line in events(study, "start"))


def recorded(study):
    return set(parse_yaml((study.root / "dvc.lock").read_text(), "dvc.lock")["stages"])


def test_it_builds_the_target_with_as_many_jobs_as_are_allowed(parts, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "0")  # DVC orders a target's stages by their hashes.
    serial = parts.copy(tmp_path / "serial")
    serial.set("cluster.jobs=1")
    serial.run("dvc", "repro", "whole")
    monkeypatch.setenv("TOGETHER", "2")
    parts.run("dvc", "repro", "whole")
    assert [line[0] for line in events(parts)][:3] == ["start", "start", "end"]
    assert started(parts) == ["a", "b", "c", "whole"]
    assert not (parts.root / "results").exists()
    assert (parts.root / "dvc.lock").read_bytes() == (serial.root / "dvc.lock").read_bytes()


def test_a_failed_job_runs_once_and_leaves_the_finished_ones_recorded(parts, monkeypatch):
    monkeypatch.setenv("FAIL", "a")
    done = parts.run("dvc", "repro", "whole", status=None)
    assert done.returncode
    assert "job-failed" in codes_in(done.stderr)
    assert "logs/part@a.log" in done.stderr
    assert started(parts) == ["a", "b", "c"]
    assert recorded(parts) == {"part@b", "part@c"}


def test_ctrl_c_stops_the_jobs_that_were_submitted(parts, tmp_path, monkeypatch):
    (tmp_path / "launch.py").write_text(LAUNCHER)
    parts.set(f"cluster.launcher={json.dumps(shlex.join([sys.executable, '../launch.py']))}")
    monkeypatch.setenv("HOLD", "1")
    dvc = parts.start(
        *("dvc", "repro", "whole"),
        start_new_session=True,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while len(started(parts)) < 2 and dvc.poll() is None:
        time.sleep(0.1)
    everything = psutil.Process(dvc.pid).children(recursive=True)
    assert {int(line[2]) for line in events(parts)} < {process.pid for process in everything}
    os.killpg(dvc.pid, signal.SIGINT)
    assert dvc.wait(60)
    alive = psutil.wait_procs(everything, timeout=2)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert len(events(parts)) == 2, "no job ended, and none was submitted again"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("repro whole", "part@a part@b part@c whole"),
        ("exp run part", "part@a part@b part@c"),
        ("repro -s part@a part@c", "part@a part@c"),
        ("repro --glob part@[ab]", "part@a part@b"),
        ("repro -p part@a", "part@a part@b part@c whole"),
        ("repro after part@b", "part@a part@b"),
        ("repro after", ""),
        ("repro --pull whole", ""),
        ("repro -i whole", ""),
    ],
)
def test_snakemake_gets_only_what_dvc_would_build_and_can_restore(
    parts, monkeypatch, command, expected
):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(parts.root.parent / "site"))
    study = Study(parts.root)
    first = next(job for job in study.graph.jobs() if job.name == "part@a")
    repro = Repro("1", parse_args(command.split()), study.root)
    plan = parallel_repro._parallel_plan(study, first, repro, {})
    assert sorted(step.name for step in plan) == expected.split()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [([], 6), (["threads=4"], 1), (["cluster.launcher=srun"], 50), (["cluster.jobs=9"], 9)],
)
def test_the_number_of_jobs_in_flight(tmp_path, monkeypatch, settings, expected):
    monkeypatch.setattr("snakemake.utils.available_cpu_count", lambda: 6)
    study = Study(make(tmp_path, "custom", "device=cpu", *settings))
    assert parallel_repro.jobs_in_flight(study) == expected


@pytest.mark.slow
def test_forcing_computes_each_job_once_and_a_plain_stage_runs_once(parts):
    for runs, flags in enumerate([[], ["--force"]], 1):
        parts.run("dvc", "repro", *flags, "whole", "after")
        assert started(parts) == sorted(["a", "after", "b", "c", "whole"] * runs)
        assert (parts.root / "plain.log").read_text() == "ran\n" * runs


@pytest.mark.slow
def test_an_experiment_in_a_temporary_copy_runs_in_parallel(parts):
    parts.git("config", "user.name", "test")
    parts.git("config", "user.email", "test@example.invalid")
    parts.commit()
    said = parts.run("dvc", "exp", "run", "--temp", "part").stderr
    assert said.count("restored from the store") == 3
    assert not started(parts), "the jobs ran in the copy"


@pytest.mark.slow
def test_a_whole_study_has_the_bytes_of_a_serial_run(installed, tmp_path):
    root = make(tmp_path / "serial", "custom", *SMALL, "teachers.seeds=[1001, 1002]")
    photos(root / "data/photos")
    request(root, "007")
    serial = Workspace(root, installed)
    parallel = Workspace(shutil.copytree(root, tmp_path / "parallel"), installed)
    parallel.set("cluster.jobs=2")
    serial.build("dvc")
    assert "restored from the store" in parallel.build("dvc").stderr
    assert parallel.results() == serial.results()
    assert (parallel.root / "dvc.lock").read_bytes() == (root / "dvc.lock").read_bytes()

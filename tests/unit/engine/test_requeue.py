"""These tests use stand-ins for Slurm's commands. scripts/try_slurm.py uses the real ones."""

import os
import sys
from pathlib import Path

import pytest

from errors import codes_in
from mome.engine.cluster import requeue

SQUEUE = """
import sys
states = next(word for word in sys.argv if word.startswith("--states=")).partition("=")[2]
for line in open("queue"):
    state, row = line.rstrip().split(" ", 1)
    if states == "all" or state in states.split(","):
        print(row)
"""
SCONTROL = """
import sys
if sys.argv[2] == "9":
    sys.exit("requeue is disabled")
print(*sys.argv[1:], file=open("told", "a"))
"""


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Returns a requeuer, and the warnings that it has given."""
    for name, script in {"squeue": SQUEUE, "scontrol": SCONTROL}.items():
        (tmp_path / name).write_text(f"#!{sys.executable}\n{script}")
        (tmp_path / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(requeue.log, "warning", (warnings := []).append)
    return requeue.Requeuer(Path.cwd()), warnings


def queue(*rows):
    Path("queue").write_text("".join(f"{row.format(Path.cwd())}\n" for row in rows))


def test_only_this_runs_stranded_jobs_are_requeued(slurm):
    requeuer, warnings = slurm
    queue("RUNNING 1|rule_core|{}")
    requeuer.poll()
    queue(
        "PREEMPTED 1|rule_core|{}",
        "PREEMPTED 2|rule_core|{}",
        "NODE_FAIL 3|rule_core|{}",
        "RUNNING 4|rule_core|{}",
        "CANCELLED 5|rule_core|{}",
        "PREEMPTED 6|(null)|{}",
        "PREEMPTED 7|rule_core|{}/other",
    )
    requeuer.poll()
    assert Path("told").read_text() == "requeue 2\nrequeue 3\n"
    assert not warnings


def test_a_failure_is_reported_once_and_is_not_taken_for_an_empty_queue(slurm):
    requeuer, warnings = slurm
    requeuer.poll()
    requeuer.poll()
    queue("PREEMPTED 1|rule_core|{}")
    requeuer.poll()
    queue("PREEMPTED 1|rule_core|{}", "PREEMPTED 9|rule_core|{}")
    requeuer.poll()
    requeuer.poll()
    unread, refused = warnings
    assert codes_in(unread) == codes_in(refused) == {"requeue-failed"}
    assert "job 9" in refused
    assert "requeue is disabled" in refused
    assert not Path("told").exists()

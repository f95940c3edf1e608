"""Against stand-ins for Slurm's commands. scripts/try_slurm.py has the real ones."""

import os
import sys
from pathlib import Path

import pytest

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
    requeuer.look()
    queue(
        "PREEMPTED 1|rule_core|{}",
        "PREEMPTED 2|rule_core|{}",
        "NODE_FAIL 3|rule_core|{}",
        "RUNNING 4|rule_core|{}",
        "CANCELLED 5|rule_core|{}",
        "PREEMPTED 6|(null)|{}",
        "PREEMPTED 7|rule_core|{}/other",
    )
    requeuer.look()
    assert (Path("told").read_text(), warnings) == ("requeue 2\nrequeue 3\n", [])


def test_a_failure_is_reported_once_and_is_not_taken_for_an_empty_queue(slurm):
    requeuer, warnings = slurm
    requeuer.look()
    requeuer.look()
    queue("PREEMPTED 1|rule_core|{}")
    requeuer.look()
    queue("PREEMPTED 1|rule_core|{}", "PREEMPTED 9|rule_core|{}")
    requeuer.look()
    requeuer.look()
    unread, refused = warnings
    assert "cannot be read" in unread
    assert "job 9 cannot be requeued: requeue is disabled" in refused
    assert not Path("told").exists()

"""A job that starts in the fork server behaves as `python SCRIPT` does."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from mome.engine.forking import ADDRESS, client, server

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the server runs on Linux only"),
    pytest.mark.xdist_group("forking"),
]

REPORT = """
import json, os, sys
loaded = [name for name in sys.modules if name == "torch" or name.startswith("mome")]
import neighbour
print(json.dumps([__name__, __file__, sys.argv, os.getcwd(), os.environ["WORD"], input()]))
print(*loaded, file=sys.stderr)
"""
WAIT = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
print(os.getpid(), flush=True)
time.sleep(60)
"""


@pytest.fixture(scope="module", autouse=True)
def running_server():
    with server.serving({}):
        yield


def start(folder, code, *arguments, forked=True, **variables):
    (folder / "stages").mkdir(exist_ok=True)
    (folder / "stages/neighbour.py").touch()
    (folder / "stages/job.py").write_text(code)
    command = [sys.executable, *["-P", "-m", client.__name__] * forked, "stages/job.py", *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, cwd=folder, env=os.environ | variables, text=True, **pipes)


def test_a_job_sees_what_a_plain_command_sees_but_finds_torch_loaded(tmp_path):
    (plain, _), (forked, loaded) = (
        start(tmp_path, REPORT, "--name", "é $x", forked=forked, WORD="ü").communicate("typed\n")
        for forked in (False, True)
    )
    assert json.loads(forked) == json.loads(plain)
    assert loaded.split() == ["torch"]


def test_without_a_server_the_job_runs_as_a_plain_command(tmp_path):
    job = start(tmp_path, REPORT, WORD="plain", **{ADDRESS: str(tmp_path / "gone")})
    printed, loaded = job.communicate("typed\n")
    assert "plain" in json.loads(printed)
    assert loaded.split() == []


@pytest.mark.parametrize(
    ("code", "status"),
    [("", 0), ("raise SystemExit(2)", 2), ("1 / 0", 1), ("import os; os.abort()", 128 + 6)],
)
def test_the_client_ends_with_the_jobs_status(tmp_path, code, status):
    job = start(tmp_path, code)
    job.communicate()
    assert job.returncode == status


def test_unseeded_jobs_draw_different_numbers(tmp_path):
    code = "import numpy, torch; print(numpy.random.rand(), torch.rand(1).item())"
    first, second = (start(tmp_path, code).communicate()[0].split() for _ in range(2))
    assert len({*first, *second}) == 4


def test_sigterm_reaches_the_job_and_the_client_waits_for_it(tmp_path):
    with start(tmp_path, WAIT) as job:
        job.stdout.readline()
        while job.poll() is None and not catches_sigterm(job.pid):
            pass
        job.terminate()
        assert job.wait(30) == 7


def catches_sigterm(pid):
    with open(f"/proc/{pid}/status") as lines:  # noqa: PTH123
        caught = next(line.split()[1] for line in lines if line.startswith("SigCgt"))
    return int(caught, 16) >> (signal.SIGTERM - 1) & 1


def test_a_job_dies_with_its_client(tmp_path):
    with start(tmp_path, WAIT) as job:
        forked = psutil.Process(int(job.stdout.readline()))
        assert forked.pid != job.pid
        job.kill()
        assert psutil.wait_procs([forked], timeout=30)[1] == []

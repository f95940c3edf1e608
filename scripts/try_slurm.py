"""Run a small study through a real one-node Slurm, under both engines, and disturb a job.

    sudo apt-get install slurm-wlm munge iproute2 && pip install ".[slurm]"
    sudo env PATH="$PATH" python scripts/try_slurm.py

Under each engine the job is cancelled, runs out of time, and is pre-empted in both of Slurm's ways.

It runs in namespaces of its own: the only network is loopback, the machine's Slurm and munge
files are hidden and untouched, and everything that it starts ends with it.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from mome.study import scaffold

STUDY = [
    "device=cpu",
    "data.generated={train_identities: 20, test_identities: 6, images: 6, cameras: 2}",
    "data.height=16",
    "data.width=8",
    "split.fraction=0.65",
    "split.controls=5",
    "model.transreid={width: 8, depth: 2, heads: 1, patch: 8, stride: 4, parts: 2, shift: 2}",
    "train.batch_identities=4",
    "teachers.seeds=[1001]",
    "references.seeds=[2001, 2002]",
    "shadows.seeds=[3001, 3002]",
    "violations.percents=[]",
    "baselines={}",
    *(f"{run}.recipe.steps=5" for run in ("teachers", "references", "core", "consolidate")),
    "original.recipe.steps=2500",  # the job that is disturbed
    "cluster={checkpoint_seconds: 0.5, retries: 4}",
]
CONFIGURATION = """\
ClusterName=trial
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
ReturnToService=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
AuthInfo=cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=128000 State=UNKNOWN
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
PartitionName=urgent Nodes=ALL PriorityTier=2 MaxTime=INFINITE State=UP
"""
SNAKEMAKE = [
    *("snakemake", "results/tables/", "--workflow-profile", "profiles/slurm"),
    *("--slurm-status-command", "squeue", "--slurm-no-account"),
    *("--slurm-init-seconds-before-status-checks", "2", "--seconds-between-status-checks", "2"),
]


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def start_slurm(folder: Path) -> None:
    run("ip", "link", "set", "lo", "up")
    run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # Slurm resolves no name without one
    for private in ("/etc/slurm", "/run/munge"):  # Snakemake's jobs look only in the usual places
        Path(private).mkdir(exist_ok=True)
        run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", private)
    host = socket.gethostname().partition(".")[0]
    Path("/etc/slurm/slurm.conf").write_text(CONFIGURATION.format(host=host, folder=folder))
    for name in ("state", "spool"):
        (folder / name).mkdir()
    (key := folder / "munge.key").write_bytes(os.urandom(1024))
    key.chmod(0o400)
    own = (f"--{name}-file={folder}/munge.{name}" for name in ("key", "log", "pid", "seed"))
    run("munged", "--force", *own)
    for daemon in ("slurmctld", "slurmd"):
        log = (folder / f"{daemon}.log").open("w")
        subprocess.Popen([daemon, "-D"], stdout=log, stderr=log)
    for _ in range(60):
        if "idle" in subprocess.run(["sinfo", "-h"], capture_output=True, text=True).stdout:
            return
        time.sleep(1)
    sys.exit("Slurm did not start:\n" + (folder / "slurmd.log").read_text())


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 900
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.1)


def job_running(script: str) -> tuple[int, str]:
    """Its process, and its number in Slurm."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if script.encode() in (process / "cmdline").read_bytes().split(b"\0")[1:2]:
                for variable in (process / "environ").read_text().split("\0"):
                    if variable.startswith("SLURM_JOB_ID="):
                        return int(process.name), variable.partition("=")[2]
        except OSError:
            continue
    sys.exit(f"no Slurm job is running {script}")


def is_signalled(process: int) -> bool:
    """Whether SIGTERM awaits a stopped process, or Slurm has already woken it."""
    try:
        lines = Path(f"/proc/{process}/status").read_text().splitlines()
    except OSError:
        return True
    status = dict(line.split(":", 1) for line in lines)
    pending = int(status["ShdPnd"], 16) >> (signal.SIGTERM - 1) & 1
    return bool(pending) or "stopped" not in status["State"]


def pre_empt(mode: str, job: str) -> None:
    run("scontrol", "update", "PartitionName=main", f"PreemptMode={mode}")
    run("sbatch", "--partition=urgent", "--ntasks=4", "--output=/dev/null", "--wrap=true")


MISHAPS: dict[str, Callable[[str], object]] = {
    "cancelled": lambda job: run("scancel", job),
    "out of time": lambda job: run("scontrol", "update", f"JobId={job}", "TimeLimit=2"),
    "pre-empted with REQUEUE": partial(pre_empt, "REQUEUE"),
    "pre-empted with CANCEL": partial(pre_empt, "CANCEL"),
}


def survives(mishap: str, root: Path, engine: subprocess.Popen[bytes]) -> str:
    """It strikes once the job has made progress, and the job must go on from its last step."""

    def logged(words: str) -> list[str]:
        log = root / "logs/original@42.log"
        return re.findall(rf"{words} step (\d+)", log.read_text() if log.exists() else "")

    def checkpoints() -> set[Path]:
        return set(root.glob(".mome/checkpoints/original/*/*.safetensors"))

    def until(condition: Callable[[], object], what: str) -> None:
        wait_for(lambda: condition() or engine.poll() is not None, what)
        if engine.poll() is not None:
            sys.exit(f"the engine ended before {what}")

    before, resumes = checkpoints(), len(logged("resumed after"))
    until(lambda: checkpoints() - before, "a checkpoint")
    process, job = job_running("stages/original.py")
    os.kill(process, signal.SIGSTOP)  # or it might finish before Slurm comes round to it
    MISHAPS[mishap](job)
    wait_for(lambda: is_signalled(process), f"a signal to the job that is {mishap}")
    with suppress(ProcessLookupError):
        os.kill(process, signal.SIGCONT)
    until(lambda: logged("resumed after")[resumes:], f"the job that was {mishap} went on")
    if (saved := logged("terminated at")) != (resumed := logged("resumed after")):
        sys.exit(f"{mishap}: the job saved at steps {saved}, and resumed after {resumed}")
    return f"{mishap} at step {saved[-1]}, and went on from there"


def build(root: Path, command: list[str], *settings: str, on_slurm: bool = True) -> bytes:
    scaffold.init(root, "quick", [*STUDY, *settings])
    with (root.parent / f"{root.name}.log").open("w+") as log:
        engine = subprocess.Popen(command, cwd=root, stdout=log, stderr=log)
        try:
            for mishap in MISHAPS if on_slurm else ():
                print(f"{root.name}: {survives(mishap, root, engine)}", flush=True)
            if engine.wait():
                sys.exit(f"{command[0]} failed")
        except SystemExit:
            log.seek(0)
            print(log.read()[-4000:], file=sys.stderr)
            raise
    print(f"{root.name}: built", flush=True)
    return (root / "results/metrics.json").read_bytes()


def main() -> None:
    if missing := [one for one in ("ip", "munged", "slurmctld", "slurmd") if not shutil.which(one)]:
        sys.exit(f"{', '.join(missing)}: not installed.\n{__doc__}")
    if not find_spec("snakemake_executor_plugin_slurm"):
        sys.exit(f"mome's slurm extra is not installed.\n{__doc__}")
    if os.getpid() != 1:
        apart = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        os.execvp("unshare", [*apart, sys.executable, __file__])
    os.environ["DVC_NO_ANALYTICS"] = "1"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        start_slurm(folder := Path(name))
        found = [
            build(folder / "snakemake", SNAKEMAKE),
            build(
                folder / "dvc",
                ["dvc", "repro"],
                "cluster.launcher=srun --ntasks=1 --time=60 --signal=TERM@120",
            ),
        ]
        following = run("sbatch", "--parsable", "--output=/dev/null", "--wrap=true")
        print(f"Slurm ran {int(following) - 1} jobs.")
        local = build(folder / "local", ["snakemake", "-j2", "results/tables/"], on_slurm=False)
    if any(metrics != local for metrics in found):
        sys.exit("metrics.json differs from the local run's")
    print("Both give the local run's metrics.json, byte for byte.")


if __name__ == "__main__":
    main()

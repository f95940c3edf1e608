"""Run a small study through a real one-node Slurm, under both engines, cancelling a job in each.

    sudo apt-get install slurm-wlm munge iproute2 && pip install ".[slurm]"
    sudo env PATH="$PATH" python scripts/try_slurm.py

It runs in namespaces of its own: the only network is loopback, the machine's Slurm and munge
files are hidden and untouched, and everything that it starts ends with it.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mome.pipeline import scaffold

STUDY = [
    "device=cpu",
    "data.generated={train_identities: 20, test_identities: 6, images: 6, cameras: 2}",
    "data.height=16",
    "data.width=8",
    "split.controls=5",
    "model.transreid={width: 8, depth: 2, heads: 1, patch: 8, stride: 4, parts: 2, shift: 2}",
    "train.batch_identities=4",
    "teachers.seeds=[1001]",
    "references.seeds=[2001, 2002]",
    "shadows.seeds=[3001, 3002]",
    "violations.percents=[]",
    "baselines={}",
    *(f"{run}.recipe.steps=5" for run in ("teachers", "references", "core", "consolidate")),
    "original.recipe.steps=1500",  # the job that is cancelled
    "cluster.checkpoint_seconds=1",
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
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=128000 State=UNKNOWN
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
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


def job_running(script: str) -> str:
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if script.encode() in (process / "cmdline").read_bytes().split(b"\0")[1:2]:
                for variable in (process / "environ").read_text().split("\0"):
                    if variable.startswith("SLURM_JOB_ID="):
                        return variable.partition("=")[2]
        except OSError:
            continue
    sys.exit(f"no Slurm job is running {script}")


def build(root: Path, command: list[str], *settings: str, cancel: bool = True) -> bytes:
    scaffold.init(root, "quick", [*STUDY, *settings])
    with (root.parent / f"{root.name}.log").open("w+") as log:
        engine = subprocess.Popen(command, cwd=root, stdout=log, stderr=log)
        while cancel and engine.poll() is None:
            if any(root.glob(".mome/checkpoints/original/*/*.safetensors")):
                run("scancel", job_running("stages/original.py"))
                break
            time.sleep(0.2)
        if engine.wait():
            log.seek(0)
            sys.exit(f"{log.read()[-4000:]}\n{command[0]} failed")
    said = (root / "logs/original@42.log").read_text().splitlines()
    events = [line[20:] for line in said if "terminated" in line or "resumed" in line]
    print(f"{root.name}: built. {'; '.join(events)}", flush=True)
    if cancel and len(events) < 2:
        sys.exit("the cancelled job did not save and resume")
    return (root / "results/metrics.json").read_bytes()


def main() -> None:
    if missing := [one for one in ("ip", "munged", "slurmctld", "slurmd") if not shutil.which(one)]:
        sys.exit(f"{', '.join(missing)}: not installed.\n{__doc__}")
    if os.getpid() != 1:
        apart = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        os.execvp("unshare", [*apart, sys.executable, __file__])
    os.environ["DVC_NO_ANALYTICS"] = "1"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        start_slurm(folder := Path(name))
        found = [
            build(folder / "snakemake", SNAKEMAKE),
            build(folder / "dvc", ["dvc", "repro"], "cluster.launcher=srun --ntasks=1"),
        ]
        following = run("sbatch", "--parsable", "--output=/dev/null", "--wrap=true")
        print(f"Slurm ran {int(following) - 1} jobs.")
        local = build(folder / "local", ["snakemake", "-j2", "results/tables/"], cancel=False)
    if any(metrics != local for metrics in found):
        sys.exit("metrics.json differs from the local run's")
    print("Both give the local run's metrics.json, byte for byte.")


if __name__ == "__main__":
    main()

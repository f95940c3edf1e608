"""Build a small study on a real three-node Slurm under both engines, disturb it, and time it.

    sudo apt-get install slurm-wlm munge iproute2 && pip install ".[slurm]"
    sudo env PATH="$PATH" python scripts/try_slurm.py

Under each engine, the job that trains Original is cancelled, runs out of time, is pre-empted in
both of Slurm's ways, and loses its node. The rest of the study is then built and timed. Its models
are tiny, so each training job first sleeps, to stand for a job on a GPU.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
from loopback_slurm import APART, Cluster, run, wait_for

from mome.config.params import with_overrides
from mome.study import scaffold
from mome.study.study import Study

STUDY = [
    "device=cpu",
    "precision=fp32",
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
    "relearning.steps=1",
    "attacks.draws=20",
    "audit={permutations: 199, redraws: 2, draws: 99}",
    *(f"{run}.recipe.steps=5" for run in ("teachers", "references", "core", "consolidate")),
    "original.recipe.steps=2000",  # This is the job that is disturbed.
    "cluster={checkpoint_seconds: 0.5, retries: 5}",
]
LAUNCHER = "cluster.launcher=srun --ntasks=1 --time=60 --signal=TERM@120"
SNAKEMAKE = [
    *("snakemake", "--workflow-profile", "profiles/slurm"),
    *("--slurm-status-command", "squeue", "--slurm-no-account"),
    *("--slurm-init-seconds-before-status-checks", "2", "--seconds-between-status-checks", "2"),
]
ORIGINAL = "results/original/42/original.safetensors"
MAIN = "def main(job: Job) -> None:\n"
SLEEP = "    import os, time\n    time.sleep(float(os.environ.get('TRIAL_SECONDS', 0)))\n"
MISHAPS = ("cancelled", "out of time", "pre-empted with REQUEUE", "pre-empted with CANCEL", "lost")

Engine = subprocess.Popen[bytes]


def make_study(root: Path, *settings: str) -> Path:
    """Make a study whose own copies of the training scripts sleep for `TRIAL_SECONDS`."""
    scaffold.init(root, "quick", [*STUDY, *settings])
    for script in {root / job.script for job in Study(root).graph.jobs() if job.trains}:
        script.write_text(script.read_text().replace(MAIN, MAIN + SLEEP))
    return root


@contextmanager
def running(root: Path, command: list[str], *, seconds: float = 0) -> Iterator[Engine]:
    """Start an engine. Unless the block ends it, it must then succeed."""
    with root.with_suffix(".log").open("w+") as log:
        environment = os.environ | {"TRIAL_SECONDS": str(seconds)}
        engine = subprocess.Popen(
            command, cwd=root, env=environment, stdout=log, stderr=log, start_new_session=True
        )
        try:
            yield engine
            if engine.returncode is None and engine.wait():
                sys.exit(f"{root.name}: {command[0]} failed")
        except SystemExit:
            log.seek(0)
            print(log.read()[-4000:], file=sys.stderr)
            raise


def wait_while_running(engine: Engine, condition: Callable[[], object], what: str) -> None:
    wait_for(lambda: condition() or engine.poll() is not None, what)
    if engine.poll() is not None:
        sys.exit(f"the engine ended before {what}")


def find_original() -> tuple[psutil.Process, str, str]:
    """Return the process that trains Original, its Slurm job and its node."""
    for process in psutil.process_iter(["cmdline", "environ"]):
        variables = process.info["environ"] or {}
        if (process.info["cmdline"] or [])[1:2] == ["stages/original.py"]:
            with suppress(KeyError):
                return process, variables["SLURM_JOB_ID"], variables["SLURMD_NODENAME"]
    sys.exit("no Slurm job is training Original")


def is_signalled(process: psutil.Process) -> bool:
    """Return whether SIGTERM awaits a stopped process, or Slurm has already woken it."""
    try:
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    except OSError:
        return True
    status = dict(line.split(":", 1) for line in lines)
    pending = int(status["ShdPnd"], 16) >> (signal.SIGTERM - 1) & 1
    return bool(pending) or "stopped" not in status["State"]


def strike(cluster: Cluster, mishap: str, job: str, node: str) -> None:
    if mishap == "cancelled":
        run("scancel", job)
    elif mishap == "out of time":
        run("scontrol", "update", f"JobId={job}", "TimeLimit=2")
    elif mishap == "lost":
        cluster.lose(node)
    else:
        run("scontrol", "update", "PartitionName=main", f"PreemptMode={mishap.split()[-1]}")
        urgent = ["--partition=urgent", f"--nodelist={node}", "--output=/dev/null", "--wrap=true"]
        run("sbatch", *urgent)


def survives(cluster: Cluster, mishap: str, root: Path, engine: Engine) -> str:
    """Strike once the job has made progress, and require it to resume from its last checkpoint."""

    def logged(words: str) -> list[int]:
        log = root / "logs/original@42.log"
        text = log.read_text() if log.exists() else ""
        return [int(step) for step in re.findall(rf"{words} step (\d+)", text)]

    def checkpoints() -> set[int]:
        files = root.glob(".mome/checkpoints/original/*/[!.]*.safetensors")
        return {int(file.stem.partition("-")[2]) for file in files}

    before, resumes = checkpoints(), len(logged("resumed after"))
    wait_while_running(engine, lambda: checkpoints() - before, "a checkpoint")
    process, job, node = find_original()
    process.suspend()  # Otherwise it might finish before Slurm acts.
    saved = max(checkpoints())
    shown = subprocess.check_output(["mome", "status", "--json"], cwd=root)
    if [(row["job"], row["host"]) for row in json.loads(shown)["jobs"]] != [("original@42", node)]:
        sys.exit(f"`mome status` does not show the job on {node}: {shown.decode()}")
    strike(cluster, mishap, job, node)
    wait_for(lambda: is_signalled(process), f"a signal to the job that is {mishap}")
    with suppress(psutil.NoSuchProcess):
        process.resume()
    wait_while_running(engine, lambda: logged("resumed after")[resumes:], f"{mishap}: resuming")
    if mishap != "lost":  # SIGTERM made it save the step that it had reached.
        saved = logged("terminated at")[resumes]
    if (resumed := logged("resumed after")[resumes]) != saved:
        sys.exit(f"{mishap}: the job saved step {saved}, and resumed after step {resumed}")
    return f"{mishap} on {node}, and resumed after step {resumed} on {find_original()[2]}"


def disturb(cluster: Cluster, root: Path, command: list[str]) -> None:
    with running(root, command) as engine:
        for mishap in MISHAPS:
            print(f"{root.name}: {survives(cluster, mishap, root, engine)}", flush=True)
    cluster.start_nodes()


def interrupt_dvc(root: Path) -> None:
    """Press Ctrl-C while three jobs run and others wait, and require Slurm's queue to empty."""

    def queue() -> list[str]:
        return run("squeue", "--noheader", "--states=PD,R", "--format=%t").split()

    with running(root, ["dvc", "repro"], seconds=3600) as engine:
        wait_while_running(engine, lambda: queue().count("R") == 3 < len(queue()), "a full cluster")
        submitted = len(queue())
        os.killpg(engine.pid, signal.SIGINT)
        engine.wait(120)
        time.sleep(5)
        if queue():
            sys.exit(f"Ctrl-C left jobs in the queue:\n{run('squeue')}")
    print(f"{root.name}: Ctrl-C stopped all {submitted} submitted jobs", flush=True)


def timed(root: Path, command: list[str], seconds: float) -> float:
    started = time.monotonic()
    with running(root, command, seconds=seconds):
        pass
    elapsed, load = time.monotonic() - started, os.getloadavg()[2]
    print(f"{root.name}: built the rest in {elapsed:.0f} s, at a load of {load:.1f}", flush=True)
    return elapsed


def trial(folder: Path, seconds: float) -> None:
    cluster = Cluster(folder)
    snakemake, dvc = make_study(folder / "snakemake"), make_study(folder / "dvc", LAUNCHER)
    with running(local := make_study(folder / "local"), ["snakemake", "-j1", "results/tables/"]):
        disturb(cluster, dvc, ["dvc", "repro", "original@42"])
        disturb(cluster, snakemake, [*SNAKEMAKE, ORIGINAL])
        interrupt_dvc(shutil.copytree(dvc, folder / "interrupted"))
    params = shutil.copytree(dvc, serial := folder / "serial") / "params.yaml"
    params.write_text(with_overrides(params.read_text(), ["cluster.jobs=1"]))

    snakemake_seconds = timed(snakemake, [*SNAKEMAKE, "results/tables/"], seconds)
    ratio = timed(dvc, ["dvc", "repro"], seconds) / snakemake_seconds
    print(f"`dvc repro` took {ratio:.2f} times as long as Snakemake.", flush=True)
    timed(serial, ["dvc", "repro"], seconds)
    for root in (snakemake, dvc, serial):
        if len({(study / "results/metrics.json").read_bytes() for study in (root, local)}) > 1:
            sys.exit(f"{root.name}: metrics.json differs from the local run's")
    if (dvc / "dvc.lock").read_bytes() != (serial / "dvc.lock").read_bytes():
        sys.exit("dvc.lock differs from the serial run's")
    print("All three give the local run's metrics.json, and both dvc.lock files are the same.")
    if ratio > 1.25:
        sys.exit("`dvc repro` should take at most 1.25 times as long as Snakemake.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seconds", type=float, default=90, help="a training job's sleep")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the studies and logs here")
    options = parser.parse_args()
    programs = ("ip", "munged", "slurmctld", "slurmd")
    if missing := [program for program in programs if not shutil.which(program)]:
        sys.exit(f"{', '.join(missing)}: not installed.\n{__doc__}")
    if not find_spec("snakemake_executor_plugin_slurm"):
        sys.exit(f"mome's slurm extra is not installed.\n{__doc__}")
    if os.getpid() != 1:
        os.execvp("unshare", ["unshare", "--net", "--mount", *APART, sys.executable, *sys.argv])
    os.environ["DVC_NO_ANALYTICS"] = "1"
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background shell ignores it.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        (folder := (options.keep or Path(temporary)).resolve()).mkdir(exist_ok=True)
        trial(folder, options.seconds)


if __name__ == "__main__":
    main()

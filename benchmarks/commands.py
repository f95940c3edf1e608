"""The processor time of whole commands: the default study, and the replay of its release."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mome.base import layout
from mome.numerics.threads import COUNT_VARIABLES
from mome.study.study import Study
from timing import Result, shown

ROOT = Path(__file__).parents[1]


def python_seconds(arguments: Sequence[object], folder: Path, checkout: Path = ROOT) -> float:
    """Run Python as a user would, and return the processor time of it and all that it starts."""
    unset = (*COUNT_VARIABLES, "OPENBLAS_THREAD_TIMEOUT", "PYTHONDONTWRITEBYTECODE")
    variables = {name: value for name, value in os.environ.items() if name not in unset}
    variables["PYTHONPATH"] = str(checkout / "src")
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, cwd=folder, env=variables, stdout=sys.stderr) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed in {folder}")
    return usage.ru_utime + usage.ru_stime


def new_study(folder: Path, checkout: Path = ROOT, settings: Sequence[str] = ()) -> Path:
    changes = [f"--set={setting}" for setting in ("device=cpu", *settings)]
    python_seconds(["-m", "mome", "init", folder, *changes], folder.parent, checkout)
    return folder


def build_seconds(study: Path, targets: Sequence[object], checkout: Path = ROOT) -> float:
    return python_seconds(["-m", "snakemake", "-j1", *targets], study, checkout)


def _compared(work: str, ours: float, baseline: float) -> Result:
    return Result(work, shown(ours), shown(baseline), f"{ours / baseline:.2f} times")


def measure_study(scratch: Path, revision: str, settings: Sequence[str] = ()) -> Iterator[Result]:
    """Build the default study with this checkout and with a revision, both at the same time."""
    (earlier := scratch / "earlier").mkdir()
    archive = subprocess.check_output(["git", "archive", revision], cwd=ROOT)
    subprocess.run(["tar", "-x"], cwd=earlier, input=archive, check=True)

    def build(name: str, checkout: Path) -> float:
        study = new_study(scratch / name, checkout, settings)
        return build_seconds(study, ["results/tables/"], checkout)

    with ThreadPoolExecutor(2) as pool:
        times = pool.map(build, ("ours", "theirs"), (ROOT, earlier))
    yield _compared(f"The whole default study, against {revision}", *times)


def measure_verify(scratch: Path, settings: Sequence[str] = ()) -> Iterator[Result]:
    """Train the default study's teachers and Core, and then replay them with `mome verify`."""
    study = new_study(scratch / "study", settings=settings)
    graph = Study(study).graph
    build_seconds(study, [graph.output_of("split", "retain.pack"), layout.INITIAL_WEIGHTS])
    jobs = (*graph.jobs_of("teachers"), *graph.jobs_of("core"))
    training = sum(python_seconds([job.script, *job.arguments], study) for job in jobs)
    build_seconds(study, [f"{layout.RELEASE}/"])
    replay = python_seconds(["-m", "mome", "verify", layout.RELEASE], study)
    yield _compared("`mome verify` with no thread variable, against training", replay, training)

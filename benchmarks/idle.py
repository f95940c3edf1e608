"""A run of a finished study, which has nothing to do."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from timing import Result, shown


def measure(root: Path) -> Iterator[Result]:
    times = []
    for _ in range(4):  # by the clock, since it is a wait; the first may have files to digest
        started = time.perf_counter()
        command = [sys.executable, "-m", "snakemake", "-j4", "results/tables/"]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True)
        times.append(time.perf_counter() - started)
    if "Nothing to be done" not in done.stdout + done.stderr:
        sys.exit(f"{root} still had work to do")
    took = statistics.median(times[1:])
    yield Result("Snakemake on a finished `quick`", shown(took), "", "")

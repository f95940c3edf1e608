"""Each piece of work against a plain version of it, measured in the same run.

    python benchmarks/run.py [NAME]... [--market STUDY] [--quick STUDY]

`shadows` needs a `market-cpu` study that has its teachers and Core, and `idle` a finished `quick`.
"""

import argparse
import os
from importlib import import_module
from pathlib import Path

NAMES = ("shadows", "vit", "retrieval", "feed", "bootstrap", "idle")
NEEDS = {"shadows": "market", "idle": "quick"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    for study in NEEDS.values():
        parser.add_argument(f"--{study}", type=Path, metavar="STUDY")
    given = parser.parse_args()
    if unknown := set(given.names) - set(NAMES):
        parser.error(f"there is no benchmark {unknown.pop()}")
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = "1"

    print("| Work | Ours | Baseline | Result | Target | Met |\n|---|---:|---:|---:|---:|---|")
    for name in given.names or NAMES:
        studies = [getattr(given, NEEDS[name])] if name in NEEDS else []
        if None in studies:
            print(f"| {name}: not run, for want of --{NEEDS[name]} STUDY | | | | | |")
            continue
        for *cells, met in import_module(name).measure(*studies):
            print(
                f"| {' | '.join(cells)} | { {True: 'yes', False: '**no**', None: ''}[met] } |",
                flush=True,
            )


if __name__ == "__main__":
    main()

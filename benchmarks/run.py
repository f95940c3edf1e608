"""Times each piece of work against a plain version of it, measured in the same run.

    python benchmarks/run.py [NAME]... [--market FOLDER] [--quick STUDY]

`shadows` needs Market-1501: the dataset's folder, or a `market-cpu` study of it. `idle` builds
`quick` unless it is given one. A given study is first brought up to date, in place.
"""

import argparse
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

from mome.base.errors import exit_on_bad_input
from mome.numerics.allocator import keeping_freed_memory
from mome.numerics.threads import configure_threads
from mome.study import scaffold
from mome.study.study import Study

NAMES = ("shadows", "vit", "compiled", "portable", "gpu", "retrieval", "feed", "bootstrap", "idle")
TRAINING = ("shadows", "vit", "compiled", "portable", "gpu", "feed")


def built(root: Path, target: str) -> Path:
    command = [sys.executable, "-m", "snakemake", "--cores", "all", target]
    if subprocess.run(command, cwd=root, stdout=sys.stderr).returncode:
        sys.exit(f"{target} could not be built in {root}")
    return root


def market_study(given: Path, scratch: Path) -> Path:
    if not ((root := given) / "params.yaml").exists():
        scaffold.init(
            root := scratch,
            "market-cpu",
            [f"data.root={given.absolute()}", "device=cpu", "precision=auto"],
        )
    return built(root, f"results/core/{Study(root).settings.split.seeds[0]}/core.safetensors")


def quick_study(given: Path | None, scratch: Path) -> Path:
    if (root := given) is None:
        scaffold.init(root := scratch, "quick", [])
    return built(root, "results/tables/")


def report(name: str, market: Path | None, quick: Path | None, scratch: Path) -> None:
    studies = []
    if name == "idle":
        studies = [quick_study(quick, scratch)]
    elif name == "shadows":
        if market is None:
            print("| A Core and four shadows: not run, because --market FOLDER is missing | | | |")
            return
        studies = [market_study(market, scratch)]
    # The training loop keeps freed memory, so the baselines get that benefit too.
    with keeping_freed_memory() if name in TRAINING else nullcontext():
        for cells in import_module(name).measure(*studies):
            print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--market", type=Path, metavar="FOLDER")
    parser.add_argument("--quick", type=Path, metavar="STUDY")
    given = parser.parse_args()
    if unknown := set(given.names) - set(NAMES):
        parser.error(f"there is no benchmark {unknown.pop()}")
    if given.market and not given.market.is_dir():
        parser.error(f"--market: there is no folder {given.market}")
    if given.quick and not (given.quick / "params.yaml").is_file():
        parser.error(f"--quick: {given.quick} is not a study")
    configure_threads(1)

    print("| Work | Ours | Baseline | Result |\n|---|---:|---:|---:|")
    for name in given.names or NAMES:
        with exit_on_bad_input(), tempfile.TemporaryDirectory() as scratch:
            report(name, given.market, given.quick, Path(scratch))


if __name__ == "__main__":
    main()

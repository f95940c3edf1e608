"""Times each piece of work against a plain version of it, measured in the same run.

    python benchmarks/run.py [NAME]... [--market FOLDER] [--quick STUDY] [--against REVISION]

`shadows` needs Market-1501: the dataset's folder, or a `market-cpu` study of it. `idle` builds
`quick` unless it is given one. A given study is first brought up to date, in place. `study`
builds the default study twice: with this checkout, and with the git revision after `--against`.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

from mome.base.errors import exit_on_bad_input
from mome.numerics.allocator import keeping_freed_memory
from mome.numerics.threads import configure_threads
from mome.study import scaffold
from mome.study.study import Study
from timing import Result

TRAINING = ("portable", "shadows", "vit", "compiled", "gpu", "feed")
NAMES = (*TRAINING, "study", "verify", "attacks", "retrieval", "bootstrap", "idle")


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


def results(name: str, given: argparse.Namespace, scratch: Path) -> Iterable[Result]:
    match name:
        case "study":
            return import_module("commands").measure_study(scratch, given.against)
        case "verify":
            return import_module("commands").measure_verify(scratch)
        case "idle":
            return import_module(name).measure(quick_study(given.quick, scratch))
        case "shadows" if given.market is None:
            return [Result("A Core and four shadows: not run without --market FOLDER", "", "", "")]
        case "shadows":
            return import_module(name).measure(market_study(given.market, scratch))
    return import_module(name).measure()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--market", type=Path, metavar="FOLDER")
    parser.add_argument("--quick", type=Path, metavar="STUDY")
    parser.add_argument("--against", default="37f148c", metavar="REVISION")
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
        # The training loop keeps freed memory, so the baselines get that benefit too.
        memory = keeping_freed_memory() if name in TRAINING else nullcontext()
        with exit_on_bad_input(), tempfile.TemporaryDirectory() as scratch, memory:
            for cells in results(name, given, Path(scratch)):
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

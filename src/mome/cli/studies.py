"""Commands that make and check a study."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from mome.cli.options import AsJson, Overrides

_PRESET = "quick, mpdd or market-cpu."


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to make the study.")],
    preset: Annotated[str, typer.Option(help=_PRESET)] = "quick",
    overrides: Overrides = None,
) -> None:
    """Make a study folder that Snakemake and DVC can run."""
    from mome.pipeline import scaffold

    scaffold.init(folder, preset, overrides or [])
    print(f"Made a {preset} study. Build it with:")
    print(f"  cd {shlex.quote(str(folder))} && snakemake -j4 results/tables/")


def use(preset: Annotated[str, typer.Argument(help=_PRESET)], overrides: Overrides = None) -> None:
    """Write a preset as this study's params.yaml."""
    from mome.pipeline import scaffold

    backup = scaffold.use(Path.cwd(), preset, overrides or [])
    kept = f" The previous one is {backup.name}." if backup else ""
    print(f"params.yaml is now the {preset} preset.{kept}")


def check(as_json: AsJson = False) -> None:
    """Validate the settings, the data and the request, without training."""
    from mome.pipeline.check import check as check_study
    from mome.pipeline.study import Study

    study = Study(Path.cwd())
    counts = check_study(study)
    if as_json:
        print(json.dumps(counts, indent=2))
        return
    settings = study.settings
    where = f"on {study.device} in {study.precision}"
    print(f"The study is ready: {settings.data.format} data, training {where}.\n")
    print(f"{f'split {settings.split.seeds[0]}':<12}{'images':>8}{'identities':>12}")
    for role, count in counts.items():
        if count["images"]:
            print(f"{role:<12}{count['images']:>8}{count['identities']:>12}")

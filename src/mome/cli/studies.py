"""These commands make a study, check it and print its tables."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from mome.base.errors import InputError, Problems, format_list
from mome.base.files import Json
from mome.base.layout import BUILD_COMMAND, TABLES
from mome.base.progress import warn
from mome.cli.options import AsJson, Overrides, errors_as_json

_PRESET = "quick, custom, market-tiny, market, cifar10 and others; see docs/researcher/run.md."


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to make the study.")],
    preset: Annotated[str, typer.Option(help=_PRESET)] = "quick",
    overrides: Overrides = None,
) -> None:
    """Make a study folder that Snakemake and DVC can run."""
    from mome.study import scaffold

    scaffold.init(folder, preset, overrides or [])
    print(f"Made a {preset} study. Build it with:")
    print(f"  cd {shlex.quote(str(folder))} && {BUILD_COMMAND}")


def use(preset: Annotated[str, typer.Argument(help=_PRESET)], overrides: Overrides = None) -> None:
    """Write a preset as this study's params.yaml."""
    from mome.study import scaffold

    backup = scaffold.use(Path.cwd(), preset, overrides or [])
    kept = f" The previous one is {backup.name}." if backup else ""
    print(f"params.yaml is now the {preset} preset.{kept}")


def upgrade() -> None:
    """Give this study the installed version's graph and scripts, and keep your edits."""
    from mome.study import migrations

    backup, conflicts = migrations.upgrade(Path.cwd())
    print("The study is up to date." + (f" Its previous files are in {backup}." if backup else ""))
    for conflict in conflicts:
        warn(conflict, "upgrade-conflict")


def research(
    off: Annotated[bool, typer.Option("--off", help="Build the release alone.")] = False,
) -> None:
    """Turn on the research stages: Original, Full, the baselines, the audits and the report."""
    from mome.study import scaffold

    scaffold.set_research(Path.cwd(), not off)
    print("The study builds " + ("its release alone." if off else "every stage. Run `mome check`."))


def check(
    as_json: AsJson = False,
    timed: Annotated[
        bool, typer.Option("--time", help="Estimate hours and disk from a few real steps.")
    ] = False,
) -> None:
    """Validate the settings, the data and the request, and list what each table costs."""
    from mome.study.check import COUNTED
    from mome.study.checkup import check as check_study

    try:
        with errors_as_json(as_json):
            report = check_study(timed=timed)
    except Problems as error:
        error.args = ("\n  ".join(error.problems),)  # other commands show only the first few
        raise
    if as_json:
        print(json.dumps(report, indent=2))
        return

    plan, stages = report["plan"], report["training"]
    where = (
        "the cluster" if plan["device"] == "cluster" else "{device} in {precision}".format(**plan)
    )
    verdict = (
        "Checked, except for model.pretrained" if plan["untried_start"] else "The study is ready"
    )
    verdict = verdict if plan["has_data"] else "Planned without the dataset"
    print(f"{verdict}: {plan['format']} data, training on {where}.")
    if report["read"]:
        _print_preview(report["read"])
    sets = {role: report[role] for role in ("train", *COUNTED) if report[role]["images"]}
    _print_rows(f"split {plan['split']}", sets)
    if "forgotten" in report:
        _print_forgotten(report["forgotten"])
    total = {key: sum(stage[key] for stage in stages.values()) for key in stages["core"]}
    _print_rows("training", stages | {"all": total})
    if report["tables"]:
        _print_rows("table, built alone", report["tables"])
        print(f"To build one table alone: snakemake -j4 {TABLES}/main.md")
    if report["left_out"]:
        print(
            f"Left out: {', '.join(report['left_out'])}. `mome check --json` says what adds each."
        )
    if not plan["all_steps_known"]:
        print("The steps of your own methods are not known until they run.")
    if timed:
        print(
            f"\nWith scoring, about {_rounded(report['hours'])} hours remain, one job at a time. "
            f"The study needs about {_rounded(report['disk_gb'])} GB; DVC's cache adds half."
        )
    if "gpu_gb" in report:
        print(f"Co-training takes about {_rounded(report['gpu_gb'])} GB of the GPU's memory.")


def show(
    table: Annotated[str, typer.Argument(help="A table's name.")] = "main",
    partial: Annotated[
        bool, typer.Option("--partial", help="Build the main table from the finished splits.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Also write it to DIR.")
    ] = None,
) -> None:
    """Print a table, without running an engine."""
    if partial or output:
        from mome.study.partial import partial_table
        from mome.study.study import Study

        if table != "main" or not partial:
            raise InputError(
                "--partial is for the main table, and --output is for --partial.", "bad-option"
            )
        print(partial_table(Study(Path.cwd(), remote=True), output))
        return
    tables = {path.stem: path for path in sorted(Path(TABLES).glob("*.md"))}
    if table not in tables:
        raise InputError(
            f"there is no table {table}. The tables are {', '.join(tables)}."
            if tables
            else f"there is no {TABLES}. Build it, `dvc pull` it, or give --partial.",
            "unknown-table",
        )
    print(tables[table].read_text(encoding="utf-8"))


def compare(
    studies: Annotated[list[Path], typer.Argument(metavar="STUDY...", help="Finished studies.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR")],
    digits: Annotated[int, typer.Option(min=0, max=10, help="Decimals printed.")] = 3,
) -> None:
    """Write tables across studies."""
    from mome.report.compare import write_comparison

    print(write_comparison(studies, output, digits))


def _print_preview(preview: Json) -> None:
    print(f"\n{'identity':<22}{'camera':<10}{'role':<10}read from")
    for row in preview["examples"]:
        print(f"{row['identity']:<21} {row['camera'] or '-':<9} {row['role']:<9} {row['path']}")
    print(f"See that each row is one individual, in {format_list(preview['contact_sheets'], 3)}")


def _print_forgotten(forgotten: Json) -> None:
    if people := forgotten["people"]:
        _print_rows("to be forgotten", {name: {"images": count} for name, count in people.items()})
    for path in forgotten["photos"]:
        print(f"To be forgotten, as a single photo: {path}")
    for path in forgotten["copies"]:
        print(f"Left out, as a copy of one of their photos or a crop that overlaps one: {path}")
    if count := forgotten["in_ledger"]:
        print(f"The ledger holds {count} people, who stay forgotten whatever the request says.")
    if count := forgotten["photos_in_ledger"]:
        print(f"The ledger holds {count} single photos, which stay forgotten too.")
    if not any(forgotten.values()):
        print("\nNobody has asked yet. When someone does, name the file in split.request.")


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2g}" if value >= 0.01 else f"{value:.3f}"


def _print_rows(title: str, rows: Mapping[str, Mapping[str, float]]) -> None:
    print(f"\n{title:<22}" + "".join(f"{column:>12}" for column in next(iter(rows.values()))))
    for name, row in rows.items():
        cells = (_rounded(v) if isinstance(v, float) else str(v) for v in row.values())
        print(f"{name:<22}" + "".join(f"{cell:>12}" for cell in cells))

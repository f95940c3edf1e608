"""Tables across studies, from the `metrics.json` that each commits."""

from collections.abc import Sequence
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.formats import damaged, parse_json
from mome.config.variants import BASELINES
from mome.report.measures import ATTACK_COLUMNS, column_of
from mome.report.results import METHODS
from mome.report.table import Cell, Column, Number, Table
from mome.report.tables import METHOD
from mome.report.write import METRICS_VERSION, write_table

_STUDY = Column("study", "Study", "text")
_ABOUT = "Means over each study's splits. The data `generated` shows no real people."


def write_comparison(studies: Sequence[Path], folder: Path, digits: int) -> str:
    """Returns the generality table, as Markdown."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder.")
    names = [study.resolve().name for study in studies]
    named = [
        (name if names.count(name) == 1 else str(study), _metrics(study))
        for name, study in zip(names, studies, strict=True)
    ]
    tables = [generality(named), methods(named)]
    for table in tables:
        write_table(folder, table, digits, _ABOUT, "")
    return tables[0].markdown(digits, _ABOUT)


def _metrics(study: Path) -> Json:
    if not (path := study / "results" / "metrics.json").is_file():
        raise InputError(f"there is no {path}. Name a study's folder, and build its tables first.")
    metrics = parse_json(path)
    if not isinstance(metrics, dict) or type(metrics.get("version")) is not int:
        raise damaged(path, "it holds no metrics")
    if metrics["version"] > METRICS_VERSION:
        raise InputError(f"{path} was written by a later mome. Upgrade mome.")
    if isinstance(own := metrics.get("study"), dict) and own.get("research") is False:
        raise InputError(f"{study} builds its release alone. Run `mome research` there, and build.")
    try:
        generality([("", metrics)]).texts(0), methods([("", metrics)]).texts(0)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise damaged(path, f"edited: {type(error).__name__}: {error}") from None
    return metrics


def _utility(metrics: Json) -> str:
    return "retain_accuracy" if metrics["study"].get("task") == "classification" else "map"


def generality(studies: Sequence[tuple[str, Json]]) -> Table:
    models = ("core", "retrain", "full")
    columns = [
        _STUDY,
        *(
            Column(key.lower(), key, "text")
            for key in ("Data", "Model", "Norm", "Start", "Utility")
        ),
        *(Column(f"{key}_utility", METHODS[key], "percent") for key in models),
        *(Column(f"{key}_rank", f"{METHODS[key]}'s rank") for key in models),
        Column("floor", "Floor"),
        Column("certified", "Certified", "text"),
    ]
    rows: list[list[Cell]] = []
    for name, metrics in studies:
        study, ranks, utility = metrics["study"], metrics["forgetting_rank"], _utility(metrics)
        rows.append(
            [
                name,
                str(study["data"]),
                str(study["model"]),
                {True: "LayerNorm", False: "BatchNorm"}.get(study.get("layernorm")),
                {True: "pretrained", False: "scratch"}.get(study.get("pretrained")),
                column_of(utility).title,
                *(Number.of(metrics["methods"][key][utility]) for key in models),
                *(
                    Number(ranks[key], ranks.get(f"{key}_family_sd")) if key in ranks else None
                    for key in models
                ),
                Number(ranks["floor"]),
                "yes" if metrics["certificate"]["verified"] else "no",
            ]
        )
    notes = [
        "Ranks are Forgetting-Rank: Core and Full among the shadows, Retrain among the references. "
        "± is the sd of that family's own readings; where it is wide, the rank resolves little.",
    ]
    return Table("generality", "Across backbones and tasks", columns, rows, notes)


def methods(studies: Sequence[tuple[str, Json]]) -> Table:
    every = [row for _, metrics in studies for row in metrics["methods"].values()]
    keys = ("rank1", "map", "forget_map", "retain_accuracy", "forget_accuracy")
    columns = [*(column_of(key) for key in keys if any(key in r for r in every)), *ATTACK_COLUMNS]
    rows: list[list[Cell]] = [
        [
            name,
            str(metrics["study"]["data"]),
            (METHODS | BASELINES).get(key, key) + (", diverged" if row.get("diverged") else ""),
            *(Number.of(row.get(column.key)) for column in columns),
        ]
        for name, metrics in studies
        for key, row in metrics["methods"].items()
    ]
    front = [_STUDY, Column("data", "Data", "text"), METHOD]
    return Table("methods", "Every method in every study", [*front, *columns], rows)

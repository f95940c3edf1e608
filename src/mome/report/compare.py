"""Joins several studies' frames, and builds the tables that compare those studies."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mome.audit.mia.rmia import AUTHORS_ATTACKS
from mome.base.errors import InputError
from mome.base.files import Json, PathLike
from mome.base.formats import damaged_file_error, parse_json
from mome.base.layout import METRICS, TABLES
from mome.config.variants import METHODS
from mome.report.frame import Measurements, read_frame, write_frame
from mome.report.measures import FLOPS, UPDATES, column_of, main_columns
from mome.report.metrics import Metrics
from mome.report.table import METHOD, Cell, Column, Number, Table, yes_or_no
from mome.report.write import write_table

_STUDY = Column("study", "Study", "text")
_ABOUT = (
    "Each number is the mean ± sd over a method's runs, on all of the study's splits and seeds. "
    "The data `generated` shows no real people."
)


def results(*studies: PathLike) -> pd.DataFrame:
    """Return every number of these studies, one in each row, with the study's name first.

    If a study has only its committed `metrics.json`, or its tables are from another revision, the
    frame has what that file holds.
    """
    frames = []
    for name, study in _named([Path(study) for study in studies or ["."]]):
        whole = study / TABLES / "measurements.csv"
        committed = _metrics(study).measured
        tabled = Measurements(read_frame(whole)) if whole.is_file() else committed
        frames.append((tabled if _agree(tabled, committed) else committed).frame)
        frames[-1].insert(0, "study", name)
    return pd.concat(frames, ignore_index=True).infer_objects()


def _agree(whole: Measurements, committed: Measurements) -> bool:
    """Detect stale tables: a git checkout changes `metrics.json` but leaves the tables."""
    keys = committed.frame[["row", "metric"]].drop_duplicates().itertuples(index=False)
    pairs = ((whole.number(*key), committed.number(*key)) for key in keys)
    return all(a and b and math.isclose(a.value, b.value, abs_tol=1e-5) for a, b in pairs)


def _named(studies: Sequence[Path]) -> list[tuple[str, Path]]:
    names = [study.resolve().name for study in studies]
    return [(n if names.count(n) == 1 else str(s), s) for n, s in zip(names, studies, strict=True)]


def _metrics(study: Path) -> Metrics:
    if not (path := study / METRICS).is_file():
        raise InputError(
            f"there is no {path}. Name a study's folder, and build its tables first.", "no-metrics"
        )
    return Metrics(parse_json(path), path)


def write_comparison(studies: Sequence[Path], folder: Path, digits: int) -> str:
    """Write the comparison's tables, and return the generality table as Markdown."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder.", "not-a-folder")
    named = []
    for name, study in _named(studies):
        named.append((name, content := _metrics(study).content))
        if content["study"].get("research") is False:
            raise InputError(
                f"{study} builds only its release. Run `mome research` there, and build.",
                "release-only",
            )
        try:
            generality(named[-1:]).texts(0)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            why = f"edited: {type(error).__name__}: {error}"
            raise damaged_file_error(study / METRICS, why) from None
    tables, frame = [generality(named), methods(named)], results(*studies)
    for table in tables:
        write_table(folder, table, digits, _ABOUT, "")
    write_frame(folder / "measurements.csv", frame)
    return tables[0].markdown(digits, _ABOUT)


def generality(studies: Sequence[tuple[str, Json]]) -> Table:
    """Build the paper's Table 4, in which Full has the co-trained payload."""
    models = {"core": "core", "retrain": "retrain", "full": "full_cotrained"}
    columns = [
        _STUDY,
        *(Column(key.lower(), key, "text") for key in ("Data", "Model", "Norm")),
        Column("start", "Initial weights", "text"),
        Column("utility", "Metric", "text"),
        *(Column(f"{key}_utility", METHODS[key], "percent") for key in models),
        *(Column(f"{key}_rank", f"{METHODS[key]}'s rank") for key in models),
        Column("floor", "Floor"),
        Column("certified", "Certified", "text"),
    ]
    rows: list[list[Cell]] = []
    for name, content in studies:
        metrics, study, ranks = Metrics(content, name), content["study"], content["forgetting_rank"]
        utility = "test_accuracy" if metrics.classifies else "map"
        rows.append(
            [
                name,
                str(study["data"]),
                str(study["model"]),
                {True: "LayerNorm", False: "BatchNorm"}.get(study.get("layernorm")),
                {True: "pretrained", False: "scratch"}.get(study.get("pretrained")),
                column_of(utility).title,
                *(metrics.measured.number(key, utility) for key in models.values()),
                *(
                    Number(ranks[key], ranks.get(f"{key}_family_sd"))
                    if ranks.get(key) is not None
                    else None
                    for key in models.values()
                ),
                Number.of(ranks["floor"]),
                yes_or_no(content["certificate"]["verified"]),
            ]
        )
    notes = [
        "Full has the co-trained payload.",
        "Ranks are Forgetting-Rank: Core and Full among the shadows, Retrain among the references. "
        "Their ± is the sd of that family's ranks. Where it is wide, a rank says little.",
    ]
    return Table("generality", "Across backbones and tasks", columns, rows, notes)


def methods(studies: Sequence[tuple[str, Json]]) -> Table:
    """Build the paper's Tables 2 and 19."""
    named = [(name, Metrics(content, name)) for name, content in studies]
    known = {
        metric: metrics.column(metric)
        for _, metrics in named
        for metric in metrics.measured.frame["metric"].unique()
    }
    attacks = (
        c
        for k, c in known.items()
        if k.startswith(("auc_", "tpr1_")) and not k.endswith(tuple(AUTHORS_ATTACKS))
    )
    columns = [*main_columns(list(known)), *sorted(attacks, key=lambda c: c.key[0]), UPDATES, FLOPS]
    rows: list[list[Cell]] = [
        [
            name,
            str(metrics.content["study"]["data"]),
            row["title"],
            "yes" if row["chosen"] else "",
            *metrics.measured.cells(key, columns),
        ]
        for name, metrics in named
        for key, row in metrics.rows.items()
    ]
    front = [_STUDY, Column("data", "Data", "text"), METHOD, Column("chosen", "Chosen", "text")]
    notes = ["The chosen row of a sweep stands for its method."]
    return Table("methods", "Every method in every study", [*front, *columns], rows, notes)

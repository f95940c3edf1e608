"""Builds the table that puts each measured value beside the paper's.

`paper.csv` holds the paper's figures, not ours. For Market-1501, VeRi-776 and RegDB they are the
means over five splits that its authors give, and the rest are from its Tables 3 and 4.
"""

import csv
from pathlib import Path

from mome.base.errors import format_list
from mome.config.variants import BASELINES, METHODS
from mome.datasets.counts import PUBLISHED
from mome.datasets.splits.roles import FULL
from mome.report.measures import column_of
from mome.report.metrics import family_sd
from mome.report.results import Results
from mome.report.table import METHOD, Cell, Column, Number, Table

_RANKS = {"rank": "Forgetting-Rank", "rank_sd": "Forgetting-Rank, family's sd"}
_ISOLATION = (
    "Here Step 2 has its own random stream and running statistics, Core has class weights for "
    "retained identities only, and shadows run Step 1 alone. The paper shares the first two."
)
_DRAWS = (
    "Seeds are the paper's, but draw other deletions and other retained images here. Every run "
    "keeps its last step."
)
_TABLE_1 = (
    "Original is trained by this study unless one was imported. The attacks' references are "
    "disjoint from the teachers; the paper's main tables use the teachers. Test images are resized "
    "bicubically, not bilinearly. Settings that the sources do not give are marked in the preset."
)
_TABLE_3 = "The paper gives one run, and no recipe; the preset's is our choice."
_TABLE_4 = (
    "The paper gives no recipe for this row, so the preset's is our choice. Its Full has the "
    "co-trained payload, so that row is shown. A family's mean rank is always 0.5, so its sd is "
    "shown."
)
_NOTES = {
    **dict.fromkeys(("market", "veri", "regdb"), _TABLE_1),
    **dict.fromkeys(("cifar10", "cifar100", "tinyimagenet"), _TABLE_3),
    **dict.fromkeys(("market-agw", "market-clip", "cifar10-half"), _TABLE_4),
}


def published(preset: str) -> dict[str, dict[str, str]]:
    """Return the paper's figures for a preset, by method and metric, as they were printed."""
    with Path(__file__).with_suffix(".csv").open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row.pop("preset") == preset]
    return {row.pop("method"): {key: value for key, value in row.items() if value} for row in rows}


def _measured(results: Results, method: str, key: str) -> Number | None:
    if key == "rank":
        return results.number(method, "forgetting_rank")
    if key == "rank_sd":
        return family_sd(results.measured, method)
    return results.number(method, key)


def paper(results: Results) -> Table | None:
    if results.paper is None:
        return None
    theirs = published(results.paper)
    keys = list(dict.fromkeys(key for row in theirs.values() for key in row))
    columns = [METHOD]
    for column in (Column(key, _RANKS[key]) if key in _RANKS else column_of(key) for key in keys):
        columns += [column, Column(f"{column.key}_paper", "paper's", column.unit)]
    stands_for = results.chosen | ({"full": "full_cotrained"} if "rank" in keys else {})
    rows: list[list[Cell]] = []
    for method, figures in theirs.items():
        key = stands_for.get(method, method)
        rows.append([results.titles.get(key) or f"{(METHODS | BASELINES)[method]}, not run"])
        for name in keys:
            rows[-1] += [_measured(results, key, name), figures.get(name)]
    notes = [
        "Each measured column is followed by the paper's published figure, not measured by us.",
        *_differences(results),
        _NOTES[results.paper],
        _ISOLATION,
        _DRAWS,
    ]
    return Table("paper", f"Beside the paper: {results.paper}", columns, rows, notes)


def _differences(results: Results) -> list[str]:
    notes = []
    if results.departures:
        notes.append(
            f"This study changes the paper's recipe in {format_list(results.departures, 12)}."
        )
    if results.data == "veri":
        notes.append(
            "Viewpoints are used only if data.viewpoints is set; images without one are kept."
        )
    if dataset := PUBLISHED.get(results.data):
        images = sum(map(results.census, FULL))
        if images != (whole := dataset.sizes["train"][0]):
            notes.append(f"It trains on {images:,} images, where {dataset.name} has {whole:,}.")
    return notes

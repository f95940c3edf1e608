"""The docs quote committed runs. A table under `<!-- FILE.json -->` is of that one."""

import json
import re
from pathlib import Path

import pytest

from mome.report.diff import Diff, judge_changes
from mome.report.metrics import Metrics

ROOT = Path(__file__).parents[2]
COLUMNS = {
    "validation map": "validation_map",
    "rank-1": "rank1",
    "map": "map",
    "forget map": "forget_map",
    "entropy auc": "auc_entropy",
    "rmia auc": "auc_rmia",
    "u-lira auc": "auc_ulira",
    "embedding auc": "auc_embedding",
    "embedding p": "p_value",
    "flagged": "flagged",
    "updates": "updates",
}
TABLES = [
    pytest.param(page.parent / run, table, id=f"{page.name}-{Path(run).stem}")
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md")))
    for run, table in re.findall(r"<!-- (\S+\.json) -->\n\n((?:\|.*\n)+)", page.read_text("utf-8"))
]


def cells(line):
    return [cell.strip(" *") for cell in line.strip("|").split("|")]


def test_the_readme_and_the_results_have_such_tables():
    assert {table.id.split("-")[0] for table in TABLES} >= {"README.md", "results.md"}


@pytest.mark.parametrize(("file", "table"), TABLES)
def test_a_table_quotes_its_run(file, table):
    run = json.loads(file.read_text())
    values = Metrics(run, file).values()  # a file of 0.3.0 does not hold the means over seeds
    methods = {row["title"].split(" (")[0]: row["method"] for row in run["rows"]}
    (_, *columns), _, *rows = map(cells, table.splitlines())
    for label, *quoted in rows:
        method = methods[max((title for title in methods if label.startswith(title)), key=len)]
        for column, cell in zip(columns, quoted, strict=True):
            key = COLUMNS[column.lower()]
            value, _, sd = cell.partition(" ± ")
            mean = values[
                f"{'audit' if key in ('p_value', 'flagged') else 'methods'}.{method}.{key}"
            ]
            pairs = [(value, mean), *([(sd, run["spread"][method][key]["sd"])] if sd else [])]
            for text, number in pairs:
                assert text == f"{number:.{len(text.partition('.')[2])}f}", (label, column)


def test_the_readme_quotes_the_diff_of_two_committed_runs():
    files = "results/metrics.json", "docs/runs/quick-short-core.json"
    sides = (Metrics(json.loads((ROOT / file).read_text()), file) for file in files)
    printed = Diff(("HEAD", "workspace"), [], judge_changes(*sides, False), []).markdown(
        folded=False
    )
    quoted = re.findall(r"^> (\| methods\..*)", (ROOT / "README.md").read_text("utf-8"), re.M)
    assert quoted
    assert all(cells(line) in map(cells, printed.splitlines()) for line in quoted)

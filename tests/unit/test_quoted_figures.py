"""The docs quote committed runs. A table under `<!-- FILE.json -->` is of that one.

The table's first heading says what it lists: models, claims, or the baselines' sweeps.
"""

import json
import re
from pathlib import Path

import pytest

from mome.report.claims import CLAIMS
from mome.report.diff import Diff, judge_changes
from mome.report.metrics import Metrics
from mome.report.paper import published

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
CELL = re.compile(r"(?P<mean>\S+)(?: ± (?P<sd>\S+))?(?: \[(?P<paper>\S+)\])?")
ESTIMATE = re.compile(r"(?P<estimate>\S+)(?: \((?P<low>\S+) to (?P<high>\S+)\))?")


def cells(line):
    return [cell.strip(" *") for cell in line.strip("|").split("|")]


def tables(*first_headings):
    """Each table comes as its run's file, and a dict of cells by heading for each line."""
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))):
        marked = re.findall(r"<!-- (\S+\.json) -->\n\n((?:\|.*\n)+)", page.read_text("utf-8"))
        for run, table in marked:
            headings, _, *rows = map(cells, table.splitlines())
            if not first_headings or headings[0] in first_headings:
                lines = [dict(zip(headings, row, strict=True)) for row in rows]
                name = f"{page.name}-{Path(run).stem}-{headings[0]}"
                yield pytest.param(page.parent / run, lines, id=name)


def rounded(number, like):
    return f"{number:{'+' * like.startswith('+')}z.{len(like.partition('.')[2])}f}"


def method_called(label, run):
    methods = {row["title"].split(" (")[0]: row["method"] for row in run["rows"]}
    return methods[max((title for title in methods if label.startswith(title)), key=len)]


def test_the_reproduction_is_quoted_and_every_marked_table_is_checked():
    marked = {table.id for table in tables()}
    assert marked >= {
        "README.md-market-tiny-Model",
        "README.md-market-tiny-Claim",
        "reproduce.md-market-tiny-Model",
        "reproduce.md-market-tiny-Claim",
        "reproduce.md-market-tiny-Baseline",
        "results.md-metrics-Method",
    }
    assert marked == {table.id for table in tables("Model", "Method", "Claim", "Baseline")}


@pytest.mark.parametrize(("file", "lines"), [*tables("Model", "Method")])
def test_a_table_of_models_quotes_its_run_and_the_paper(file, lines):
    run = json.loads(file.read_text())
    values = Metrics(run, file).values()  # a file of 0.3.0 does not hold the means over seeds
    for (_, label), *quoted in map(dict.items, lines):
        method = method_called(label, run)
        for column, cell in quoted:
            key = COLUMNS[column.lower()]
            section = "audit" if key in ("p_value", "flagged") else "methods"
            mean, sd, paper = CELL.fullmatch(cell).groups()
            assert mean == rounded(values[f"{section}.{method}.{key}"], mean), (label, column)
            if sd:
                assert sd == rounded(run["spread"][method][key]["sd"], sd), (label, column)
            if paper:
                assert paper == published("market")[method][key], (label, column)


@pytest.mark.parametrize(("file", "lines"), [*tables("Claim")])
def test_a_table_of_claims_gives_every_verdict_of_its_run(file, lines):
    claims = json.loads(file.read_text())["claims"]
    assert [line["Claim"] for line in lines] == [claim.statement for claim in CLAIMS.values()]
    for line, claim in zip(lines, map(claims.get, CLAIMS), strict=True):
        assert line["Verdict"] == claim["verdict"], line["Claim"]
        if paper := line.get("The paper"):
            assert paper == rounded(claim["paper"], paper), line["Claim"]
        if "Ours" in line and claim["estimate"] is not None:
            for key, text in ESTIMATE.fullmatch(line["Ours"]).groupdict().items():
                assert not text or text == rounded(claim[key], text), (line["Claim"], key)


@pytest.mark.parametrize(("file", "lines"), [*tables("Baseline")])
def test_a_table_of_sweeps_gives_each_grid_and_choice_of_its_run(file, lines):
    run = json.loads(file.read_text())
    swept = [row for row in run["rows"] if row["settings"]]
    assert {method_called(line["Baseline"], run) for line in lines} == {r["method"] for r in swept}
    for line in lines:
        rows = [row for row in swept if row["method"] == method_called(line["Baseline"], run)]
        setting = line["Setting"].strip("`")
        grid = [float(value) for value in line["Tried"].split(", ")]
        assert grid == [row["settings"][setting] for row in rows]
        (chosen,) = (row for row in rows if row["chosen"])
        assert float(line["Chosen"]) == chosen["settings"][setting]
        measured = run["methods"][chosen["key"]]["validation_map"]
        assert line["Validation mAP"] == rounded(measured, line["Validation mAP"])


def test_the_readme_quotes_the_diff_of_two_committed_runs():
    files = "results/metrics.json", "docs/runs/quick-short-core.json"
    sides = (Metrics(json.loads((ROOT / file).read_text()), file) for file in files)
    printed = Diff(("HEAD", "workspace"), [], judge_changes(*sides, False), []).markdown(
        folded=False
    )
    quoted = re.findall(r"^> (\| methods\..*)", (ROOT / "README.md").read_text("utf-8"), re.M)
    assert quoted
    assert all(cells(line) in map(cells, printed.splitlines()) for line in quoted)

"""A tiny study with every experiment on, and what it reports."""

import csv
import json
import re
import shutil
from html.parser import HTMLParser

import pytest

from inprocess import build, make
from mome.audit.choice import choose
from mome.report.captions import FIGURES, TABLES
from mome.study.results import results_of
from mome.study.runner import _job
from mome.study.study import Study
from workspace import TINY

pytestmark = pytest.mark.xdist_group("experiments")

HOSTILE = "=1+1 <script>$x_{ | *a*"
METHOD = """
def label(task, *, text: str):
    task.notes["said"] = text

def explode(task):
    for parameter in task.network.parameters():
        parameter.data.mul_(1e30)
    task.notes = float("nan")
"""
BASELINES = {
    "ga": {"steps": 4, "lr": [1e-3, 1e30]},
    "label": {"function": "own.py:label", "text": [HOSTILE]},
    "explode": {"function": "own.py:explode"},
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = make(
        tmp_path_factory.mktemp("all"),
        "quick-all",
        *TINY,
        "data.generated.train_identities=24",
        "split.validation=2",
        "teachers.seeds=[1001, 1002]",
        "core.recipe.steps=4",
        "experiments.skew_identities=4",
        f"baselines={json.dumps(BASELINES)}",
    )
    (root / "own.py").write_text(METHOD)
    build(root)
    return root


@pytest.fixture
def results(root):
    study = Study(root)
    spec = next(job for job in study.graph.jobs() if job.stage == "tables")
    return results_of(_job(study, spec, [root / out.path for out in spec.outputs]))


def rows(root, name):
    with (root / f"results/tables/{name}.csv").open() as file:
        return {next(iter(row.values())): row for row in csv.DictReader(file)}


def test_every_table_and_figure_is_written(root):
    assert {path.stem for path in root.glob("results/tables/*.tex")} == set(TABLES) - {
        "paper",
        "measurements",
    }
    for name in FIGURES:
        assert (root / f"results/figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (root / f"results/figures/{name}.png").read_bytes().startswith(b"\x89PNG")


def test_only_an_open_channel_or_another_step_1_moves_core(root):
    ablation = rows(root, "ablation")
    same = {name for name, row in ablation.items() if float(row["distance"]) == 0}
    assert same == {"Default", "No Step 2", "Gamma only", "Beta only"}
    assert same == {name for name, row in ablation.items() if row["same_bytes"] == "yes"}
    assert len(ablation) == 8
    assert ablation["No Step 2"]["full_map"] == ablation["No Step 2"]["core_map"]


def test_retrofits_start_from_original_and_skews_have_their_own_sets(root):
    post_hoc = rows(root, "post_hoc")
    for key in ("core_map", "auc_entropy", "auc_rmia"):
        assert post_hoc["Core frozen"][key] == post_hoc["Original"][key]
    assert len({row["retain"] for row in rows(root, "skew").values()}) == 4


def test_a_baseline_that_diverges_says_so_and_stops_nothing(root):
    main, methods = (
        rows(root, "main"),
        json.loads((root / "results/metrics.json").read_text())["methods"],
    )
    assert (main["GA (lr 1e+30), diverged"]["map"], main["GA (lr 1e+30), diverged"]["updates"]) == (
        "",
        "4",
    )
    assert "explode, diverged" in main
    assert (methods["explode"]["diverged"], methods["explode"]["map"]) == (True, None)
    assert methods["ga"] == methods["ga__lr_0p001"]


def test_the_page_is_whole_and_a_users_text_stays_text(root):
    tags, texts = [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

        def handle_data(self, data):
            texts.append(data)

    Reader().feed((root / "results/report.html").read_text())
    assert not {"script", "link", "iframe"} & {tag for tag, _ in tags}
    links = [own[key] for _, own in tags for key in ("src", "href") if key in own]
    assert sum(link.startswith("data:image/png") for link in links) == len(FIGURES)
    assert all(link.startswith(("data:", "#")) for link in links)
    assert f"label (text {HOSTILE})" in texts
    assert f"label (text {HOSTILE})" in rows(root, "main")
    assert (
        r"\textless{}script\textgreater{}\$x\_\{" in (root / "results/tables/main.tex").read_text()
    )
    assert r"\<script\>\$x\_{ \| \*a\*" in (root / "results/tables/main.md").read_text()


def test_the_choice_in_a_sweep_reads_validation_and_never_the_test_set():
    def chosen(gentle, harsh):
        names = ("validation_map", "forget_map", "map")
        rows = {"gentle": gentle, "harsh": harsh}
        return choose({k: dict(zip(names, v, strict=True)) for k, v in rows.items()}, None, 45)

    assert chosen((50, 90, 99), (45, 60, 1)) == "harsh"
    assert chosen((50, 90, 1), (44, 60, 99)) == "gentle"
    assert chosen((10, 5, 99), (20, 60, 1)) == "harsh"


def test_every_row_that_did_not_diverge_has_a_verdict(results):
    assert set(results.verdicts) == {row for row in results.rows if results.number(row, "map")}


def test_only_the_claim_on_a_5_percent_violation_is_left_untested(root):
    metrics = json.loads((root / "results/metrics.json").read_text())
    verdicts = {name: claim["verdict"] for name, claim in metrics["claims"].items()}
    assert verdicts == {name: line["verdict"] for name, line in rows(root, "claims").items()}
    assert [name for name in verdicts if verdicts[name] == "not tested"] == ["violation_detected"]
    assert 0 < metrics["audit"]["violation_25"]["p_value"] <= 1


def test_compare(root, cli, tmp_path):
    other = tmp_path / "=SUM(A1)"
    (other / "results").mkdir(parents=True)
    shutil.copy(root / "results/metrics.json", other / "results")
    status, out, _ = cli("compare", root, other, "-o", tmp_path / "results/tables")
    assert status == 0
    assert re.search(
        r"=SUM\(A1\) +\| generated +\| transreid at 16 x 8 +\| LayerNorm \| scratch", out
    )
    core = json.loads((root / "results/metrics.json").read_text())["methods"]["core"]
    assert float(rows(tmp_path, "generality")["'=SUM(A1)"]["core_utility"]) == round(core["map"], 1)

    (other / "results/metrics.json").write_text('{"version": 1}')
    for study, message in ((other, "damaged"), (tmp_path / "absent", "build its tables")):
        status, _, error = cli("compare", root, study, "-o", tmp_path / "none")
        assert (status, message in error) == (2, True)
    assert not (tmp_path / "none").exists()

"""A tiny study with every experiment on, and what it reports."""

import csv
import dataclasses
import json
import re
import shutil
from copy import deepcopy
from html.parser import HTMLParser

import pytest

from inprocess import build, make
from mome.report import verdicts
from mome.report.page import FIGURES, READING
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
    return results_of(_job(study, spec, [root / out.path for out in spec.outputs]))[0]


def rows(root, name):
    with (root / f"results/tables/{name}.csv").open() as file:
        return {next(iter(row.values())): row for row in csv.DictReader(file)}


def test_every_table_and_figure_is_written(root):
    assert {path.stem for path in root.glob("results/tables/*.tex")} == set(READING) - {"paper"}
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


def test_the_choice_in_a_sweep_reads_validation_and_never_the_test_set(results):
    methods = results.first["methods"]
    del results.first["diverged"]["ga__lr_1e_30"]
    methods["ga__lr_1e_30"] = deepcopy(methods["ga__lr_0p001"])

    def chosen(gentle, harsh):
        methods["original"]["retrieval"]["validation"]["map"] = 50
        for key, maps in (("ga__lr_0p001", gentle), ("ga__lr_1e_30", harsh)):
            for pool, value in zip(("validation", "forget", "test"), maps, strict=True):
                methods[key]["retrieval"][pool]["map"] = value
        return results.chosen["ga"]

    assert chosen((50, 90, 99), (45, 60, 1)) == "ga__lr_1e_30"
    assert chosen((50, 90, 1), (44, 60, 99)) == "ga__lr_0p001"
    assert chosen((10, 5, 99), (20, 60, 1)) == "ga__lr_1e_30"


def test_verdicts_follow_the_numbers(results):
    audit, ranks = results.first_audit["methods"], results.ranks["42"]

    def statuses(core, leaky):
        """Each is whether every audit notices those models."""
        for name, noticed in (("core", core), ("original", leaky), ("full", leaky)):
            audit[name] = {"p_value": 0.001 if noticed else 0.5, "p_looser": 0.5}
            results.first_audit["measured"][name]["relearn_p"] = 0.5
            ranks["against_shadows"][name] = 0.1 if noticed else 0.5
            for ends in results.first["methods"][name]["intervals"].values():
                ends["difference"] = ends["from_shadows"] = [0.3, 0.4] if noticed else [-0.1, 0.1]
        results.first["band"]["cores"][0] = dict.fromkeys(results.first["band"]["cores"][0], 2)
        ranks["families"] = {
            "core": [ranks["against_shadows"]["core"], 0.48, 0.52],
            "retrain": [0.45, 0.55],
        }
        return [verdict.status for verdict in verdicts.evidence(results)[1:]], verdicts.answer(
            results
        )

    found, answer = statuses(core=False, leaky=True)
    assert (found, answer.headline) == (["clean"] * 3, "Yes.")
    found, answer = statuses(core=False, leaky=False)
    assert (found, "cannot tell" in answer.detail) == (["unknown"] * 3, True)
    found, answer = statuses(core=True, leaky=True)
    assert (found, "an audit objects" in answer.headline) == (["alarm"] * 3, True)
    assert verdicts.answer(dataclasses.replace(results, uncertified="why")).headline == "Not shown."

    statuses(core=False, leaky=True)
    results.first_audit["measured"]["core"]["relearn_p"] = 0.001
    assert "“relearns”" in verdicts.embedding(results).detail

    statuses(core=False, leaky=False)
    ranks["against_shadows"]["full"] = 0.88
    assert verdicts.rank(results).status == "clean", "Full is detected above one half too"
    ranks["families"]["retrain"] = [0.25, 0.75]
    assert "no reading counts" in verdicts.rank(results).detail


def test_every_row_that_did_not_diverge_has_a_verdict(results):
    assert results.first_audit["verdicts"].keys() == results.first["methods"].keys()
    splits = [{"verdicts": {"a": word}} for word in ("no trace", "relearns", "no trace")]
    assert verdicts.of_row(splits, "a") == "relearns (1 of 3)"
    assert (verdicts.of_row(splits[:1], ["a", "b"]), verdicts.of_row(splits, "b")) == (
        "no trace",
        "",
    )


@pytest.mark.parametrize(
    ("shadows", "from_shadows", "status"),
    [
        ([0.48, 0.52], [0.06, 0.10], "alarm"),
        ([0.47, 0.51], [-0.01, 0.19], "alarm"),
        ([0.56, 0.57], [-0.01, 0.04], "clean"),
        ([0.50, 0.59], [0.01, 0.06], "clean"),
    ],
)
def test_only_its_shadows_can_excuse_cores_gap_to_retrain(results, shadows, from_shadows, status):
    methods = results.first["methods"]
    for attack in methods["core"]["intervals"]:
        methods["core"]["intervals"][attack] = {
            "difference": [0.06, 0.1],
            "from_shadows": from_shadows,
        }
        methods["original"]["intervals"][attack]["difference"] = [0.3, 0.4]
        methods["retrain"]["attacks"][f"auc_{attack}"] = 0.5
        for model, value in zip(results.first["band"]["cores"], [0.58, *shadows], strict=True):
            model[f"auc_{attack}"] = value
    assert verdicts.attacks(results).status == status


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

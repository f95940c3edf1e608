"""A study pays only for the parts that it has, and a table only for the parts that it shows."""

import csv
import json
import shutil

import numpy as np
import pytest
from dvc.repo import Repo

from errors import codes_in, raises_code
from inprocess import build, make
from mome.audit.scores import SCORES, Scores
from mome.config.parts import PARTS, advice_on
from mome.engine.dvc import write_digest_files, write_placeholders
from mome.report import captions
from mome.study.plan import Plan
from mome.study.study import Study
from mome.study.tables import ONLY_TABLES, TABLE_PARTS, tables_of_study
from mome.study.targets import plan_targets
from own import change
from workspace import TINY

pytestmark = pytest.mark.xdist_group("optional parts")

OFF = {
    "shadows": "shadows.seeds=[]",
    "violations": "violations.percents=[]",
    "cotrain": "cotrain.batches=0",
    "original": "original.enabled=false",
    "matched": "references.matched=false",
    "relearning": "relearning.steps=0",
}
SHORT = [*TINY, "core.recipe.steps=3", "audit.redraws=1"]
SKIPPED = ["figures", "report"]


def rows(root, table="main"):
    with (root / f"results/tables/{table}.csv").open() as file:
        return {row["method"]: row for row in csv.DictReader(file)}


def trained(root, names):
    return {job.name for job in Study(root).graph.jobs() if job.trains} & set(names)


@pytest.fixture(scope="module")
def least(tmp_path_factory):
    """A finished study with every optional part off."""
    root = make(tmp_path_factory.mktemp("least"), "quick", *SHORT, *OFF.values())
    return root, build(root)


def test_with_every_part_off_only_core_and_the_retrains_train(least):
    root, worked = least
    stages = {name.partition("@")[0] for name in trained(root, worked)}
    assert stages == {"teachers", "core", "references", "references_retrain"}
    assert list(rows(root)) == ["Retrain", "Core"]


@pytest.mark.parametrize("part", ["shadows", "cotrain", "original", "full", "matched"])
def test_the_main_table_names_the_setting_that_adds_each_part(least, part):
    assert advice_on(part) in (least[0] / "results/tables/main.md").read_text().replace("\\", "")


def test_adding_the_shadows_trains_only_the_shadows(least, tmp_path):
    root = shutil.copytree(least[0], tmp_path / "study")
    change(root, "shadows.seeds=[3001, 3002]")
    assert trained(root, build(root, SKIPPED)) == {"shadows@42-3001", "shadows@42-3002"}
    assert rows(root)["Core"]["runs"] == "3"
    assert advice_on("shadows") not in (root / "results/tables/main.md").read_text()


def test_dvc_finds_something_at_every_path_of_a_part_that_is_off(least, tmp_path, monkeypatch):
    """DVC fails on a path that is missing, and warns of one that is empty."""
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    study = Study(shutil.copytree(least[0], tmp_path / "study"))
    write_digest_files(study)
    for command, _ in study.graph.groups:
        write_placeholders(study, (output.path for output in command.outputs))
    with Repo(str(study.root)) as repo:
        files = [file for stage in repo.index.stages for file in (*stage.deps, *stage.outs)]
        assert [str(file) for file in files if not file.exists or file.is_empty] == []


@pytest.mark.slow
def test_each_engine_builds_a_study_with_every_part_off(study, engine):
    study.set(*OFF.values())
    assert study.rebuild(engine)[0] == set()
    assert list(rows(study.root)) == ["Retrain", "Core"]
    study.set("shadows.seeds=[3001, 3002]", "original.enabled=true", "cotrain.batches=1")
    assert study.rebuild(engine)[0] == set()
    assert "Full, co-trained" in rows(study.root)


@pytest.mark.parametrize("switch", [*OFF.values(), "consolidate.enabled=false", "baselines={}"])
def test_any_one_part_can_be_left_out_of_a_study_with_every_experiment(tmp_path, switch):
    graph = Study(make(tmp_path, "quick-all", switch)).graph
    assert graph.parts < PARTS.keys() - {"sweep", "repeats"}
    assert {file for job in graph.jobs() for file in graph.inputs(job)} <= graph.makers.keys()


@pytest.fixture(scope="module")
def most(tmp_path_factory):
    """A finished study with every part, validation identities and a baseline's sweep."""
    root = make(
        tmp_path_factory.mktemp("most"),
        "quick-all",
        *SHORT,
        "core.recipe.steps=4",  # longer than Retrain, so that the matched retrain is its own job
        "data.generated.train_identities=24",
        "split.validation=2",
        "teachers.seeds=[1001, 1002]",
        "violations.percents=[5]",
        "core.distill.weight=[1, 2]",
        "repeats={retrain_matched: [7], full_cotrained: [7]}",
        "baselines={ga: {steps: 2, lr: [1e-4, 1e-2]}, finetune: {steps: 1}}",
        "experiments={references: true, ablation: [no_isolation], recipe: [no_teacher], "
        "skew: [camera], post_hoc: [naive], payload: true}",
    )
    build(root, SKIPPED)
    return root


def test_the_list_of_tables_is_the_reports(most):
    assert TABLE_PARTS.keys() == captions.TABLES.keys() - {"measurements"}
    written = {file.stem for file in most.glob("results/tables/*.md")}
    assert set(tables_of_study(Study(most).settings)) == written


def alike(*tables):
    """Group the tables that show the same parts, so that they share one build."""
    groups = {}
    for name in tables:
        groups.setdefault(frozenset(TABLE_PARTS[name]), []).append(name)
    return [
        pytest.param(names, id=names[0], marks=[] if "main" in names else pytest.mark.slow)
        for names in groups.values()
    ]


@pytest.mark.parametrize("tables", alike(*(name for name in TABLE_PARTS if name != "paper")))
def test_a_table_built_alone_has_the_same_bytes(most, tables, tmp_path, monkeypatch):
    root = shutil.copytree(most, tmp_path / "study")
    shutil.rmtree(root / "results/tables")
    monkeypatch.setenv(ONLY_TABLES, " ".join(tables))
    assert trained(root, build(root)) == set()
    built = {file.name: file.read_text() for file in root.glob("results/tables/*")}
    assert len(built) == 3 * len(tables)
    assert built == {name: (most / "results/tables" / name).read_text() for name in built}


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["market", "market-agw"])
def test_the_papers_table_built_alone_has_the_same_bytes(most, preset, tmp_path, monkeypatch):
    root = shutil.copytree(most, tmp_path / "study")
    change(root, f"tables.paper={preset}")
    build(root, SKIPPED)
    whole = (root / "results/tables/paper.md").read_text()
    shutil.rmtree(root / "results/tables")
    monkeypatch.setenv(ONLY_TABLES, "paper")
    build(root)
    assert (root / "results/tables/paper.md").read_text() == whole


def test_the_main_table_needs_no_experiment_and_no_violation(most):
    stages = {job.stage for job in Plan(Study(most)).jobs_behind("main") if job.trains}
    rows = {"core", "core_sweep", "cotrain", "consolidate", "original", "baselines", "shadows"}
    retrains = {"teachers", "references", "references_retrain", "references_matched"}
    assert stages == rows | retrains | {"repeat_matched", "repeat_cotrain"}


@pytest.mark.parametrize(
    ("targets", "tables"),
    [
        (["results/tables/main.md", "./results/tables/band.tex"], ["band", "main"]),
        (["results/tables/main.md", "results/release/"], ["main"]),
        (["results/tables/main.md", "results/report.html"], []),
        (["results/tables/main.md", "results/audit/summary/42.json"], []),
        (["results/tables/measurements.csv"], []),
    ],
)
def test_snakemakes_targets_decide_which_tables_are_built_alone(tmp_path, targets, tables):
    alone, aliases = plan_targets(Study(make(tmp_path, "quick")), targets)
    assert alone == tables
    assert aliases == ([] if tables else targets[:1])


@pytest.mark.parametrize(
    ("table", "named"),
    [("ablation", "experiments.ablation"), ("mian", "main"), ("paper", "tables.paper")],
)
def test_asking_for_a_table_that_the_study_lacks_names_the_setting(tmp_path, table, named):
    with raises_code("no-such-table", table, named):
        plan_targets(Study(make(tmp_path, "quick")), [f"results/tables/{table}.md"])


@pytest.mark.xdist_group("snakemake")
def test_snakemake_builds_one_table_and_later_the_rest(built, tmp_path):
    study = built("snakemake").copy(tmp_path / "study")
    before = study.results()
    done = study.run("snakemake", "-j2", "results/tables/main.md")
    assert "Nothing to be done" in done.stderr
    for folder in ("tables", "violations", "relearning"):
        shutil.rmtree(study.root / "results" / folder)
    done = study.run("snakemake", "-j2", "results/tables/main.md")
    assert before["results/tables/main.md"].decode() in done.stdout
    assert not (study.root / "results/violations").exists()
    assert study.results()["results/metrics.json"] == before["results/metrics.json"]
    assert study.rebuild("snakemake")[0] == set()
    assert study.results() == before


def test_only_the_chosen_row_of_a_sweep_is_run_over_the_test_set(most):
    chosen = json.loads((most / "results/screen/42/ga.json").read_text())["chosen"]
    (other,) = {"ga__lr_0p0001", "ga__lr_0p01"} - {chosen}
    methods = json.loads((most / "results/metrics.json").read_text())["methods"]
    assert methods["ga"] == methods[chosen]
    assert methods[other]["map"] is None
    assert methods[other]["validation_map"] > 0
    screened = SCORES.read_header(most / f"results/screen/42/{chosen}.safetensors")
    assert screened["scored"] == ["forget", "validation"]
    assert screened["retrieval"]["validation"]["map"] == pytest.approx(
        methods["ga"]["validation_map"]
    )
    assert sum(name.startswith("GA") for name in rows(most)) == 1
    assert sum(name.startswith("GA") for name in rows(most, "sweep")) == 2
    relearnt = json.loads((most / "results/relearning/42.json").read_text())["models"]
    assert {chosen, other} & relearnt.keys() == {chosen}


@pytest.mark.parametrize(
    ("settings", "screened_on"),
    [
        ([], ["validation", "forget"]),
        (["tables.paper=market"], ["validation"]),
        (["tables.paper=market", "tables.utility_kept=0.8"], ["validation", "forget"]),
    ],
)
def test_the_papers_rule_chooses_unless_a_share_to_keep_is_set(tmp_path, settings, screened_on):
    screens = Study(make(tmp_path, "quick-all", *settings)).graph.jobs_of("screen")
    assert {tuple(job.embeds) for job in screens} == {tuple(screened_on)}


def test_a_longer_sweep_scores_only_its_new_row(most, tmp_path):
    root = shutil.copytree(most, tmp_path / "study")
    change(root, "baselines.ga.lr=[1e-4, 1e-2, 1e30]")  # The new row diverges, so it cannot win.
    later = ["attacks", "audit", "forgetting_rank", "experiments", "relearning", "tables"]
    worked = {name for name in build(root, later + SKIPPED) if name.startswith(("score", "screen"))}
    assert worked == {"screen@42-ga__lr_1e_30", "score@42-baselines-ga__lr_1e_30"}


@pytest.mark.parametrize(
    ("model", "roles"),
    [
        ("42/violations/5_open", {"forget", "query", "control"}),
        ("experiments/42/teachers/1001/teacher", {"forget", "query"}),
        ("experiments/42/recipe/no_teacher/core", {"forget", "query", "gallery"}),
    ],
)
def test_a_model_is_scored_only_on_the_images_that_its_tables_read(most, model, roles):
    scores = Scores.open(most / f"results/score/{model}.safetensors")
    assert set(scores.role[np.isfinite(scores.entropy)]) == roles


def test_check_costs_each_table_of_a_published_dataset_without_its_images(cli, tmp_path):
    root = make(tmp_path, "market", "split.seeds=[42]", "baselines={}")
    status, out, messages = cli("check", "--json", cwd=root)
    assert status == 0
    assert "no-data" in codes_in(messages)
    report = json.loads(out)
    assert report["train"]["images"] == 12_936
    # 375 people keep 4 images each, which is 47 batches an epoch. Core takes 44,640 steps.
    teachers, retrains, core = 4 * 120 * 47, 6 * 120 * 47, 44_640
    assert report["tables"]["certified_removal"]["steps"] == teachers + retrains + core
    assert report["tables"]["band"]["steps"] == teachers + retrains + 5 * core
    assert report["tables"]["band"]["jobs"] == 4 + 6 + 5
    assert list(report["left_out"]) == ["baselines", "sweep", "repeats"]

    change(root, "data.root=data/mistyped")
    assert cli("check")[0] == 2

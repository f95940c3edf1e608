import json
import os
import re
from pathlib import Path

import pytest
from dvc.repo import Repo

from errors import raises_code
from mome.base import layout
from mome.config.values import parse_yaml
from mome.engine.dvc import digest_files
from mome.engine.snakemake import Rules
from mome.engine.spec import Files
from mome.study import scaffold
from mome.study.engines import write_digests
from mome.study.graph import KINDS, StudyGraph
from mome.study.study import Study
from mome.study.variants import variant_table
from own import change
from workspace import Workspace

ROOT = Path(__file__).parents[3]


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    settings = ["split.seeds=[5, 6]", "data.generated.images=4", "precision=fp32"]
    scaffold.init(tmp_path / "study", overrides=settings)
    return Study(tmp_path / "study")


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """A study with every kind of variant but `redrawn`, which needs classes. Nothing is built."""
    repeats = "{retrain_matched: [7], full: [7], full_cotrained: [7], core_sweep: [7]}"
    settings = ["split.seeds=[5, 6]", "core.distill.weight=[1, 2]", "original.seed=[0, 1]"]
    root = tmp_path_factory.mktemp("everything")
    scaffold.init(root, "quick-all", [*settings, f"repeats={repeats}"])
    return Study(root)


OWN = """
vars: [{tool: {name: tac, flags: {fast: true, level: 2}}}, "more.yaml:rates"]
stages:
  listed:
    foreach: [north, 2.5]
    do: {cmd: "${tool.name} ${item} ${tool.flags}", outs: ["own/${item}.txt"]}
  keyed:
    foreach: {a: {rate: 1}, b: {rate: 2}}
    do: {cmd: "echo ${key} ${item.rate}", plots: ["own/${key}.csv"], frozen: true}
  parts:
    matrix: {rate: "${rates}", pair: [{x: 1}, {x: 2}]}
    vars: [{here: inner}]
    wdir: stages
    cmd: echo ${item.pair.x} ${here} \\${HOME}
    deps: [score.py]
    outs: ["../own/${key}.bin"]
"""


def test_the_reader_expands_the_graph_as_dvc_does(study):
    (study.root / "more.yaml").write_text("rates: [0.1, 1e-3]\nunread: 1\n")
    Workspace(study.root, None).add_stages(OWN)
    graph = Study(study.root).graph

    def paths(files):
        found = (os.path.relpath(file.fs_path, study.root) for file in files)
        return sorted(one for one in found if "digests/" not in one and one != "params.yaml")

    with Repo(str(study.root)) as repo:
        theirs = {
            s.name: (s.cmd, paths(s.deps), paths(s.outs), s.frozen) for s in repo.index.stages
        }
    wholes = [whole for whole, _ in graph.groups]
    seen = [*wholes, *(job for stage in graph.declared if not stage.groups for job in stage.jobs)]
    ours = {
        job.name: (
            job.command.removeprefix("cd stages && "),
            sorted(job.deps),
            sorted(out.path for out in job.outputs),
            job.frozen,
        )
        for job in seen
    }
    assert ours == theirs


def test_every_stage_watches_its_own_code_under_dvc(study):
    stages, told = parse_yaml((ROOT / "dvc.yaml").read_text(), "")["stages"], digest_files(study)
    for stage in study.graph.declared:
        if (name := stage.template.stage) != "digests":
            watched = json.loads(told[stages[name]["deps"][0]])
            assert name in watched or [job.name for job in stage.jobs] == list(watched["jobs"])


def test_the_graph_is_short_and_starts_with_the_papers_stages():
    text = (ROOT / "dvc.yaml").read_text()
    stages = list(parse_yaml(text, "")["stages"])
    papers = "split teachers core cotrain consolidate shadows attacks forgetting_rank tables"
    assert stages[:9] == papers.split()
    assert len(stages) <= 30
    assert len(text.splitlines()) <= 400


def test_the_architecture_page_points_to_code_that_exists():
    table = (ROOT / "docs/reference/architecture.md").read_text().partition("## The graph")[0]
    rows = [line.split("|")[2:4] for line in table.splitlines() if ".py`" in line]
    assert len(rows) == 8
    for scripts, library in rows:
        for folder, cell in (("stages", scripts), ("src/mome", library)):
            for file in re.findall(r"`(\S+\.py)`", cell):
                assert (ROOT / folder / file).is_file()


@pytest.mark.parametrize(
    ("path", "stage", "name"),
    [
        (layout.DIGESTS_FOLDER, "digests", 0),
        (layout.MANIFEST, "prepare", "manifest"),
        (layout.INITIAL_WEIGHTS, "pretrained", 0),
        (layout.RELEASE, "release", 0),
        (layout.TABLES, "tables", 0),
        (layout.METRICS, "tables", "metrics"),
        (layout.roles_list(5), "split", "roles"),
        (layout.retain_list(5), "split", "retain.csv"),
    ],
)
def test_the_fixed_paths_are_the_graphs(everything, path, stage, name):
    assert everything.graph.output_of(stage, name) == path


def test_every_variant_has_jobs_and_one_snakemake_rule(everything):
    rows = {row.stage for row in variant_table(everything.settings, ())} - {"redrawn"}
    assert rows <= {rule.template.stage for rule in Rules(everything, None).stages}


def test_every_variants_settings_are_valid(everything):
    variants = [
        job
        for job in everything.graph.jobs()
        if job.stage in ("recipe", "ablation", "post_hoc", "core_sweep")
    ]
    assert all(everything.settings_for(job) != everything.settings for job in variants)


def test_every_model_but_a_teacher_is_scored(everything):
    graph = everything.graph
    scored = {dep for job in graph.jobs() if job.embeds for dep in job.deps}
    models = (job for job in graph.jobs() if job.trains and "teachers" not in job.stage)
    files = {out.path for job in models for out in job.outputs if ".safetensors" in out.path}
    assert files - scored == set()


def test_a_users_model_is_scored_once_it_is_among_the_scoring_stages_inputs(study):
    Workspace(study.root, None).add_stages(
        "stages: {mine: {cmd: python mine.py, outs: [results/mine.safetensors], "
        "meta: {scored_as: [experiments/mine/first/core]}}}"
    )
    graph, dep = study.root / "dvc.yaml", "results/digests/score.json"
    graph.write_text(graph.read_text().replace(dep, f"{dep}, results/mine.safetensors"))
    (job,) = Study(study.root).graph.jobs_of("score_experiments")
    assert job.deps[-1] == "results/mine.safetensors"
    assert job.outputs[0].path == "results/score/experiments/5/mine/first/core.safetensors"


def test_no_two_jobs_have_one_name(everything):
    names = [job.name for job in everything.graph.jobs()]
    assert len(names) == len(set(names))


def test_a_variant_may_not_read_more_than_its_stage_declares(study):
    graph = study.root / "dvc.yaml"
    start = graph.read_text().index("  retained_variants:")
    before, after = graph.read_text()[:start], graph.read_text()[start:]
    graph.write_text(before + after.replace(', "results/teachers/${item.split}"', "", 1))
    change(study.root, "experiments.recipe=[no_teacher]")
    with raises_code("bad-graph", "recipe@5-no_teacher", "results/teachers/5"):
        Study(study.root)


def test_no_key_holds_the_scheduler_and_the_engine_knows_no_unlearning(study):
    reached = {
        name
        for job in study.graph.jobs()
        if job.stage != "digests"
        for name in study.code_of(job).modules
    }
    assert {"mome.train.loop", "mome.config.head", "mome.base.errors"} <= reached
    assert not reached & {
        f"mome.{name}" for name in ("study.study", "engine.graph", "cli.studies", "moved")
    }
    for file in (ROOT / "src/mome/engine").glob("*.py"):
        assert not re.search(r"forget|ledger|retain|teacher|identit", file.read_text()), file


def test_what_is_declared_retained_reads_nothing_else(everything):
    graph = everything.graph
    kinds = {out.path: out.kind for job in graph.jobs() for out in job.outputs}
    assert set(kinds.values()) == set(KINDS)
    jobs = [job for job in graph.jobs() if {out.kind for out in job.outputs} == {"retained"}]
    retained = {"teachers", "references", "core", "shadows", "release", "core_sweep", "recipe"}
    assert retained <= {job.stage for job in jobs}
    assert {kinds[file] for job in jobs for file in graph.inputs(job)} == {"retained"}


@pytest.mark.parametrize(
    ("stage", "code", "named"),
    [
        ("{cmd: python a.py, out: [a]}", "bad-graph", "`out`"),
        ("{foreach: 3, do: {cmd: a}}", "bad-graph", "foreach"),
        ("{deps: [a]}", "bad-graph", "`cmd`"),
        ("{cmd: python a.py, outs: [{a.csv: {type: sensitive}}]}", "bad-graph", "push: false"),
        ("{cmd: python a.py, outs: [a], meta: {each: {row: rows}}}", "bad-graph", "rows"),
        ("{cmd: python a.py, params: [absent]}", "missing-setting", "absent"),
    ],
)
def test_the_reader_refuses_what_it_does_not_implement(everything, stage, code, named):
    with raises_code(code, named):
        StudyGraph(f"stages: {{a: {stage}}}", {}, everything.settings)


def test_a_users_stage_can_run_for_each_member_of_a_list(everything):
    stage = """
    matrix: {split: [5]}
    cmd: python a.py
    deps: ["results/shadows/${item.split}"]
    outs: [own]
    meta:
      each: {seed: shadows}
      within: {"results/shadows/${item.split}": "{seed}.safetensors", own: "{seed}.json"}
    """
    first, *others = StudyGraph(f"stages:\n  a:{stage}", {}, everything.settings).jobs()
    assert len(others) == 3
    assert first.command == "python a.py --seed 3001"
    assert first.deps == ("results/shadows/5/3001.safetensors",)
    assert first.outputs[0].path == "own/3001.json"


def test_dvc_is_told_of_defaults_and_of_a_folders_files(study):
    write_digests(study.root)
    told = json.loads((study.root / "results/digests/core.json").read_text())["core"]
    assert told["settings"]["core"]["recipe"]["warmup"] == 0.05
    assert "results/teachers/6/1002.safetensors" in told["inputs"]


def test_the_matched_retrain_follows_cores_length_only(study):
    def settings_after(*changes):
        change(study.root, *changes)
        changed = Study(study.root)
        return changed.settings_of(changed.graph.jobs_of("references_matched")[0])

    before = settings_after()
    assert settings_after("core.recipe.lr=0.5") == before
    assert settings_after("core.recipe.steps=77")["references.recipe"]["steps"] == 77


def test_a_retrain_that_is_as_long_as_core_is_not_trained_again_as_the_matched_one(study):
    change(study.root, "core.recipe.steps=77", "references.recipe.steps=77")
    graph = Study(study.root).graph
    assert not graph.jobs_of("references_matched")
    models = {
        job.item["model"]: job.deps[-1] for job in graph.jobs_of("score") if job.item["split"] == 5
    }
    assert models["methods/retrain_matched"] == "results/references/5/retrain.safetensors"
    assert models["methods/retrain"] == "results/references/5/retrain.safetensors"


def test_a_stages_libraries_are_found_through_its_imports(study):
    def libraries(stage):
        job = next(job for job in study.graph.jobs() if job.stage == stage)
        return study.environment(job)["libraries"].keys()

    assert {"torch", "timm", "pillow", "torchvision"} <= libraries("core")
    assert {"scikit-learn", "scipy"} <= libraries("experiments")
    assert not {"torch", "snakemake", "dvc"} & libraries("attacks")


def test_an_input_has_the_name_of_any_part_of_its_path_that_is_its_own():
    declared = ["results/split/1/retain.pack", "results/split/1/retain.csv", "results/teachers/1"]
    files = Files("abc", declared)
    assert [files["retain.pack"], files["1/retain.csv"], files["teachers"], files[0]] == [*"abca"]
    for name, count in [("retain", "2"), ("teach", "none")]:
        with raises_code("bad-file-name", repr(name), count):
            files[name]

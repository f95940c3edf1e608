import json
import os
import re
from pathlib import Path

import pytest
from dvc.repo import Repo

from mome.base.errors import InputError
from mome.config.values import parse_yaml
from mome.engine.dvc import digest_files
from mome.engine.spec import Files
from mome.study import scaffold
from mome.study.engines import write_digests
from mome.study.graph import StudyGraph
from mome.study.study import Study
from workspace import Workspace

ROOT = Path(__file__).parents[3]


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    settings = ["split.seeds=[5, 6]", "data.generated.images=4", "precision=fp32"]
    scaffold.init(tmp_path / "study", overrides=settings)
    return Study(tmp_path / "study")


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
    seen = [*wholes, *(job for stage in graph.stages if not stage.groups for job in stage.jobs)]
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
    for stage in study.graph.stages[1:]:
        watched = json.loads(told[stages[name := stage.template.stage]["deps"][0]])
        assert name in watched or stage.jobs[0].name in watched["jobs"]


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


def test_what_is_declared_retained_reads_nothing_else(study):
    kinds = {out.path: out.kind for job in study.graph.jobs() for out in job.outputs}
    jobs = [job for job in study.graph.jobs() if {out.kind for out in job.outputs} == {"retained"}]
    assert {"teachers", "references", "core", "shadows", "release"} <= {job.stage for job in jobs}
    assert {kinds[file] for job in jobs for file in study.graph.inputs(job)} == {"retained"}


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ("{cmd: python a.py, out: [a]}", "`out` is not supported"),
        ("{foreach: 3, do: {cmd: a}}", "foreach must be a list"),
        ("{deps: [a]}", "give it a `cmd`"),
        ("{cmd: python a.py, outs: [{a.csv: {type: sensitive}}]}", "push: false"),
        ("{cmd: python a.py, params: [absent]}", "absent is missing"),
    ],
)
def test_the_reader_refuses_what_it_does_not_implement(stage, message):
    with pytest.raises(InputError, match=message):
        StudyGraph(f"stages: {{a: {stage}}}", {})


def test_dvc_is_told_of_defaults_and_of_a_folders_files(study):
    write_digests(study.root)
    told = json.loads((study.root / "results/digests/core.json").read_text())["core"]
    assert told["settings"]["core"]["recipe"]["warmup"] == 0.05
    assert "results/teachers/6/1002.safetensors" in told["inputs"]


def test_the_matched_retrain_follows_cores_length_only(study):
    job = next(job for job in study.graph.jobs() if job.stage == "references_matched")
    of_core = [key for key in study.settings_of(job) if key.startswith("core")]
    assert of_core == ["core.recipe.steps", "core.recipe.epochs"]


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
        with pytest.raises(InputError, match=f"names {count} of"):
            files[name]

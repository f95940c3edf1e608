import json
from pathlib import Path

import pytest
from dvc.repo import Repo

from mome.base.errors import InputError
from mome.config.values import parse_yaml
from mome.engine.graph import Graph
from mome.engine.source import code_of
from mome.study import scaffold
from mome.study.engines import write_digests
from mome.study.study import Study

ROOT = Path(__file__).parents[2]


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    scaffold.init(tmp_path / "study", overrides=["split.seeds=[5, 6]", "data.generated.images=4"])
    return Study(tmp_path / "study")


def test_the_reader_expands_the_graph_as_dvc_does(study):
    with Repo(str(study.root)) as repo:
        theirs = {
            stage.name: (
                stage.cmd,
                [
                    d.def_path
                    for d in stage.deps
                    if "digests/" not in d.def_path and d.def_path != "params.yaml"
                ],
                [out.def_path for out in stage.outs],
            )
            for stage in repo.index.stages
        }
    ours = {
        job.name: (job.command, list(job.deps), [out.path for out in job.outputs])
        for job in [*study.graph.jobs(), *(whole for whole, _ in study.graph.groups)]
        if len(job.item) == ("split" in job.item) or "each" not in job.meta
    }
    assert ours == theirs


def test_every_stage_watches_its_own_code_under_dvc():
    stages = parse_yaml((ROOT / "dvc.yaml").read_text(), "dvc.yaml")["stages"]
    del stages["digests"]
    for name, body in stages.items():
        own = name if "each" in body.get("meta", {}) else Path(body["cmd"].split()[1]).stem
        assert body["deps"][0] == f"results/digests/{own}.json"


def test_what_is_declared_retained_reads_nothing_else(study):
    kinds = {out.path: out.kind for job in study.graph.jobs() for out in job.outputs}
    jobs = [job for job in study.graph.jobs() if {out.kind for out in job.outputs} == {"retained"}]
    assert {"teachers", "references", "core", "shadows", "release"} <= {job.stage for job in jobs}
    assert {kinds[file] for job in jobs for file in study.graph.inputs(job)} == {"retained"}


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ("{cmd: python a.py, foreach: [1]}", "`foreach` is not supported"),
        ("{cmd: python a.py && rm b}", "`cmd` must be"),
        ("{cmd: python a.py, outs: [a.csv]}", "give a.csv a `type`"),
        ("{cmd: python a.py, outs: [{a.csv: {type: sensitive}}]}", "push: false"),
        ("{cmd: python a.py, params: [absent]}", "absent is missing"),
    ],
)
def test_the_reader_refuses_what_it_does_not_implement(stage, message):
    with pytest.raises(InputError, match=message):
        Graph(f"stages: {{a: {stage}}}", {})


def test_dvc_is_told_of_defaults_and_of_a_folders_files(study):
    write_digests(study.root)
    told = json.loads((study.root / "results/digests/core.json").read_text())["core"]
    assert told["settings"]["core"]["recipe"]["warmup"] == 0.05
    assert "results/teachers/6/1002.safetensors" in told["inputs"]


def test_the_matched_retrain_follows_cores_length_only(study):
    job = next(job for job in study.graph.jobs() if job.stage == "references_matched")
    of_core = [key for key in study.settings_of(job) if key.startswith("core")]
    assert of_core == ["core.recipe.steps", "core.recipe.epochs"]


def test_a_stages_libraries_are_found_through_its_imports():
    assert {"torch", "timm", "PIL"} <= set(code_of(ROOT / "stages/core.py").libraries)
    assert "torch" not in code_of(ROOT / "stages/attacks.py").libraries

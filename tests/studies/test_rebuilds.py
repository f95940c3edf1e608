"""Which jobs run after each kind of edit, under both engines.

`rebuild` gives the jobs that took training steps, and all that did any work. Edits whose jobs have
nothing in common share a build.
"""

import json
import re
import shutil

import pytest
from PIL import Image

from mome.datasets.manifest import read_list, with_role
from mome.datasets.pack import Pack
from workspace import ENGINES, TRAINING

SHOWN = {"figures", "report", "tables"}
TRAINED = {
    *("teachers@42-1001", "core@42", "original@42", "cotrain@42", "consolidate@42"),
    *("references@42-2001", "references@42-2002", "references_retrain@42", "references_matched@42"),
    *("shadows@42-3001", "shadows@42-3002", "violations@25", "baselines@42-ga"),
    "relearning@42",
}


def test_an_empty_study_trains_everything(built, engine):
    assert set(built(engine).logged(" trained ")) == TRAINED


def test_nothing_touched_files_and_the_other_engine(small, engine):
    before, (other,) = small.results(), set(ENGINES) - {engine}
    assert small.rebuild(engine) == [set(), set()]
    touched = ["params.yaml", "stages/core.py", "results/split/42/retain.pack", "data/photos/*/*"]
    for path in (path for pattern in touched for path in small.root.glob(pattern)):
        path.touch()
    assert small.rebuild(engine) == small.rebuild(other) == [set(), set()]
    assert small.results() == before


@pytest.mark.slow_under("dvc")
def test_comments_the_scheduler_the_table_code_and_digits(study, engine):
    study.edit_source("base/files.py", "Digests of files", "Hashes of files")
    study.edit_source("train/loop.py", new="\n# a remark\n")
    for module in ("study/runner.py", "engine/graph.py", "report/tables.py"):
        study.edit_source(module)
    assert study.rebuild(engine) == [set(), {"report", "tables"}]
    before = study.results()
    study.set("tables.digits=2")
    assert study.rebuild(engine) == [set(), {"report", "tables"}]
    assert study.results()["results/tables/main.md"] != before["results/tables/main.md"]
    assert study.results()["results/metrics.json"] == before["results/metrics.json"]


@pytest.mark.slow_under("dvc")
def test_an_attack_setting_an_audit_setting_and_what_a_class_of_settings_computes(study, engine):
    study.set("attacks.draws=30", "audit.permutations=299")
    study.edit_source("config/head.py", "return (self.sigma or", "return 100 * (self.sigma or")
    numbers = {"attacks@42", "audit@42", "experiments", "certified_removal"}
    assert study.rebuild(engine) == [set(), numbers | SHOWN]


@pytest.mark.slow_under("dvc")
def test_a_library_that_another_one_calls(study, engine):
    """`experiments` imports only scikit-learn."""
    study.edit_source("__init__.py", new="")
    (listed := study.site / "scipy-99.dist-info").mkdir()
    (listed / "METADATA").write_text("Name: scipy\nVersion: 99\n")
    (listed / "RECORD").write_text("scipy/compiled.so,,\n")
    importing = {"attacks@42", "forgetting_rank@42", "audit@42", "certified_removal", *SHOWN}
    assert study.rebuild(engine) == [set(), importing | {"experiments"}]


@pytest.mark.slow
def test_one_more_of_each_model_and_the_consolidation_rate_and_back(study, engine):
    params, before = (study.root / "params.yaml").read_text(), study.results()
    study.commit()
    for folder in (".snakemake", "logs"):  # which may go at no cost
        shutil.rmtree(study.root / folder, ignore_errors=True)
    study.set("shadows.seeds=[3001, 3002, 3003]", "experiments={recipe: [no_teacher]}")
    # The first value is what `ga` ran with before it had a label.
    study.set("baselines.ga.lr=[1e-4, 1e-2]", "baselines.finetune.steps=2")
    study.set("consolidate.recipe.lr=0.05")
    scored = {
        "shadows@42-3003": "score@42-shadows-3003",
        "recipe@42-no_teacher": "score_experiments@42-recipe-no_teacher-core",
        "baselines@42-ga__lr_0p01": "score@42-baselines-ga__lr_0p01",
        "baselines@42-finetune": "score@42-baselines-finetune",
        "consolidate@42": "score@42-methods-full",
    }
    numbers = {"attacks@42", "forgetting_rank@42", "audit@42", "experiments", "distances"}
    trained = {*scored, "relearning@42"}
    assert study.rebuild(engine) == [trained, {*trained, *scored.values(), *numbers, *SHOWN}]
    assert "GA (lr 0.01)" in (study.root / "results/tables/main.md").read_text()
    if engine == "dvc":
        study.commit()
        dvc_shows_the_change(study)

    (study.root / "params.yaml").write_text(params)
    assert study.rebuild(engine) == [set(), set()]
    assert study.results().items() >= before.items()


def dvc_shows_the_change(study):
    assert "consolidate.recipe.lr" in study.run("dvc", "params", "diff", "HEAD~1").stdout
    changed = study.run("dvc", "metrics", "diff", "HEAD~1").stdout
    assert "methods.full.map" in changed
    assert "methods.core.map" in changed  # The new shadow is one more run of Core.
    assert "release.map" not in changed
    plots = json.loads(study.run("dvc", "plots", "diff", "HEAD~1", "HEAD", "--json").stdout)["data"]
    assert {name: sorted(own[0]["revisions"]) for name, own in plots.items()} == {
        name: ["HEAD", "HEAD~1"] for name in ("roc", "training")
    }


@pytest.mark.slow_under("dvc")
def test_one_more_split(study, engine):
    study.set("split.seeds=[42, 43]")
    trained = {"teachers@43-1001", "core@43"}
    assert study.rebuild(engine, ["core", "release"]) == [trained, trained | {"split@43"}]


@pytest.mark.slow_under("dvc")
def test_the_pixels_of_a_forgotten_image(study, engine):
    planted = {image.path for image in Pack.open(study.root / "results/plant/25.pack").images}
    forgotten = with_role(read_list(study.root / "results/split/42/roles.csv"), "forget")
    path = next(image.path for image in forgotten if image.path not in planted)
    Image.new("RGB", (32, 64), "red").save(study.root / "data/generated" / path)
    trained = {"original@42", "cotrain@42", "consolidate@42", "baselines@42-ga"}
    worked = trained | {"prepare", "split@42", "plant@25", "isolation"}
    assert study.rebuild(engine, [*TRAINING, "isolation", "release"]) == [trained, worked]


@pytest.mark.slow
def test_the_training_loops_source(study, engine):
    """The engine is asked for three of the jobs, and `why` about them all."""
    study.edit_source("train/loop.py")
    stale = re.findall(r"(\S+) will run:", study.run("mome", "why", "results").stdout)
    assert set(stale) - {"digests"} == TRAINED | {"isolation"}
    trained = {"teachers@42-1001", "core@42", "original@42"}
    assert study.rebuild(engine, ["release", "original"]) == [trained, {*trained, "release"}]


@pytest.mark.slow_under("dvc")
def test_a_baselines_source_and_a_method_in_two_files(study, engine):
    study.edit_source("baselines/ga.py")
    study.add_stages(
        "stages: {}",
        methods__scaled="from .factor import FACTOR\n\n\ndef scaled(task):\n"
        "    next(task.network.parameters()).data.mul_(FACTOR)\n",
        methods__factor="FACTOR = 0.5\n",
    )
    study.set("baselines.scaled.function=methods/scaled.py:scaled")
    assert study.rebuild(engine, ["baselines"])[1] == {"baselines@42-ga", "baselines@42-scaled"}
    first = study.results()["results/baselines/42/scaled.safetensors"]
    (study.root / "methods/factor.py").write_text("FACTOR = 0.25\n")
    assert study.rebuild(engine, ["baselines"])[1] == {"baselines@42-scaled"}
    assert study.results()["results/baselines/42/scaled.safetensors"] != first

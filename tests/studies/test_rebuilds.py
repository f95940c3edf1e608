"""Which stages train again after each kind of edit, under both engines."""

import shutil

from PIL import Image

from mome.datasets.manifest import having, read_list
from workspace import ENGINES, TRAINING


def training_jobs(split):
    seeded = {"teachers": [1001], "references": [2001, 2002], "shadows": [3001, 3002]}
    single = ["references_retrain", "references_matched", "original", "core", "cotrain"]
    return {f"{stage}@{split}" for stage in [*single, "consolidate"]} | {
        f"{stage}@{split}-{seed}" for stage, seeds in seeded.items() for seed in seeds
    }


def test_an_empty_study_trains_everything(built, engine):
    assert set(built(engine).logged(" trained ")) == training_jobs(42) | {
        "violations@25",
        "baselines@42-ga",
    }


def test_nothing_and_touching_files(study, engine):
    assert study.rebuild(engine) == [set(), set()]
    touched = ["params.yaml", "stages/core.py", "results/split/42/retain.pack", "data/*/query/*"]
    for path in (path for pattern in touched for path in study.root.glob(pattern)):
        path.touch()
    assert study.rebuild(engine) == [set(), set()]


def test_switching_engines(study, engine):
    (other,) = set(ENGINES) - {engine}
    before = study.results()
    assert study.rebuild(other) == [set(), set()]
    assert study.results() == before


def test_the_table_code_and_digits(study, engine):
    study.edit_source("report/tables.py")
    assert study.rebuild(engine) == [set(), {"report", "tables"}]
    before = study.results()
    study.set("tables.digits=2")
    assert study.rebuild(engine) == [set(), {"report", "tables"}]
    assert study.results()["results/tables/main.md"] != before["results/tables/main.md"]
    assert study.results()["results/metrics.json"] == before["results/metrics.json"]


def test_an_attack_setting(study, engine):
    study.set("attacks.draws=30")
    assert study.rebuild(engine) == [set(), {"attacks@42", "figures", "report", "tables"}]


def test_one_more_shadow_seed_and_back(study, engine):
    before = study.results()["results/metrics.json"]
    study.set("shadows.seeds=[3001, 3002, 3003]")
    assert study.rebuild(engine)[0] == {"shadows@42-3003"}
    assert study.results()["results/metrics.json"] != before
    study.set("shadows.seeds=[3001, 3002]")
    assert study.rebuild(engine) == [set(), set()]
    assert study.results()["results/metrics.json"] == before


def test_a_new_baseline_and_a_new_value_in_a_sweep(study, engine):
    study.set("baselines.ga.lr=[1e-4, 1e-2]", "baselines.finetune.steps=2")
    trained = study.rebuild(engine)[0]
    # The first value is what `ga` ran with before it had a label.
    assert trained == {"baselines@42-finetune", "baselines@42-ga__lr_0p01"}
    assert "GA (lr 0.01)" in (study.root / "results/tables/main.md").read_text()


def test_one_more_split(study, engine):
    study.set("split.seeds=[42, 43]")
    assert study.rebuild(engine, TRAINING)[0] == training_jobs(43)


def test_the_consolidation_rate_even_without_the_engines_own_record(study, engine):
    shutil.rmtree(study.root / ".snakemake", ignore_errors=True)
    study.set("consolidate.recipe.lr=1e-2")
    assert study.rebuild(engine)[0] == {"consolidate@42"}


def test_the_pixels_of_a_forgotten_image(study, engine):
    forgotten = having(read_list(study.root / "results/split/42/roles.csv"), "forget")[0]
    Image.new("RGB", (32, 64), "red").save(study.root / "data/generated" / forgotten.path)
    assert study.rebuild(engine, TRAINING)[0] == {"original@42", "cotrain@42", "consolidate@42"}


def test_the_training_loops_source(study, engine):
    study.edit_source("train/loop.py")
    trained = study.rebuild(engine, [*TRAINING, "violations"])[0]
    assert trained == training_jobs(42) | {"violations@25"}


def test_comments_docstrings_and_the_scheduler(study, engine):
    study.edit_source("base/files.py", "Digests, atomic", "Hashes, atomic")
    study.edit_source("train/loop.py", new="\n# a remark\n")
    study.edit_source("study/runner.py")
    study.edit_source("engine/graph.py")
    assert study.rebuild(engine) == [set(), set()]


def test_what_a_class_of_settings_computes(study, engine):
    study.edit_source(
        "config/head.py", "return (self.sigma or 0)", "return 100 * (self.sigma or 0)"
    )
    assert study.rebuild(engine) == [set(), {"certified_removal", "figures", "report", "tables"}]


def test_a_library_that_another_one_calls(study, engine):
    study.edit_source("__init__.py", new="")
    (listed := study.site / "scipy-99.dist-info").mkdir()
    (listed / "METADATA").write_text("Name: scipy\nVersion: 99\n")
    (listed / "RECORD").write_text("scipy/compiled.so,,\n")
    assert study.rebuild(engine) == [set(), {"experiments", "certified_removal"}]


def test_a_baselines_source_and_a_method_in_two_files(study, engine):
    study.edit_source("baselines/ga.py")
    study.add_stages(
        "stages: {}",
        methods__scaled="from .factor import FACTOR\n\n\ndef scaled(task):\n"
        "    next(task.network.parameters()).data.mul_(FACTOR)\n",
        methods__factor="FACTOR = 0.5\n",
    )
    study.set("baselines.scaled.function=methods/scaled.py:scaled")
    stage = "baselines@42" if engine == "dvc" else "results/baselines/42/{}.safetensors"

    def rebuilt():
        before = study.logged(" started\n")
        targets = dict.fromkeys(stage.format(row) for row in ("ga", "scaled"))
        study.run(engine, "repro" if engine == "dvc" else "-j2", *targets)
        return set(study.logged(" started\n") - before)

    assert rebuilt() == {"baselines@42-ga", "baselines@42-scaled"}
    first = study.results()["results/baselines/42/scaled.safetensors"]
    (study.root / "methods/factor.py").write_text("FACTOR = 0.25\n")
    assert rebuilt() == {"baselines@42-scaled"}
    assert study.results()["results/baselines/42/scaled.safetensors"] != first

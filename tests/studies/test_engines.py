import json
import shutil

import pytest

from mome.report import captions
from workspace import ENGINES

TABLES = ["main", "low_fpr", "intervals", "band", "rank_families", "pools", "partitions"]
TABLES += ["isolation", "embedding_audit", "violations", "rank_cells", "request_size"]
TABLES += ["certified_removal", "claims"]


def test_a_run_writes_every_table_and_ends_by_printing_main(built, engine):
    root = built(engine).root
    assert not (root / "src").exists()
    for name in TABLES:
        for suffix in ("md", "csv", "tex"):
            assert "generated" in (root / f"results/tables/{name}.{suffix}").read_text().lower()
    printed = (root.parent / f"{engine}.txt").read_text()
    assert (root / "results/tables/main.md").read_text() in printed

    metrics = json.loads((root / "results/metrics.json").read_text())
    methods = ["original", "ga", "retrain", "retrain_matched", "core", "full_cotrained", "full"]
    assert list(metrics["methods"]) == methods
    fixed = {"map", "rank1", "forget_map", "auc_entropy", "auc_rmia", "auc_ulira", "tpr1_rmia"}
    assert fixed <= set(metrics["methods"]["core"])
    assert metrics["forgetting_rank"]["floor"] == pytest.approx(1 / 6, abs=1e-6)
    assert metrics["certificate"] == {"verified": True}
    assert 0 < metrics["audit"]["core"]["p_value"] <= 1


def test_snakemakes_report_has_the_tables_and_figures_with_captions(built, tmp_path):
    built("snakemake").run("snakemake", "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    for name in ("claims.csv", "main.csv", "tradeoff.png", "report.html"):
        assert name in page
    assert captions.TABLES["main"] in page
    assert captions.FIGURES["tradeoff"][0] in page


@pytest.mark.xdist_group("snakemake")
@pytest.mark.parametrize("limit", [[], ["--max-jobs-per-timespan", "5/1s"]])
def test_jobs_have_a_rate_limit_only_if_the_user_sets_one(built, tmp_path, limit):
    study = built("snakemake").copy(tmp_path / "study")
    (study.root / "results/tables/band.md").unlink()
    said = study.run("snakemake", "-j1", "--verbose", *limit, "--", "results/tables/").stderr
    assert ("Submitting maximum" in said) == bool(limit)


def test_a_run_gives_no_warning(built, engine):
    printed = (built(engine).root.parent / f"{engine}.txt").read_text()
    assert [line for line in printed.splitlines() if "warning" in line.lower()] == []


def test_bad_input_stops_before_any_job_and_loses_nothing(study, engine):
    params, photo = study.root / "params.yaml", next(study.root.glob("data/*/query/*.jpg"))
    good, before, logs = params.read_text(), study.results(), study.logged("\n")
    for settings, named in [
        (["core.recipe.lr=0.1", "core.recipe.rate=1"], "core.recipe.rate"),
        (["threads=two"], "threads"),
        (["references.seeds=[1001, 5]"], "references.seeds"),
        (["data.format=market", "data.root=nowhere"], "data.root"),
        (["train.batch_identities=8"], "train.batch_identities"),
        ([], photo.name),
    ]:
        params.write_text(good)
        study.set(*settings)
        if not settings:
            photo.write_bytes(b"")
        done = study.build(engine, status=None)
        # DVC has its own status for any failed stage, and quotes the stage's.
        assert "exited with 2" in done.stderr if engine == "dvc" else done.returncode == 2
        assert done.stderr.count("error: ") == 1
        assert named in done.stderr
        assert "Traceback" not in done.stderr
    assert study.results() == before
    assert study.logged("\n") == logs


@pytest.mark.xdist_group("snakemake")
def test_a_stage_runs_alone_and_gives_the_same_bytes(built, tmp_path):
    study = built("snakemake").copy(tmp_path / "study")
    before = study.results()
    shutil.rmtree(study.root / ".mome")
    shutil.rmtree(study.root / "results/cotrain")
    assert "trained 12 steps" in study.run("stages/cotrain.py", "--split", 42).stderr
    assert study.results() == before
    assert "--split 42" in study.run("stages/cotrain.py", "--split", 1, status=2).stderr


@pytest.mark.xdist_group("snakemake")
def test_a_corrupt_output_is_restored(built, tmp_path):
    study = built("snakemake").copy(tmp_path / "study")
    before = study.results()
    (study.root / "results/core/42/core.safetensors").write_bytes(b"broken")
    (study.root / "results/tables/band.md").unlink()
    assert study.rebuild("snakemake") == [set(), set()]
    assert study.results() == before


@pytest.mark.xdist_group("snakemake")
def test_both_engines_write_the_same_bytes(built):
    first, second = (built(engine).results() for engine in ENGINES)
    assert "results/metrics.json" in first
    assert first == second

"""Sweeps and seeds over two splits, from the settings to the frame and what is read from it."""

import csv
import json
import re
import shutil
import statistics
from decimal import Decimal

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import mome
from inprocess import build, make
from mome.audit.permutation import Sample, permutation_test
from mome.config.params import with_overrides
from mome.measure.cost import forward_flops
from mome.models.weights import load_network
from mome.study.study import Study
from workspace import RELEASED, TINY

pytestmark = pytest.mark.xdist_group("measurements")

METHOD = """
def look(task, *, value: str, seed: int):
    task.run(task.retain.batch(0), task.original)
    task.notes["seed"] = seed
"""
SETTINGS = [
    "split.seeds=[1, 2]",
    "violations.percents=[]",
    "core.recipe.steps=4",
    "core.distill.weight=[1, 0.25]",
    "baselines={ga: {steps: 2, lr: 1e-2, seed: [5, 6]}}",
    "baselines.look={function: 'own.py:look', value: ['=1+1'], seed: 9}",
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = make(tmp_path_factory.mktemp("swept"), "quick", *TINY, *SETTINGS)
    (root / "own.py").write_text(METHOD)
    build(root, skip=["figures", "report"])
    return root


def runs(root, query):
    frame = mome.results(root).query(query)
    return dict(zip(zip(frame["split"], frame["seed"], strict=True), frame["value"], strict=True))


def test_a_swept_setting_is_a_column_and_no_value_is_rounded(root):
    frame = mome.results(root).query("method == 'core' and metric == 'map' and role == 'own'")
    wide = frame.pivot(index="core.distill.weight", columns="split", values="value")
    for split in (1, 2):
        methods = json.loads((root / f"results/attacks/{split}.json").read_text())["methods"]
        rows = (methods[key] for key in ("core__distill_weight_0p25", "core"))
        assert wide[split].to_dict() == dict(
            zip((0.25, 1), (row["retrieval"]["test"]["map"] for row in rows), strict=True)
        )
    assert wide.loc[0.25].tolist() != wide.loc[1].tolist()
    assert re.search(
        r"\nCore \(distill.weight 0.25\)[ &]+0.25 &",
        (root / "results/tables/sweep.tex").read_text(),
    )


def test_a_users_value_stays_text_and_takes_no_column_of_ours(root):
    assert set(mome.results(root).query("method == 'look'")["setting.value"]) == {"=1+1"}
    with (root / "results/tables/measurements.csv").open() as file:
        assert {row["setting.value"] for row in csv.DictReader(file)} == {"", "'=1+1"}
    assert "seed 9, 9" in (root / "results/tables/main.md").read_text()


def test_metrics_carry_each_spread(root):
    metrics = json.loads((root / "results/metrics.json").read_text())
    for row, seeds in (("core", [3001, 3002]), ("retrain", [2001, 2002]), ("ga", [5, 6])):
        by_run = runs(root, f"row == '{row}' and metric == 'auc_entropy'")
        assert {seed for _, seed in by_run} >= set(seeds)
        assert len(set(by_run.values())) > 2
        spread = metrics["spread"][row]["auc_entropy"]
        assert spread["n"] == len(by_run)
        assert spread["sd"] == round(statistics.stdev(by_run.values()), 6)
        mean = statistics.fmean(by_run.values())
        assert metrics["methods"][row]["auc_entropy"] == pytest.approx(mean, abs=1e-6)
    shipped = runs(root, "row == 'core' and metric == 'map'")[1, 1]
    assert metrics["release"]["map"] == round(shipped, 6)


def test_every_number_of_the_main_table_can_be_recomputed_from_the_frame(root):
    frame, metrics = mome.results(root), json.loads((root / "results/metrics.json").read_text())
    keys = {row["title"]: row["key"] for row in metrics["rows"]}
    with (root / "results/tables/main.csv").open() as file:
        lines = list(csv.DictReader(file))
    assert {line["method"] for line in lines} == {*keys, "Released Core"}
    checked = set()
    for line in lines:
        title = line.pop("method")
        query = (
            f"row == '{keys[title]}'"
            if title in keys
            else "row == 'core' and split == 1 and role == 'own'"
        )
        values = frame.query(query).groupby("metric")["value"]
        expected = {
            "runs": values.count()["map"],
            **values.mean(),
            **values.std().add_suffix("_sd"),
        }
        for column in (c for c in line if line[c] and c not in ("verdict", "data")):
            last_digit = 10.0 ** Decimal(line[column]).as_tuple().exponent
            assert float(line[column]) == pytest.approx(expected[column], abs=last_digit * 0.501), (
                title,
                column,
            )
            checked.add(column)
    assert checked >= {"runs", "map", "map_sd", "auc_rmia_sd", "pooled_p", "flops"}


def test_a_row_has_one_p_value_over_its_seeds_and_splits(root):
    samples = []
    for split in (1, 2):
        audit = json.loads((root / f"results/audit/summary/{split}.json").read_text())
        z = [np.array(audit["z"][name]) / 1000 for name in ("ga", "ga__seed_6")]
        samples.append(Sample(np.arange(z[0].shape[1]) < audit["pool"]["forgotten"], {"ga": z}))
    expected = permutation_test(samples, audit["settings"]["permutations"], 0)["ga"]["p_value"]
    assert (
        json.loads((root / "results/metrics.json").read_text())["audit"]["ga"]["p_value"]
        == expected
    )
    assert len(runs(root, "row == 'ga' and metric == 'embedding_p'")) == 4


def test_flops_are_torchs_count_times_the_passes(root):
    network = load_network(root / "results/original/1/original.safetensors").eval()
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, 16, 8), torch.zeros(1, dtype=torch.int64))
    assert (one := forward_flops(network)) == counter.get_total_flops() > 0
    batch = 4 * 4
    for method, passes in (("original", 3 * 3 * batch), ("ga", 2 * 3 * batch), ("look", batch)):
        by_run = runs(root, f"method == '{method}' and metric == 'flops' and split == 1")
        assert set(by_run.values()) == {passes * one}


def test_every_row_takes_more_seeds_and_only_those_train(root, tmp_path):
    root = shutil.copytree(root, tmp_path / "study")
    rows = ["retrain_matched", "full_cotrained", "full", "core_sweep"]
    more = ["split.seeds=[1]", "original.seed=[0, 7]", *(f"repeats.{row}=[7]" for row in rows)]
    (root / "params.yaml").write_text(with_overrides((root / "params.yaml").read_text(), more))
    worked, jobs = build(root, skip=["figures", "report"]), Study(root).graph.jobs()
    trained = [job.stage for job in jobs if job.name in worked and "train" in job.params]
    assert len(trained) == 5
    assert all(stage.startswith("repeat_") for stage in trained)
    for row in (
        "original",
        "retrain_matched",
        "full_cotrained",
        "full",
        "core__distill_weight_0p25",
    ):
        by_run = runs(root, f"row == '{row}' and metric == 'auc_entropy'")
        assert len(by_run) == 2
        assert (1, 7) in by_run


def test_compare_names_each_row_once_whichever_release_built_it(root, cli, tmp_path):
    (clone := tmp_path / "clone/results").mkdir(parents=True)
    shutil.copy(root / "results/metrics.json", clone)
    (earlier := tmp_path / "earlier/results").mkdir(parents=True)
    old = json.loads((RELEASED / "0.2.0/results/metrics.json").read_text())
    old["methods"] |= {"ga__lr_0p01": old["methods"]["ga"], "ga__lr_0p1": old["methods"]["ssd"]}
    (earlier / "metrics.json").write_text(json.dumps(old))
    assert cli("compare", clone.parent, earlier.parent, "-o", tmp_path / "out")[0] == 0
    with (tmp_path / "out/methods.csv").open() as file:
        rows = {(row["study"], row["method"]): row for row in csv.DictReader(file)}
    assert {key[1]: row["chosen"] for key, row in rows.items() if key[1].startswith("GA")} == {
        "GA": "yes",
        "GA (lr 0.01)": "yes",
        "GA (lr 0.1)": "",
    }
    assert ("earlier", "GA") not in rows
    splits = runs(root, "row == 'core' and metric == 'map'").values()
    assert float(rows["clone", "Core"]["map_sd"]) == round(statistics.stdev(splits), 1)
    assert float(rows["earlier", "Core"]["tpr1_rmia"]) == round(
        old["methods"]["core"]["tpr1_rmia"], 3
    )
    query = "row == 'core' and metric == 'map'"
    assert runs(clone.parent, query) == pytest.approx(runs(root, query), abs=1e-6)

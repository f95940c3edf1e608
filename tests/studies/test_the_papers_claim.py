"""Full remembers the forgotten people, and Core does not."""

import json

import pytest

import mome
from inprocess import build, make, shortened

SETTINGS = [
    "data.generated={train_identities: 48, test_identities: 24, images: 8, cameras: 2}",
    "split.controls=0",
    "split.fraction=0.5",
    "model.transreid={width: 32, depth: 2, heads: 2, mlp_ratio: 2, patch: 8, stride: 8, parts: 0}",
    *(f"{run}.recipe.steps=150" for run in ("teachers", "references", "core", "consolidate")),
    "original.recipe.steps=900",
    "baselines={zero_rows: {}}",
    "relearning.steps=20",
]


def test_full_remembers_and_core_does_not(tmp_path):
    root = make(tmp_path, "quick", *shortened(), *SETTINGS)
    build(root, skip=["figures", "report"])
    methods = json.loads((root / "results/metrics.json").read_text())["methods"]
    for attack in ("auc_entropy", "auc_rmia"):
        auc = {name: metrics[attack] for name, metrics in methods.items()}
        # A guess reads 0.5, give or take 0.05 with 24 people on each side.
        assert min(auc["original"], auc["full"]) > 0.7, auc
        assert [auc["retrain"], auc["core"]] == pytest.approx([0.5, 0.5], abs=0.15), auc
        assert auc["full"] == pytest.approx(auc["original"], abs=0.1), auc
    forget_map = {name: metrics["forget_map"] for name, metrics in methods.items()}
    assert forget_map["full"] > forget_map["core"] + 10, forget_map

    cheat, original = methods["zero_rows"], methods["original"]
    assert cheat["auc_entropy"] < 0.65, "it hides from the classifier's attacks"
    assert cheat["auc_embedding"] == original["auc_embedding"] > 0.6
    # The controls are the gallery's people, so the test gives sizes and no verdict.
    audit = json.loads((root / "results/metrics.json").read_text())["audit"]
    assert {row["verdict"] for row in audit.values()} == {"unknown"}
    effects = mome.results(root).query("metric in ('mean_z', 'relearn_z')")
    for _, effect in effects.groupby("metric"):
        honest = effect.query("method in ('core', 'retrain')")["value"]
        assert effect.query("method == 'zero_rows'")["value"].item() > honest.max(), effect

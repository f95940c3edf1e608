"""Full remembers the forgotten people, and Core does not."""

import json

import pytest

from inprocess import build, make, shortened

SETTINGS = [
    "data.generated={train_identities: 48, test_identities: 24, images: 8, cameras: 2}",
    "split.controls=0",
    "split.fraction=0.5",
    "model.transreid={width: 32, depth: 2, heads: 2, mlp_ratio: 2, patch: 8, stride: 8, parts: 0}",
    *(f"{run}.recipe.steps=150" for run in ("teachers", "references", "core", "consolidate")),
    "original.recipe.steps=900",
]


def test_full_remembers_and_core_does_not(tmp_path):
    root = make(tmp_path, "quick", *shortened(), *SETTINGS)
    build(root, skip=["figures", "report"])
    methods = json.loads((root / "results/metrics.json").read_text())["methods"]
    for attack in ("auc_entropy", "auc_rmia"):
        auc = {name: own[attack] for name, own in methods.items()}
        # A guess reads 0.5, give or take 0.05 with 24 people on each side.
        assert min(auc["original"], auc["full"]) > 0.7, auc
        assert [auc["retrain"], auc["core"]] == pytest.approx([0.5, 0.5], abs=0.15), auc
        assert auc["full"] == pytest.approx(auc["original"], abs=0.1), auc
    found = {name: own["forget_map"] for name, own in methods.items()}
    assert found["full"] > found["core"] + 10, found

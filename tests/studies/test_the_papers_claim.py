"""Full remembers the forgotten people, and Core does not."""

import json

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
    print(
        {
            name: (own["auc_entropy"], own["auc_rmia"], own["forget_map"])
            for name, own in methods.items()
        }
    )
    for attack in ("auc_entropy", "auc_rmia"):
        auc = {name: own[attack] for name, own in methods.items()}
        assert auc["full"] > 0.75, auc
        assert abs(auc["core"] - 0.5) < 0.15, auc
        assert abs(auc["core"] - auc["retrain"]) < 0.15 > abs(auc["full"] - auc["original"]), auc
    assert methods["full"]["forget_map"] > methods["core"]["forget_map"] + 10

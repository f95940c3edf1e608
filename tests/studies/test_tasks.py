"""Each backbone and each reader, scaled down, from data to tables and a replay."""

import csv
import json
import shutil

import pytest
import torch

import datasets
import mome
import transreid_file
from inprocess import build, make, shortened
from mome.audit.cosines import unit_vectors
from mome.audit.scores import ROLES, Scores
from mome.datasets.manifest import read_list, with_role
from mome.study.plan import Plan
from mome.study.study import Study

VIT = "model.transreid={width: 8, depth: 2, heads: 1, patch: 8, stride: 4, parts: 2, shift: 2}"
REID = ["data.height=16", "data.width=8", "train.batch_identities=3", "train.shift=1"]
CLASSES = ["data.height=8", "data.width=8", "model.small_resnet={blocks: [1, 1, 1, 1], width: 8}"]
CLIP = (
    "model.clipreid={width: 8, depth: 2, heads: 1, patch: 8, projection: 4, text_width: 4, "
    "text_depth: 1, text_heads: 1, prompts: {batch_size: 8, recipe: {epochs: 1, lr: 0.01}}}"
)
SOME = "baselines={salun: {steps: 1}, lora: {steps: 1}, loft: {steps: 1}, munba: {steps: 1}}"
CASES = {
    "veri": (datasets.veri, [*REID, VIT, "data.viewpoints=data/set"]),
    "regdb": (datasets.regdb, [*REID, VIT, "split.keep=2"]),
    "market-agw": (
        datasets.market,
        [*REID, "model.agw={blocks: [1, 1, 1, 1], width: 2, non_local: [0, 1, 0, 0]}", SOME],
    ),
    "market-clip": (datasets.market, [*REID, CLIP, SOME]),
    "cifar10": (datasets.cifar_archive, [*CLASSES, SOME]),
    "cifar100": (datasets.class_folders, CLASSES),
    "tinyimagenet": (datasets.tinyimagenet, CLASSES),
    "cifar10-half": (
        datasets.class_folders,
        [*CLASSES, "shadows={seeds: [], redrawn: [1, 2, 3, 4]}"],
    ),
}


def study_of(root, preset, draw, settings):
    source = draw(root / "data/set").relative_to(root)
    return make(root, preset, *shortened(), f"data.root={source}", *settings)


def table(root, name):
    with (root / f"results/tables/{name}.csv").open() as file:
        return {row["method"]: row for row in csv.DictReader(file)}


@pytest.mark.parametrize("preset", CASES)
def test_from_data_to_tables(cli, tmp_path, preset):
    root = study_of(tmp_path, preset, *CASES[preset])
    build(root, skip=["figures"])
    metrics = json.loads((root / "results/metrics.json").read_text())
    core, main, paper = metrics["methods"]["core"], table(root, "main"), table(root, "paper")
    assert metrics["certificate"] == {"verified": True}
    assert 0 < metrics["forgetting_rank"]["floor"] <= metrics["forgetting_rank"]["full"] < 1
    assert "diverged" not in "".join(main)
    assert "data.height" in (root / "results/tables/paper.md").read_text()
    if "retain_accuracy" in core:
        assert core["forget_accuracy"] == 0, "Core has no row for a deleted class"
        assert float(main["Core"]["retain_accuracy"]) == round(core["retain_accuracy"], 1)
    else:
        assert float(paper["Core"]["map"]) == round(core["map"], 1) > 0
        assert ("map_reverse" in core) == (preset == "regdb")
    if preset == "regdb":
        assert paper["Core"]["map_reverse_paper"] == "55.4"
        assert paper["SSD, not run"]["map"] == ""

    for planned in Plan(Study(root)).training:
        log = (root / planned.job.log).read_text()
        trained = [int(line.split()[3]) for line in log.splitlines() if " trained " in line]
        expected = sum(n for kind, n in planned.steps.items() if kind != "payload")
        assert sum(trained) == expected or "loft" in planned.job.name or "restored" in log

    if preset == "cifar10":  # the archive holds the deleted class, and a replay does without it
        shutil.rmtree(root / "data/set")
    status, out, _ = cli("verify", root / "results/release")
    assert (status, out[:8]) == (0, "Verified")


def test_a_study_with_an_imported_original(cli, tmp_path):
    torch.save(transreid_file.checkpoint(), tmp_path / "model.pth")
    sets = [word for setting in transreid_file.SETTINGS for word in ("--set", setting)]
    cli("import", tmp_path / "model.pth", "--preset", "market", "-o", tmp_path / "theirs", *sets)
    settings = [*REID, *transreid_file.SETTINGS, "original.checkpoint=theirs"]
    root = study_of(tmp_path, "market", datasets.market, settings)
    build(root, skip=["figures"])
    assert " trained " not in (root / "logs/original@42.log").read_text()
    assert table(root, "main")["Original"]["updates"] == ""
    assert json.loads((root / "results/metrics.json").read_text())["certificate"]["verified"]

    # Full has the checkpoint's pixel statistics, and Core the preset's; one input serves both.
    rows, expected = Scores.open(root / "results/score/42/methods/full.safetensors").embedded()
    images = [
        with_role(read_list(root / "results/split/42/roles.csv"), *ROLES)[row] for row in rows
    ]
    model = mome.load(root / "results/release", root / "results/consolidate/42/payload.safetensors")
    model.mode = "full"
    pixels = model.preprocess(root / "data/set" / image.path for image in images)
    found = model(pixels, [image.camera for image in images])
    assert unit_vectors(found.numpy()) == pytest.approx(expected, abs=1e-3)

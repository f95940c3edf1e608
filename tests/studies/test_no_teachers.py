"""With `teachers.seeds: []`, Core is a plain run on the retained images."""

import json

import pytest

import mome
from inprocess import build, make
from mome.config.params import parse_settings
from mome.models.weights import digest_module, load_network
from mome.study.presets import preset_text
from workspace import TINY


def core_of(root):
    return digest_module(load_network(root / "results/core/42/core.safetensors"))


@pytest.mark.slow_under("snakemake")
def test_it_is_the_core_that_gives_its_teachers_no_weight(small, engine, cli):
    small.set("core.distill.weight=0")
    build(small.root)
    unweighted = core_of(small.root)

    small.set("core.distill.weight=1", "teachers.seeds=[]")
    small.run("mome", "check")
    (small.root / "results/teachers").rename(small.root / "aside")
    assert small.rebuild(engine)[0] == {"core@42"}
    assert core_of(small.root) == unweighted
    release = small.root / "results/release"
    assert json.loads((release / "certificate.json").read_text())["teachers"] == []
    assert cli("verify", release)[0] == 0


def test_a_whole_study_needs_none(tmp_path):
    lengths = "references.recipe.steps=12", "baselines={}"
    root = make(tmp_path / "study", "quick", *TINY, "teachers.seeds=[]", *lengths)
    build(root)
    metrics = json.loads((root / "results/metrics.json").read_text())
    assert metrics["release"]["map"] == metrics["methods"]["retrain_matched"]["map"]
    assert not mome.results(root).empty


def test_a_preset_without_its_stage_loses_its_stripes():
    timm = parse_settings(preset_text("custom-resnet", ["model.timm.stages=null"]), "").model.timm
    assert (timm.stages, timm.stripes) == (None, 1)

import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from mome.base.errors import InputError
from mome.config.params import parse_settings, restricted_settings
from mome.config.schema import Settings
from mome.engine.cluster import environment
from mome.study.scaffold import changed_from, preset_text, presets

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("name", presets())
def test_only_generated_presets_hold_out_controls(name):
    settings = parse_settings(preset_text(name), name)
    assert (settings.split.controls > 0) == (settings.data.format == "generated")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("tables.digit=2", "tables.digit is not a setting.*Did you mean digits"),
        ("core.recipe.lr=fast", "core.recipe.lr should be a valid number, not 'fast'"),
        ("core.recipe.lr=.nan", "core.recipe.lr should be a finite number"),
        ("core.recipe.steps=true", "core.recipe.steps should be a valid integer"),
        ("core.recipe.epochs=2", "core.recipe: give either steps or epochs"),
        ("split.controls=2", "too few controls"),
        ("split.keep=some", "split.keep should be"),
        ("split.seeds=42", "split.seeds should be a valid list"),
        ("shadows.seeds=[5]", "shadows.seeds should have at least 2"),
        ("shadows.seeds=[5, 5]", "shadows.seeds: lists a number twice"),
        ("references.seeds=[1001, 5]", "teachers.seeds and references.seeds share seed 1001"),
        ("teachers.seeds=[]; experiments.recipe=true", "one_teacher, which needs"),
        ("references.seeds=[42, 5]", "split.seeds and references.seeds share seed 42"),
        ("model.transreid.heads=5", "must be a multiple of heads"),
        ("model.timm.options.checkpoint_path=x", "name weights in model.pretrained"),
        ("device=gpu", "device should be 'auto', 'cpu' or 'cuda'"),
        ("data.format=cifar10", "set model.task to classification"),
        ("train.batch_size=32", "train.batch_size does not apply"),
        ("original.checkpoint=model.pth", "set split.controls and split.validation to 0"),
        ("baselines.srub={}", "Did you mean scrub"),
        ("baselines.ga.lr=[]", "ga.lr is a sweep"),
        ("baselines.core={function: 'a.py:f'}", "already a row's name"),
        ("baselines.a/b={function: 'a.py:f'}", "names files"),
        ("experiments.ablation=[no_step_2]", "experiments.ablation should be"),
        ("device", "write KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(InputError, match=message):
        preset_text("quick", override.split("; "))


def test_departures_from_a_paper_preset_are_those_that_shape_a_result():
    overrides = ["data.root=elsewhere", "baselines.scrub.temperature=9", "core.recipe.steps=9"]
    overrides += ["baselines.own={function: 'a.py:f'}"]
    settings = parse_settings(preset_text("market", overrides), "test")
    assert changed_from("market", settings) == ["core.recipe.steps", "baselines.scrub.temperature"]


def test_broken_yaml_is_located():
    with pytest.raises(InputError, match=r"params\.yaml, line 2: found duplicate key"):
        parse_settings("threads: 1\nthreads: 2\n", "params.yaml")


def test_overrides_keep_comments_and_read_exponents_as_numbers():
    text = preset_text("quick", ["core.recipe.lr=5e-4"])
    assert parse_settings(text, "test").core.recipe.lr == 0.0005
    assert text.startswith("# quick")


def test_a_stage_cannot_read_a_setting_it_did_not_declare():
    settings = restricted_settings(parse_settings(preset_text("quick"), "test"), ["core.recipe"])
    assert settings.core.recipe.steps
    for read in (lambda: settings.core.distill, lambda: settings.cotrain):
        with pytest.raises(AttributeError):
            read()


def test_cuda_is_never_silently_replaced_by_the_cpu(monkeypatch):
    monkeypatch.setattr(environment, "_gpu", lambda: None)
    assert environment.resolve_device("auto") == "cpu"
    with pytest.raises(InputError, match="device is cuda"):
        environment.resolve_device("cuda")


@pytest.mark.parametrize(("flag", "precision"), [("avx2", "fp32"), ("avx512_bf16", "bf16")])
def test_automatic_precision_follows_the_processor(monkeypatch, flag, precision):
    monkeypatch.setattr(environment, "_processor", lambda: {"processor_features": [flag]})
    assert environment.resolve_precision("auto", "cpu") == precision
    assert environment.resolve_precision("bf16", "cpu") == "bf16"


def test_every_setting_is_documented():
    def names(section):
        for name, field in section.model_fields.items():
            yield name
            if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
                yield from names(field.annotation)

    quoted = re.findall(r"`([^`\n]+)`", (ROOT / "docs/reference/settings.md").read_text())
    assert set(names(Settings)) <= {word for text in quoted for word in text.split(".")}

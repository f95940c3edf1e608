import json
import runpy
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from errors import raises_code
from mome.base.errors import InputError
from mome.config.params import parse_settings, restricted_settings
from mome.config.values import parse_yaml
from mome.engine.cluster import environment
from mome.study.presets import changed_from, preset_text, presets

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("name", presets())
def test_only_generated_presets_and_the_reproduction_hold_out_controls(name):
    settings = parse_settings(preset_text(name), name)
    holds_out = settings.data.format == "generated" or name == "market-tiny"
    assert (settings.split.controls > 0) == holds_out


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("tables.digit=2", ["tables.digit ", "digits"]),
        ("core.recipe.lr=fast", ["core.recipe.lr", "'fast'"]),
        ("core.recipe.lr=.nan", ["core.recipe.lr", "nan"]),
        ("core.recipe.steps=true", ["core.recipe.steps", "True"]),
        ("core.recipe.epochs=2", ["core.recipe", "steps", "epochs"]),
        ("split.controls=2", ["split.controls", "5"]),
        ("split.keep=some", ["split.keep", "'all'"]),
        ("split.seeds=42", ["split.seeds", "42"]),
        ("shadows.seeds=[5]", ["shadows.seeds", "2"]),
        ("shadows.seeds=[5, 5]", ["shadows.seeds"]),
        ("references.seeds=[1001, 5]", ["teachers.seeds", "references.seeds", "1001"]),
        ("teachers.seeds=[]; experiments.recipe=true", ["one_teacher", "teachers.seeds"]),
        ("references.seeds=[42, 5]", ["split.seeds", "references.seeds", "42"]),
        ("model.transreid.heads=5", ["model.transreid", "heads", "48"]),
        ("model.timm.options.checkpoint_path=x", ["checkpoint_path", "model.pretrained"]),
        ("device=gpu", ["device", "'cuda'"]),
        ("data.format=cifar10", ["model.task", "classification"]),
        ("train.batch_size=32", ["train.batch_size"]),
        ("original.checkpoint=model.pth", ["split.controls", "split.validation"]),
        ("baselines.srub={}", ["srub", "scrub"]),
        ("baselines.ga.lr=[]", ["ga.lr"]),
        ("baselines.core={function: 'a.py:f'}", ["baselines", "core"]),
        ("baselines.a/b={function: 'a.py:f'}", ["'a/b'"]),
        ("experiments.ablation=[no_step_2]", ["experiments.ablation", "no_step2"]),
    ],
)
def test_a_bad_setting_is_named(override, named):
    with raises_code("bad-setting", *named):
        preset_text("quick", override.split("; "))


def test_an_override_needs_a_value():
    with raises_code("bad-override", "device"):
        preset_text("quick", ["device"])


def test_departures_from_a_paper_preset_are_those_that_shape_a_result():
    overrides = ["data.root=elsewhere", "baselines.scrub.temperature=9", "core.recipe.steps=9"]
    overrides += ["baselines.own={function: 'a.py:f'}"]
    settings = parse_settings(preset_text("market", overrides), "test")
    assert changed_from("market", settings) == ["core.recipe.steps", "baselines.scrub.temperature"]


def test_broken_yaml_is_located():
    with raises_code("bad-yaml", "params.yaml, line 2", "threads"):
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


def test_the_page_and_the_schema_are_those_that_the_fields_give():
    generator = runpy.run_path(ROOT / "scripts/settings_docs.py")
    assert generator["PAGE"].read_text(encoding="utf-8") == generator["page"]()
    assert generator["SCHEMA"].read_text(encoding="utf-8") == generator["json_schema"]()


def schema_errors(text):
    schema = json.loads((ROOT / "workflow/params.schema.json").read_text())
    errors = Draft202012Validator(schema).iter_errors(parse_yaml(text, "params.yaml"))
    return [".".join(error.absolute_path) for error in errors]


@pytest.mark.parametrize("name", presets())
def test_an_editor_accepts_each_preset(name):
    assert "$schema=workflow/params.schema.json" in preset_text(name)
    assert schema_errors(preset_text(name)) == []


def test_an_editor_accepts_sweeps_and_marks_a_misspelling():
    text = preset_text("quick", ["core.recipe.lr=[1e-3, 1e-2]", "original.seed=[0, 1]"])
    assert schema_errors(text) == []
    assert schema_errors(text.replace("clip_norm", "clipnorm")) == ["train"]

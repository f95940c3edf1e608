import pytest

from errors import raises_code
from mome.config.params import parse_settings
from mome.config.parts import PARTS
from mome.config.values import overridden
from mome.config.variants import baseline_runs
from mome.study.presets import preset_text
from mome.study.variants import lists_of


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (["core.distill.weight=[1, -1]"], "distill.weight -1"),
        (["core.recipe.lr=[1e-3, 2026-01-01]"], "recipe.lr"),
        (["core.recipe.lr=[1e-3, 0.001]"], "core.recipe.lr"),
        (["core_sweep={core.distill.weight: [0.3, 0.5]}"], "core_sweep"),
        (["core.distill.weight=[1, 2]", "research=false"], "research"),
        (["original.seed=[0, 0]"], "original.seed"),
        (["original.seed=[0, 1]", "repeats={original: 3}"], "`repeats`"),
        (["repeats.full=[42]"], "repeats.full"),
        (["baselines.ga.seed=[1, 1]"], "ga.seed"),
        (["baselines.ga.seed=-1"], "ga.seed"),
    ],
)
def test_a_bad_list_is_named(settings, named):
    with raises_code("bad-setting", named):
        preset_text("quick", settings)


def test_experiments_may_change_a_setting_that_is_swept():
    swept = ["core.distill.weight=[1, 2]", "core.recipe.lr=[1e-3, 1e-2]"]
    settings = parse_settings(preset_text("quick-all", swept), "")
    variants = (own for family in lists_of(settings, PARTS).values() for own in family.values())
    assert {overridden(settings, own).core.distill.weight for own in variants} == {0, 1, 2}


def test_a_seed_that_is_no_whole_number_is_a_users_own_setting():
    own = (
        "{a: {function: 'f.py:f', seed: [null, x]}, zero_rows: {function: 'f.py:f', seed: [4, 5]}}"
    )
    runs = baseline_runs(parse_settings(preset_text("quick", [f"baselines={own}"]), "").baselines)
    assert {key: row.settings["seed"] for key, row in runs.items()} == {
        "zero_rows": 4,
        "zero_rows__seed_5": 5,
        "a__seed_null": None,
        "a__seed_x": "x",
    }

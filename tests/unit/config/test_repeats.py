import re

import pytest

from mome.base.errors import InputError
from mome.config.params import parse_settings
from mome.config.values import overridden
from mome.config.variants import baseline_runs
from mome.study.scaffold import preset_text
from mome.study.variants import variants_of


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["core.distill.weight=[1, -1]"], "at distill.weight -1 of its sweep"),
        (["core.recipe.lr=[1e-3, 2026-01-01]"], "at recipe.lr"),
        (["core.recipe.lr=[1e-3, 0.001]"], "core.recipe.lr is a sweep; list each value once"),
        (["core_sweep={core.distill.weight: [0.3, 0.5]}"], "list the values in core"),
        (["core.distill.weight=[1, 2]", "research=false"], "needs research"),
        (["original.seed=[0, 0]"], "original.seed lists a number twice"),
        (["original.seed=[0, 1]", "repeats={original: 3}"], "original.seed lists its seeds"),
        (["repeats.full=[42]"], "already runs under 42"),
        (["baselines.ga.seed=[1, 1]"], "ga.seed should be"),
        (["baselines.ga.seed=-1"], "ga.seed should be"),
    ],
)
def test_a_bad_list_is_named(settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        preset_text("quick", settings)


def test_experiments_may_change_a_setting_that_is_swept():
    swept = ["core.distill.weight=[1, 2]", "core.recipe.lr=[1e-3, 1e-2]"]
    settings = parse_settings(preset_text("quick-all", swept), "")
    variants = (own for family in variants_of(settings).values() for own in family.values())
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

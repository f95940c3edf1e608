import re

import pytest

from errors import raises_code
from mome.config.overlays import resolve_preset
from mome.config.params import load_settings, parse_settings
from mome.config.values import flattened, parse_yaml
from mome.study.presets import preset_text, presets
from workspace import RELEASED

PARENT = """\
# The parent.

threads: 1

data:
  # About the root.
  root: a # at the end
  height: 8

# About training.
train: {flip: 0.5, shift: 1}

tables:
  digits: 3
"""


@pytest.fixture
def overlay(tmp_path):
    def resolved(body):
        (tmp_path / "parent.yaml").write_text(PARENT)
        (tmp_path / "child.yaml").write_text(f"# The child.\n\nextends: parent\n\n{body}")
        return resolve_preset(tmp_path / "child.yaml")

    return resolved


def test_a_block_is_merged_and_a_line_is_replaced(overlay):
    text = overlay("data:\n  height: 16\n  width: 4\ntrain: {shift: 2}\ntables: !remove\n")
    assert parse_yaml(text, "child") == {
        "threads": 1,
        "data": {"root": "a", "height": 16, "width": 4},
        "train": {"shift": 2},
    }


def test_comments_stay_with_their_values(overlay):
    text = overlay("# About the shift.\ntrain: {shift: 2}\n")
    comments = re.findall("# (.*)", text)
    assert comments == ["The child.", "About the root.", "at the end", "About the shift."]


def test_a_block_cannot_be_merged_into_a_line(overlay):
    with raises_code("bad-overlay", "child.yaml", "train"):
        overlay("train:\n  shift: 2\n")


@pytest.mark.parametrize("file", sorted(RELEASED.glob("0.3.0/presets/*")), ids=lambda f: f.stem)
def test_each_released_preset_has_the_settings_that_it_had(file):
    before = flattened(load_settings(file).model_dump())
    name = {"custom": "custom-resnet"}.get(file.stem, file.stem)
    now = flattened(parse_settings(preset_text(name), name).model_dump())
    if before["model.pretrained"]:
        assert re.fullmatch(f"{before['model.pretrained']}@[0-9a-f]{{40}}", now["model.pretrained"])
        before["model.pretrained"] = now["model.pretrained"]
    if file.stem.startswith("quick"):
        before["device"] = "cpu"
    assert now == before


@pytest.mark.parametrize("name", presets())
def test_a_preset_states_the_terms_of_its_data_and_weights(name):
    lines = preset_text(name).splitlines()
    outside = re.compile(r"  root: data/(?!photos)|  pretrained: (?!null)")
    above = [lines[number - 1] for number, line in enumerate(lines) if outside.match(line)]
    assert above
    assert all(line.lstrip().startswith("#") for line in above)

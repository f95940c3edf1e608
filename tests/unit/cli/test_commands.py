import json

import pytest

import mome
from inprocess import make
from mome.base.errors import InputError
from mome.config.params import load_settings
from own import SMALL, photos, request

FEW = "data.generated={train_identities: 40, test_identities: 3, images: 6}"


def test_check_counts_the_first_split(cli, tmp_path):
    cli("init", tmp_path, "--set", FEW, "--set", "split.controls=6", "--set", "split.fraction=0.65")
    status, out, _ = cli("check", "--json", cwd=tmp_path)
    counts = {role: tuple(count.values()) for role, count in json.loads(out).items()}
    assert status == 0
    assert (counts["train"], counts["query"], counts["gallery"]) == ((240, 40), (6, 3), (12, 3))
    assert (counts["forget"], counts["retain"], counts["control"]) == ((120, 20), (56, 14), (36, 6))
    assert not (tmp_path / "results").exists()


def test_check_gives_scripts_its_plan_or_each_of_its_errors(cli, tmp_path):
    root = make(tmp_path / "study", "custom", *SMALL, "teachers.seeds=[1, 2]")
    photos(root / "data/photos")
    request(root, "007")
    found = mome.check(root)
    assert json.loads(cli("check", "--json", cwd=root)[1]) == found
    steps = found["training"]["core"]["steps"]
    assert found["training"]["teachers"] == {"jobs": 2, "built": 0, "steps": 2 * steps}
    assert found["plan"]["steps_left"] == 3 * steps > 0
    request(root, *(f"stranger {number}" for number in range(30)))
    status, out, _ = cli("check", "--json")
    assert (status, sum("stranger" in one for one in json.loads(out)["errors"])) == (2, 30)
    with pytest.raises(InputError) as raised:
        mome.check()
    assert raised.value.problems == json.loads(out)["errors"]
    assert "has no params.yaml" in json.loads(cli("check", "--json", cwd=tmp_path)[1])["errors"][0]


def test_use_keeps_the_settings_that_it_replaces(cli, tmp_path):
    cli("init", tmp_path, "--set", "tables.digits=5")
    assert cli("use", "mpdd", "--set", "data.root=dogs", cwd=tmp_path)[0] == 0
    assert load_settings(tmp_path / "params.yaml").data.root == "dogs"
    assert load_settings(tmp_path / "params.yaml.bak").tables.digits == 5


def test_a_refused_command_changes_nothing(cli, tmp_path):
    cli("init", tmp_path)
    before = (tmp_path / "params.yaml").read_bytes()
    for arguments, message in [
        (["use", "quik"], "Did you mean quick"),
        (["use", "mpdd", "--set", "threads=0"], "threads"),
        (["init", ".", "--preset", "mpdd"], "already exists"),
    ]:
        status, _, error = cli(*arguments, cwd=tmp_path)
        assert status == 2
        assert message in error
    assert (tmp_path / "params.yaml").read_bytes() == before


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.backbone=TransReID", "Did you mean transreid"),
        ("model.pretrained=params.yaml", "cannot be read as plain tensors"),
        ("baselines.ga.rate=1", "baselines.ga.rate is not a setting"),
        ("baselines.mine={function: 'absent.py:f'}", "there is no file"),
        ("model.pretrained=absent.safetensors", "neither an existing"),
        ("split.request=absent.txt", "split.request: there is no file"),
    ],
)
def test_check_finds_what_the_settings_alone_do_not_show(cli, tmp_path, setting, message):
    cli("init", tmp_path, "--set", FEW, "--set", "split.controls=6", "--set", setting)
    status, _, error = cli("check", cwd=tmp_path)
    assert status == 2
    assert message in error


def test_check_outside_a_study(cli, tmp_path):
    status, _, error = cli("check", cwd=tmp_path)
    assert status == 2
    assert "mome init" in error

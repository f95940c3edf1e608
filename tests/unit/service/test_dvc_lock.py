"""A purge drops from `dvc.lock` the stages that hold forgotten data, and no others."""

from mome.config.values import parse_yaml
from mome.service.purge.dvc import cleaned_lock

LOCK = """\
schema: '2.0'
stages:
  split:
    outs:
    - {path: results/split/42/full.pack, md5: sensitive}
  core:
    deps:
    - {path: results/digests/core.json, md5: uncached}
    outs:
    - {path: results/core/42/core.safetensors, md5: clean}
"""


def test_the_clean_stages_stay_and_a_second_purge_changes_nothing(tmp_path):
    (lock := tmp_path / "dvc.lock").write_text(LOCK)
    lock.write_text(cleaned_lock(lock, {"clean"}))
    stages = parse_yaml(lock.read_text(), "dvc.lock")["stages"]
    assert stages == {"core": parse_yaml(LOCK, "dvc.lock")["stages"]["core"]}
    assert cleaned_lock(lock, {"clean"}) is None

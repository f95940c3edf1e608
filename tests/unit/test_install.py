"""`./run` installs the versions that made the committed results, wherever they exist."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def test_each_requirement_has_an_exact_version_within_its_range():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if line[0] != "#"]
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", line) for line in lines)
    versions = {canonicalize_name(n): v for n, v in (line.split("==") for line in lines)}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in map(Requirement, project["dependencies"]):
        assert versions[canonicalize_name(requirement.name)] in requirement.specifier


@pytest.mark.parametrize(
    ("refused", "constrained", "status"),
    [("nothing", [True], 0), ("--constraint", [True, False], 0), ("install", [True, False] * 2, 1)],
)
def test_run_prefers_the_exact_versions_and_installs_once(tmp_path, refused, constrained, status):
    for name in ("run", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("python", "pip"):
        stand_in = tmp_path / ".venv/bin" / name
        stand_in.write_text(
            f'#!/bin/sh\necho "$*" >>calls\ncase "$*" in *\\ {refused}\\ *) exit 1;; esac\n'
        )
        stand_in.chmod(0o755)
    for _ in range(2):
        assert subprocess.run(["./run", "true"], cwd=tmp_path).returncode == status
    calls = (tmp_path / "calls").read_text().splitlines()
    assert ["--constraint" in call for call in calls] == constrained

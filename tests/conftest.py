import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"
os.environ["DVC_NO_ANALYTICS"] = "1"

# The same examples on every run, unless `--hypothesis-profile=fresh` asks for others.
_PATIENT = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", derandomize=True, **_PATIENT)
settings.register_profile("fresh", derandomize=False, **_PATIENT)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    under = item.get_closest_marker("slow_under")
    if under and item.callspec.params["engine"] in under.args:
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def _outside_any_study(tmp_path, monkeypatch):
    """The checkout is a study, and some commands act on the one that they are run in."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def dog_photos():
    if "MOME_TEST_DATA" not in os.environ:
        pytest.skip("MOME_TEST_DATA does not name a folder that holds mpdd/")
    return Path(os.environ["MOME_TEST_DATA"]) / "mpdd"


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run `mome` in this process; returns its status, its output and its messages."""
    from mome.cli import main

    def call(*arguments, cwd=None):
        monkeypatch.setattr("sys.argv", ["mome", *map(str, arguments)])
        if cwd:
            monkeypatch.chdir(cwd)
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        return (stopped.value.code or 0, *capsys.readouterr())

    return call

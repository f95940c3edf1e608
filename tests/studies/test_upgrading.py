"""A study that an earlier version built verifies, upgrades, builds again and keeps its edits.

Each `built-study.tar.xz` is a `custom` study of `own.photos`, with a request for `own.FIRST`, as
that version's own code built it.
"""

import json
import tarfile
from zipfile import ZipFile

import pytest

from errors import codes_in
from inprocess import build, make
from mome.base.version import __version__
from mome.config.values import parse_yaml
from mome.study.presets import template
from mome.study.scaffold import study_files
from mome.study.study import Study
from own import FIRST, contents, digest, request, retained
from workspace import RELEASED, Workspace

VERSIONS = ["0.2.0", "0.3.0"]
OWN_STAGE = "  mine:\n    cmd: touch mine.txt\n    outs: [mine.txt]\n"


def unpack(version, root):
    with tarfile.open(RELEASED / version / "built-study.tar.xz") as archive:
        archive.extractall(root, filter="data")
    return root


@pytest.fixture(params=VERSIONS)
def old(request, tmp_path, monkeypatch):
    monkeypatch.chdir(root := unpack(request.param, tmp_path / "study"))
    return root


@pytest.fixture
def old_research(tmp_path, monkeypatch):
    """A study of 0.3.0 with the whole graph, which has not been built."""
    monkeypatch.chdir(root := make(tmp_path / "study", "quick"))
    for file in root.glob("stages/*"):
        file.unlink()
    ZipFile(template() / "workflow/released/0.3.0.zip").extractall(root)
    return root


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_the_checkout_has_this_versions_stamp():
    assert (template() / "stages/VERSION").read_text().strip() == __version__


@pytest.mark.parametrize(
    "command", [["snakemake", "-j1"], ["stages/digests.py"], ["stages/core.py"]]
)
def test_an_old_study_gets_one_message(old, command):
    said = Workspace(old, template() / "src").run(*command, status=2).stderr
    assert codes_in(said) == {"study-outdated"}
    assert "mome upgrade" in said
    assert said.count("error: ") == 1
    assert "Traceback" not in said


def test_it_verifies_upgrades_builds_again_and_keeps_its_requesters_out(old, cli):
    portable = "precision: portable" in (old / "params.yaml").read_text()
    verified = {0} if portable else {0, 3}  # Other arithmetic replays only on the same processor.
    assert cli("verify", "results/release")[0] in verified
    settings, results, before = (
        (old / "params.yaml").read_text(),
        contents(old / "results"),
        digest(old),
    )

    status, _, said = cli("upgrade")
    assert status == 0
    assert not codes_in(said)
    assert (old / "params.yaml").read_text() == settings
    assert contents(old / "results") == results
    assert cli("verify", "results/release")[0] in verified
    for name, source in study_files().items():
        assert name == "dvc.yaml" or (old / name).read_text() == source.read_text()

    if portable:
        build(old)
        assert digest(old) == before
    request(old, later := retained(old)[-1])
    build(old)
    assert not {*FIRST, later} & set(retained(old))
    assert cli("verify", "results/release")[0] == 0


def test_edits_to_scripts_profiles_and_a_narrow_graph_are_kept(old, cli):
    with (old / "stages/summary.py").open("a") as script:
        script.write("\nprint('mine')\n")
    (old / "stages/mine.py").write_text("print('mine')\n")
    edit(old / "profiles/slurm/config.yaml", "  # slurm_partition: gpu", "  slurm_partition: big")
    edit(old / "profiles/default/config.yaml", "nolock: true", "nolock: false")
    edit(old / "dvc.yaml", "  teachers:\n", f"{OWN_STAGE}  teachers:\n    frozen: true\n")
    edit(old / ".gitignore", "/logs/\n", "/logs/\n/notes/\n")
    graph = (old / "dvc.yaml").read_text()

    assert not codes_in(cli("upgrade")[2])
    new_script = (template() / "stages/summary.py").read_text()
    assert (old / "stages/summary.py").read_text() == new_script + "\nprint('mine')\n"
    assert (old / "stages/mine.py").exists()
    slurm, default = (
        parse_yaml((old / f"profiles/{name}/config.yaml").read_text(), name)
        for name in ("slurm", "default")
    )
    assert slurm["default-resources"]["slurm_partition"] == "big"
    new_default = parse_yaml((template() / "profiles/default/config.yaml").read_text(), "new")
    assert default == new_default | {"nolock": False}
    jobs = {job.stage: job for job in Study(old).graph.jobs()}
    assert jobs["mine"].command == "touch mine.txt"
    assert jobs["teachers"].frozen
    ignored = set((old / ".gitignore").read_text().splitlines())
    assert ignored >= {"/notes/", *(template() / ".gitignore").read_text().splitlines()}
    assert (old / ".mome/replaced/1/dvc.yaml").read_text() == graph

    before = contents(old)
    assert cli("upgrade")[0] == 0
    assert contents(old) == before


def test_edits_to_the_whole_graph_are_kept(old_research, cli):
    edit(old_research / "dvc.yaml", "  core:\n", f"{OWN_STAGE}  core:\n")
    edit(old_research / "dvc.yaml", "digests/tables.json,", "digests/tables.json, mine.txt,")
    assert not codes_in(cli("upgrade")[2])
    jobs = {job.name: job for job in Study(old_research).graph.jobs()}
    new_jobs = {job.name: job for job in Study(make(old_research / "new", "quick")).graph.jobs()}
    assert jobs.pop("mine").command == "touch mine.txt"
    assert set(jobs.pop("tables").deps) == {*new_jobs.pop("tables").deps, "mine.txt"}
    assert jobs == new_jobs


def test_a_conflicting_edit_is_never_dropped_in_silence(tmp_path, cli):
    root = unpack("0.2.0", tmp_path / "study")
    line = "from mome.pipeline.job import Job, run"
    edit(root / "stages/core.py", line, f"{line}, execute")
    edit(root / "stages/split.py", line, f"{line}  # Only a comment.")
    said = cli("upgrade", cwd=root)[2]
    assert "upgrade-conflict" in codes_in(said)
    assert "stages/core.py" in said
    assert "stages/split.py" not in said
    assert f"{line}, execute" in (root / "stages/core.py").read_text()
    status, out, _ = cli("check", "--json")
    assert status == 2
    assert "stages/core.py" in json.loads(out)["errors"][0]


def test_scripts_of_no_released_version_are_replaced_and_kept_aside(old_research, cli):
    for script in old_research.glob("stages/*.py"):
        script.write_text("UNRELEASED = True\n")
    edit(old_research / "dvc.yaml", "      ledger: true\n", "")
    edit(old_research / "dvc.yaml", "  core:\n", f"{OWN_STAGE}  core:\n")
    assert codes_in(cli("upgrade")[2]) == {"upgrade-conflict"}
    assert (old_research / ".mome/replaced/1/stages/core.py").read_text() == "UNRELEASED = True\n"
    assert "UNRELEASED" not in (old_research / "stages/core.py").read_text()
    jobs = {job.stage: job for job in Study(old_research).graph.jobs()}
    assert jobs["split"].meta["ledger"]
    assert "mine" in jobs


@pytest.mark.parametrize(("stamp", "code"), [("99.0", "study-too-new"), ("<<<", "bad-stamp")])
def test_a_study_with_another_stamp_is_left_alone(tmp_path, cli, stamp, code):
    (make(tmp_path, "quick") / "stages/VERSION").write_text(stamp)
    before = contents(tmp_path)
    for command in (["upgrade"], ["check"], ["use", "quick"]):
        assert codes_in(cli(*command)[2]) == {code}
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_an_upgraded_study_builds_under_a_real_engine(old, installed, engine):
    study = Workspace(old, installed)
    study.git("init")
    study.run("mome", "upgrade")
    request(old, later := retained(old)[-1])
    study.build(engine)
    assert not {*FIRST, later} & set(retained(old))

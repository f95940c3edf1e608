"""Both engines do what their own manuals lead a user to expect."""

import errno
import json
import re
import shutil

import pytest

from errors import codes_in, raises_code
from inprocess import build
from mome.base.errors import CheckFailed, exit_on_bad_input
from mome.engine.cluster import launch
from mome.engine.store import StoreEntry
from mome.study.study import Study
from own import change, contents, digest, request, retained
from workspace import ENGINES, Workspace

only_snakemake = pytest.mark.parametrize(
    "engine", [pytest.param("snakemake", marks=pytest.mark.xdist_group("snakemake"))]
)
only_dvc = pytest.mark.parametrize(
    "engine", [pytest.param("dvc", marks=pytest.mark.xdist_group("dvc"))]
)


def test_forcing_computes_again_and_says_whether_the_bytes_are_the_same(small, engine):
    before = small.logged(" started\n")
    arguments = ["repro", "-sf", "core@42"] if engine == "dvc" else ["-j2", "--forcerun", "core"]
    said = small.run(engine, *arguments).stderr
    assert set(small.logged(" started\n") - before) == {"core@42"}
    assert re.search(r"core@42.* built in .*, to the same bytes as before", said)
    assert " trained " not in said, "the detail is in the log"


def test_forcing_a_job_that_does_not_repeat(own, monkeypatch, capsys):
    Workspace(own, None).add_stages(
        "stages: {dice: {cmd: python stages/dice.py, outs: [results/dice.txt]}}",
        stages__dice="import uuid\nfrom mome.study.job import run\n\n"
        "def main(job):\n    job.outputs['dice'].write_text(uuid.uuid4().hex)\n",
    )
    build(own)
    (own / "results/dice.txt").unlink()
    monkeypatch.setenv("MOME_FORCE", "dice")
    build(own)
    assert "to different bytes" in capsys.readouterr().err


def test_a_first_run_shows_a_line_for_each_job_and_then_the_table(built, engine):
    study = built(engine)
    said = (study.root.parent / f"{engine}.txt").read_text()
    lines = re.findall(r"^\[(?:\d+/\d+\] )?([\w@-]+)[:\]] (.*)", said, re.MULTILINE)
    jobs = [job.name for job in Study(study.root).graph.jobs() if job.stage != "digests"]
    assert sorted(name for name, _ in lines) == sorted(jobs)
    assert all(re.match("built in|already built", ending) for _, ending in lines)


@only_snakemake
def test_a_dry_run_writes_nothing_and_names_the_cause(small):
    small.set("teachers.recipe.lr=0.5")
    before = contents(small.root, but=(".snakemake",))
    said = small.run("snakemake", "-n").stdout
    assert contents(small.root, but=(".snakemake",)) == before
    cause = "setting teachers.recipe.lr changed from 0.002 to 0.5"
    assert f"teachers@42-1001 will run: {cause}" in said
    assert f"upstream, in teachers@42-1001, {cause}" in said
    assert "keys/" not in said


@only_snakemake
def test_commands_that_run_nothing_need_no_data(small):
    shutil.rmtree(small.root / "data")
    for flag, shown in [
        ("--dag", "digraph"),
        ("--list-rules", "core"),
        ("--summary", "results/release"),
    ]:
        assert shown in small.run("snakemake", flag).stdout
    unlocked = small.run("snakemake", "--unlock")
    assert "Unlocked" in unlocked.stdout + unlocked.stderr
    linted = small.run("snakemake", "--lint", status=None)
    assert "error:" not in linted.stderr
    assert re.search("Lints for|Congratulations", linted.stderr)
    for flags in (["--config", "threads=2"], ["--configfile", "params.yaml"]):
        said = small.run("snakemake", "-j1", *flags, status=2).stderr
        assert codes_in(said) == {"snakemake-config"}


@only_snakemake
def test_snakemake_points_to_a_failed_jobs_log(small):
    small.add_stages(
        "stages: {bad: {cmd: python stages/bad.py, outs: [results/bad.txt]}}",
        stages__bad="from mome.study.job import run\n\nrun(lambda job: 1 / 0)\n",
    )
    said = small.run("snakemake", "-j1", status=1).stderr
    assert "ZeroDivisionError" in (small.root / re.search(r"log: (\S+)", said)[1]).read_text()


@only_dvc
def test_a_clone_trains_nothing_that_it_pulled(small, tmp_path):
    small.run("dvc", "remote", "add", "--default", "shared", tmp_path / "remote")
    small.commit()
    small.run("dvc", "push")
    small.git("clone", small.root, tmp_path / "clone")
    clone = Workspace(tmp_path / "clone", small.site)
    clone.run("dvc", "pull", status=None)  # which reports the sensitive outputs as missing
    for private in ("data", "ledger"):
        shutil.copytree(small.root / private, clone.root / private, dirs_exist_ok=True)
    clone.set("core.recipe.lr=0.001")
    assert clone.rebuild("snakemake")[0] == {"core@42"}, "the lock vouches only for today's key"


def test_without_the_store_only_what_the_lock_vouches_for_is_kept(small, engine):
    before, locked = small.results(), engine == "dvc"
    for by in ENGINES if locked else [engine]:
        shutil.rmtree(small.root / ".mome")
        assert small.rebuild(by)[0] == (set() if locked else {"teachers@42-1001", "core@42"})
    assert small.results() == before


@only_dvc
def test_dvc_status_after_a_code_edit_as_the_docs_have_it(small):
    small.edit_source("train/loop.py")
    small.run("dvc", "repro", "digests")
    assert "results/digests/core.json" in small.run("dvc", "status", "core@42").stdout


def test_why_names_the_setting_input_module_or_library(own, cli):
    assert cli("why", "core@42")[1] == "core@42 is up to date.\n"
    change(own, "core.recipe.lr=0.001")
    assert cli("why", "core")[1].splitlines()[1:] == [
        "  setting core.recipe.lr changed from 0.002 to 0.001"
    ]
    assert "upstream, in core@42, setting core.recipe.lr" in cli("why", "results/release/")[1]
    build(own)
    change(own, "core.recipe.lr=0.002")
    assert "restored from the store" in cli("why", "release")[1]
    with (own / "stages/teachers.py").open("a") as script:
        script.write("import openpyxl\n")
    said = cli("why", "teachers@42")[1]
    assert "module stages/teachers.py changed" in said
    assert "library openpyxl" in said
    request(own, retained(own)[-1])
    assert "source forgetting changed" in cli("why", "split")[1]
    build(own, skip=["teachers", "core", "release", "evaluate", "tables"])
    assert "input results/split/42/retain.pack changed" in cli("why", "teachers")[1]
    said = cli("why", "cor@42")[2]
    assert codes_in(said) == {"unknown-job"}
    assert "core@42" in said


@only_dvc
def test_gc_keeps_what_a_job_a_committed_lock_or_a_release_uses(small, cli, monkeypatch):
    root, releases = small.root, {digest(small.root)}
    small.commit()
    (root / "dvc.lock").unlink()
    for rate in (0.01, 0.02):
        small.set(f"core.recipe.lr={rate}")
        build(root)
        releases.add(digest(root))
    shutil.rmtree(root / "results/core")
    monkeypatch.setattr("builtins.input", lambda _: "n")
    assert cli("gc", cwd=root)[0] == 1
    assert len(list(root.glob(".mome/store/core/*/"))) == 3
    assert cli("gc", "--yes")[0] == 0
    records = [json.loads(file.read_text()) for file in root.glob(".mome/store/core/*/record.json")]
    rates = {record["ingredients"]["settings"]["core"]["recipe"]["lr"] for record in records}
    assert rates == {0.002, 0.02}
    stored = root.glob(".mome/store/release/*/0/model.json")
    assert {json.loads(file.read_text())["digest"] for file in stored} == releases
    assert build(root) == []
    assert cli("gc")[0] == 0, "with nothing to remove, it asks no question"


def test_a_launcher_that_leaves_no_outputs_has_failed(own, monkeypatch):
    """It is tried again first, because `srun` ends with status 0 when its node is lost."""
    change(own, "core.recipe.lr=0.001", "cluster.retries=1")
    monkeypatch.setattr(launch, "_LATENCY", 1)
    monkeypatch.setenv("MOME_LAUNCHER", "sh -c 'echo >> submitted'")
    with pytest.raises(CheckFailed, match="core@42"):
        build(own)
    shutil.rmtree(own / "results/core")
    with raises_code("launcher-no-outputs", "core@42", kind=CheckFailed):
        build(own)
    assert (own / "submitted").read_text() == "\n" * (1 + 2)


def test_a_passing_io_error_is_waited_out(own, monkeypatch):
    errors, restore = [OSError(errno.ESTALE, "Stale file handle")], StoreEntry.restore

    def flaky(entry, root):
        if errors:
            raise errors.pop()
        restore(entry, root)

    monkeypatch.setattr(StoreEntry, "restore", flaky)
    change(own, "tables.digits=2")
    assert build(own) == ["tables"]
    assert not errors
    assert build(own) == []
    for number, status in [(errno.EIO, 75), (errno.ENOSPC, 2)]:
        with pytest.raises(SystemExit, match=str(status)), exit_on_bad_input():
            raise OSError(number, "")

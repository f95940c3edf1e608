"""A purge removes what it should, all of it, and nothing else."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from errors import codes_in
from inprocess import build
from mome.datasets.manifest import read_list
from own import change, contents, photo, request, retained
from workspace import Workspace

MINE = [
    *("results/report.pdf", "results/audit.xlsx", "results/release.sig", "results/release.tar.gz"),
    *("results/experiments/plan.md", "results/release/core.sig", "results/split/42/notes.csv"),
    *("results/digests/mine.json", "logs/audit.txt", "logs/core.log", "bundle/images/notes.txt"),
]


def test_the_users_files_stay_and_are_listed(own, cli):
    assert cli("bundle", "-o", "bundle")[0] == 0
    for name in MINE:
        (own / name).parent.mkdir(exist_ok=True)
        (own / name).write_text("mine")
    (own / "results/empty").mkdir()
    (own / "results/latest").symlink_to("core/42/core.safetensors")
    request(own, retained(own)[-1])
    assert {*MINE, "results/latest"} <= json.loads(cli("inventory", "--json")[1])["yours"].keys()
    assert cli("purge", "--yes", "--sources")[0] == 0
    assert [(own / name).read_text() for name in MINE] == ["mine"] * len(MINE)
    assert (own / "results/empty").is_dir()
    assert (own / "results/latest").is_symlink()
    assert not [*own.glob("results/[cr]*/**/*.safetensors"), *own.glob("bundle/**/*.png")]


def test_what_jobs_of_earlier_settings_wrote_goes_even_without_the_store(own, cli):
    change(own, "split.seeds=[43]")
    build(own)
    shutil.rmtree(own / ".mome/store")
    (own / "results/split/42/.full.pack.0123abcd.tmp").write_text("half")
    assert cli("purge", "--yes")[0] == 0
    assert {path.name for path in own.glob("results/split/42/*")} == {"retain.csv", "retain.pack"}
    assert not (own / "logs").exists()


def test_what_the_user_gave_to_dvc_stays_but_for_the_photos(own, cli, installed):
    (own / "notes.txt").write_text("mine")
    (own / ".gitignore").unlink()
    Workspace(own, installed).run("dvc", "add", "notes.txt", "data/photos")
    theirs, others = ((own / f"data/photos/{name}/1.png").read_bytes() for name in ("007", "7"))
    assert cli("purge", "--yes", "--sources")[0] == 0
    cached = set(contents(own / ".dvc/cache").values())
    assert b"mine" in cached
    assert others in cached
    assert theirs not in cached


@pytest.mark.parametrize("target", ["2023", "2023/a.png", "abroad", ".originals"])
def test_a_link_to_anothers_photos_does_not_make_them_the_requesters(own, cli, target):
    folder, (bob, alice) = own / "data/photos", retained(own)[-2:]
    photo(folder / bob / "2023/a.png", "his")
    photo(folder / bob / ".originals/c.png", "his, unlisted")
    (folder / bob / "abroad").symlink_to(photo(own / "data/elsewhere/b.png", "his too").parent)
    (folder / alice / f"trip{Path(target).suffix}").symlink_to(f"../{bob}/{target}")
    request(own, alice)
    build(own)
    his = {f"{bob}/2023/a.png", f"{bob}/abroad/b.png"}
    assert his <= {image.path for image in read_list(own / "results/split/42/retain.csv")}
    assert cli("purge", "--yes", "--sources")[0] == 0
    assert all((folder / path).is_file() for path in (*his, f"{bob}/.originals/c.png"))
    assert not (folder / alice).exists()


def test_a_link_to_a_purged_photo_goes_with_it(own, cli):
    (own / "data/photos/7/x.png").symlink_to("../007/1.png")
    assert cli("purge", "--yes", "--sources")[0] == cli("check")[0] == 0


def test_whoever_leaves_the_ledger_is_spared_by_a_purge_that_was_stopped(own, cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("mome.service.purge.removal._remove", lambda files: ["stopped"])
        assert cli("purge", "--yes", "--sources")[0] == 2
    request(own, "007")
    assert cli("ledger", "remove", "Zoë Li")[0] == cli("purge", "--yes", "--sources")[0] == 0
    assert len(list(own.glob("data/photos/Zoë Li/*"))) == 4


@pytest.mark.slow
def test_a_purge_that_is_stopped_after_any_removal_finishes_next_time(own, cli, monkeypatch):
    assert cli("bundle", "-o", "bundle")[0] == 0
    shutil.copytree(own / "results/release", own / "shipped")
    request(own, retained(own)[-1])
    shutil.rmtree(own / ".git")
    start, unlink = own.rename(own.with_name("start")), os.unlink

    def purged(removals):
        """What is left once a purge, stopped after so many removals, has been run again."""
        shutil.rmtree(own, ignore_errors=True)
        shutil.copytree(start, own)
        count = itertools.count(1)

        def stopping(path, **options):
            unlink(path, **options)
            if "lock" not in Path(path).name and next(count) == removals:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(os, "unlink", stopping)
            status = cli("purge", "--yes", "--sources", cwd=own)[0]
        if status and not (own / "ledger/receipts").exists():
            assert cli("purge", "--yes", "--sources")[0] == 0
        receipt = json.loads((own / "ledger/receipts/1.json").read_text())
        return status, (contents(own, but=("ledger/",)), receipt)

    _, expected = purged(0)
    assert not [name for name in expected[0] if name.startswith(("bundle", "shipped/"))]
    for removals in itertools.count(1):
        status, left = purged(removals)
        assert left == expected, removals
        if not status:
            break
    assert removals > 80


def test_a_purge_is_refused_from_a_builds_first_job_to_its_last(own, cli, installed, engine):
    request(own, retained(own)[-1])
    log = own / "logs/split@42.log"
    before, quiet = log.read_text(), subprocess.DEVNULL
    arguments = ["repro"] if engine == "dvc" else ["-j1"]
    running = Workspace(own, installed).start(
        engine, *arguments, stdout=quiet, stderr=quiet, start_new_session=True
    )
    try:
        while log.read_text() == before:
            assert running.poll() is None
            time.sleep(0.01)
        running.send_signal(signal.SIGSTOP)  # the engine alone, so its job ends and no other starts
        time.sleep(2)
        status, _, error = cli("purge", "--yes")
        assert status == 2
        assert "build-running" in codes_in(error)
    finally:
        os.killpg(running.pid, signal.SIGKILL)
        running.wait()
    assert cli("purge", "--yes")[0] == 0

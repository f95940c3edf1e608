"""Whatever is done to a study, in any order, the forgotten stay out and nothing else is lost."""

import itertools
import os
import shutil
from contextlib import suppress
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from inprocess import build
from mome.base.errors import InputError
from mome.base.files import digest_file
from mome.datasets.manifest import read_list
from mome.service.forgetting import ledger_of
from mome.service.purge.inventory import Inventory
from mome.service.purge.removal import purge
from mome.study import migrations
from mome.study.study import Study
from own import FIRST, PEOPLE, photo, request

WHO = st.sampled_from(PEOPLE[:7])  # the rest are enough for a batch
STOP = st.one_of(st.none(), st.integers(1, 40))
MINE = ["results/report.pdf", "results/core/notes.txt", "logs/audit.txt", "plan.md"]


class Interrupted(BaseException):
    pass


class History(RuleBasedStateMachine):
    """People are told apart by their photos' digests, whatever their folders are called by now."""

    def __init__(self, released, root):
        super().__init__()
        shutil.rmtree(root, ignore_errors=True)
        self.root = shutil.copytree(released, root, ignore=shutil.ignore_patterns(".git"))
        self.photos, self.numbers = root / "data/photos", itertools.count()
        (self.photos / "7/copy.png").unlink()
        self.folders = {name: self.photos / name for name in PEOPLE}
        self.digests = {p: set(map(digest_file, f.glob("*.png"))) for p, f in self.folders.items()}
        self.asked, self.forgotten = set(FIRST), set(FIRST)
        self.settled = set(FIRST)  # forgotten by a command that ran to its end
        self.seen = set().union(*self.digests.values())
        self.strangers = set()  # forgotten, then renamed: nothing could know a new photo of theirs
        for name in MINE:
            (root / name).write_text("mine")

    def until(self, function, calls, work):
        """Work as a user's command, killed at some call of an `os` function. True if it ended."""
        original, count = getattr(os, function), itertools.count(1)

        def counted(*arguments, **options):
            if next(count) == calls:
                raise Interrupted
            return original(*arguments, **options)

        with suppress(InputError, Interrupted), mock.patch.object(os, function, counted):
            work()
            return True
        return False

    @rule(people=st.sets(WHO, min_size=1, max_size=2))
    def ask(self, people):
        self.asked = people
        request(self.root, *(self.folders[person].name for person in sorted(people)))

    @rule(person=WHO)
    def add_a_photo(self, person):
        if person in self.strangers:
            return
        number = next(self.numbers)
        file = photo(self.folders[person] / f"more/{number}.png", f"more {number}")
        self.digests[person].add(digest_file(file))

    @rule(person=WHO, how=st.sampled_from([str.upper, "{} (1)".format, lambda _: "renamed"]))
    def rename(self, person, how):
        old = self.folders[person]
        new = old.with_name(how(old.name))
        taken = new in self.folders.values() or person in self.asked - self.forgotten
        if old.exists() and not taken and self.digests[person] <= self.seen:
            self.folders[person] = old.rename(new)
            self.strangers |= {person} & self.forgotten

    @rule(person=WHO, other=WHO, to=st.sampled_from(["", "more", "0.png"]))
    def link(self, person, other, to):
        if self.folders[person].exists() and (self.folders[other] / to).exists():
            link = self.folders[person] / f"link{next(self.numbers)}{to[1:] if '.' in to else ''}"
            link.symlink_to(f"../{self.folders[other].name}/{to}")

    @rule(stop=STOP)
    def build(self, stop):
        self.note(self.until("replace", stop, lambda: build(self.root)))

    @rule(stop=STOP, sources=st.booleans())
    def purge(self, stop, sources):
        def work():
            purge(Inventory(Study(self.root)), sources=sources)

        self.note(self.until("unlink", stop, work))

    @rule()
    def upgrade(self):
        migrations.upgrade(self.root)

    def note(self, ended):
        """An interrupted command may have got as far as the ledger."""
        ledger = ledger_of(Study(self.root))
        self.forgotten |= {p for p in self.asked if ended or ledger.person(self.folders[p].name)}
        if ended:
            self.seen = set().union(*self.digests.values())
            self.settled = set(self.forgotten)

    @invariant()
    def the_forgotten_stay_out(self):
        theirs = set().union(*(self.digests[person] for person in self.settled))
        for listing in self.root.glob("results/split/*/retain.csv"):
            assert not theirs & {image.sha256 for image in read_list(listing)}

    @invariant()
    def nothing_else_is_gone(self):
        assert all((self.root / name).read_text() == "mine" for name in MINE)
        for person in set(PEOPLE) - self.forgotten:
            files = (file for file in self.folders[person].rglob("*.png") if not file.is_symlink())
            assert set(map(digest_file, files)) == self.digests[person], person


def test_any_history(released, tmp_path):
    run_state_machine_as_test(
        lambda: History(released, tmp_path / "study"),
        settings=settings(max_examples=20, stateful_step_count=16),
    )

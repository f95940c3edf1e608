"""Commands with their default options, in random order, leak nobody and state only the truth.

The checks read the disk themselves, and use none of the code that a purge uses to find things.
"""

import json
import random
from pathlib import Path

import numpy as np
import pytest

from inprocess import build
from mome.base.files import digest_file
from mome.datasets.decode import decode
from own import FIRST, PEOPLE, digest, request, retained

STEPS = ["request", "replace", "build", "embed", "prune", "bundle", "purge", "statement"]
MAY_ASK = PEOPLE[3:9]  # The rest are enough for a batch.
RECEIVED = "2026-01-15"
MINE = ["results/notes.txt", "logs/audit.txt", "plan.md", "../out/notes.txt"]

# The build decodes everyone who has not been purged, and the split then sets the forgotten apart.
BEFORE_THE_SPLIT = ("prepare/", "/split/", ".mome/images.json")


class Operator:
    def __init__(self, root, cli, seed):
        self.root, self.world, self.cli, self.rng = root, root.parent, cli, random.Random(seed)
        (root / "data/photos/7/copy.png").unlink()
        if seed % 2:
            (self.world / "scratch").mkdir()
            for name in ("results", ".mome"):
                (root / name).symlink_to((root / name).rename(self.world / "scratch" / name))
        for name in MINE:
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text("mine")
        self.photos = {name: sorted((root / "data/photos" / name).glob("*.png")) for name in PEOPLE}
        self.marks = {name: set(self.marks_of(files)) for name, files in self.photos.items()}
        self.in_file, self.recorded, self.dated = set(FIRST), set(FIRST), set()
        self.trained_on = {digest(root): set(retained(root))}
        self.outputs, self.galleries = 0, []

    @staticmethod
    def marks_of(files):
        """Yield what gives a photo away: its digest, and its pixels as a model sees them."""
        for file in files:
            yield digest_file(file).encode()
            yield decode(file.read_bytes(), file, 16, 8).tobytes()

    def files(self):
        """Return the state of every file but the photos, the ledger and git's."""
        skipped = {"photos", "ledger", ".git"}
        paths = (path for path in self.world.rglob("*") if skipped.isdisjoint(path.parts))
        return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}

    def people_in(self, file):
        if file.suffix == ".npz":
            return set(np.load(file)["identity"])
        content = file.read_bytes()
        if file.suffix == ".png":
            content = decode(content, file, 16, 8).tobytes()
        people = {name for name, marks in self.marks.items() if any(m in content for m in marks)}
        if file.name == "core.safetensors":
            people.update(*(p for d, p in self.trained_on.items() if d.encode() in content))
        return people

    def place(self, name):
        """Return a new path, inside the study or outside it."""
        self.outputs += 1
        return self.rng.choice([self.root, self.world / "out"]) / f"{self.outputs}{name}"

    def run(self, *arguments, may_refuse=False):
        status, _, error = self.cli(*arguments)
        assert status == 0 or (may_refuse and status == 2), error
        if status == 0 and arguments[0] != "request":
            self.recorded |= self.in_file
        return status == 0

    def has_no_clean_release(self):
        if not (self.root / "results/release/model.json").exists():
            return True
        return bool(self.trained_on[digest(self.root)] & (self.recorded | self.in_file))

    def request(self):
        name = self.rng.choice(MAY_ASK)
        self.run("request", "add", name, "--received", RECEIVED)
        self.dated |= {name} - self.recorded - self.in_file
        self.recorded.add(name)

    def replace(self):
        self.in_file = {self.rng.choice(MAY_ASK)}
        request(self.root, *self.in_file)

    def build(self):
        build(self.root)
        self.recorded |= self.in_file
        self.trained_on[digest(self.root)] = set(retained(self.root))

    def serve(self, *arguments):
        """A command refuses a withdrawn release, and may have recorded the request by then."""
        is_refused = self.has_no_clean_release()
        assert self.run(*arguments, may_refuse=is_refused) != is_refused
        looked_up = ((name, self.cli("ledger", "show", name)[1]) for name in self.in_file)
        self.recorded |= {name for name, said in looked_up if "not in" not in said}
        return not is_refused

    def embed(self):
        if self.serve("embed", "results/release", "data/photos", "-o", file := self.place(".npz")):
            self.galleries.append(file)

    def prune(self):
        if self.galleries:
            self.run("prune", file := self.rng.choice(self.galleries))
            assert not self.people_in(file) & self.recorded

    def bundle(self):
        self.serve("bundle", "-o", self.place("bundle"))

    def purge(self):
        sources = self.rng.random() < 0.5
        self.run("purge", "--yes", *["--sources"] * sources)
        for file in self.files():
            assert not self.people_in(file) & self.recorded, file
        removed = self.statement()
        assert removed["built_files"]
        assert removed["embeddings"]
        assert removed["source_photos"] or not sources

    def statement(self):
        name, folder = (
            self.rng.choice(sorted(self.recorded | self.in_file)),
            self.place("statement"),
        )
        self.run("statement", name, "-o", folder)
        content = json.loads((folder / "statement.json").read_text())
        (claims,) = content["requests"]
        holding = [file for file in self.files() if name in self.people_in(file)]
        truth = {
            "built_files": all(file.suffix == ".npz" for file in holding),
            "embeddings": all(file.suffix != ".npz" for file in holding),
            "source_photos": not any(map(Path.exists, self.photos[name])),
        }
        for claim, is_true in truth.items():
            assert is_true or not claims["removed"][claim], (claim, name, holding)
        assert content["outstanding"] or all(truth.values())
        assert all(name in self.trained_on[release["digest"]] for release in claims["withdrawn"])
        assert name not in self.trained_on.get((claims["first_clean"] or {}).get("digest"), ())
        assert name not in self.dated or claims["received"] == RECEIVED
        return claims["removed"]

    def step(self, name):
        before = self.files()
        getattr(self, name)()
        for file, time in self.files().items():
            is_exempt = any(part in file.as_posix() for part in BEFORE_THE_SPLIT)
            if before.get(file) != time and (not is_exempt or file.stem == "retain"):
                assert not self.people_in(file) & self.recorded, file
        assert all((self.root / mine).read_text() == "mine" for mine in MINE)
        for person in set(PEOPLE) - self.recorded:
            assert all(map(Path.exists, self.photos[person])), person
        for gallery in self.galleries:
            assert self.people_in(gallery) >= set(PEOPLE) - self.recorded - self.in_file


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 12))]
)
def test_any_order_of_commands_is_safe(own, cli, seed):
    operator = Operator(own, cli, seed)
    steps = [step for _ in range(3) for step in operator.rng.sample(STEPS, len(STEPS))]
    for number, step in enumerate(steps, start=1):
        try:
            operator.step(step)
        except AssertionError as error:
            error.add_note(f"The steps were: {steps[:number]}")
            raise

"""The plan of a purge. It is written before the first removal, and is itself removed last."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from mome.base.files import write_json
from mome.base.formats import Format
from mome.service import ledger

JOURNAL = Format("purging", 1)
FILE = f"{ledger.FOLDER}/purging.json"
SOURCES = "sources"
"""Source files are in this group. Built files have groups of their own."""


def _state(file: Path) -> list[int] | None:
    """Return a file's size and time, which tell it from one that later takes its place."""
    try:
        stat = file.lstat()
    except OSError:
        return None
    return [stat.st_size, stat.st_mtime_ns]


@dataclass(frozen=True)
class Journal:
    root: Path
    files: dict[Path, str]  # each file, and its group
    states: dict[Path, list[int] | None]
    folders: list[Path]  # the requesters' own folders
    withdraw: set[str]  # the digests of releases

    @classmethod
    def read(cls, root: Path) -> "Journal":
        """Read the plan of an interrupted purge. If there was none, the plan is empty."""
        if not (root / FILE).exists():
            return cls(root, {}, {}, [], set())
        content = JOURNAL.read_json(root / FILE)
        return cls(
            root,
            {root / name: group for name, group, _ in content["files"]},
            {root / name: state for name, _, state in content["files"]},
            [root / name for name in content["folders"]],
            set(content["withdraw"]),
        )

    def remaining(self) -> dict[Path, str]:
        """Return the planned files that are still there, unchanged."""
        return {f: g for f, g in self.files.items() if _state(f) and _state(f) == self.states[f]}

    def extended(
        self, files: Mapping[Path, str], folders: Iterable[Path], withdraw: Iterable[str]
    ) -> "Journal":
        """Return a plan to remove these files, which still counts those that are already gone."""
        gone = {file: group for file, group in self.files.items() if _state(file) is None}
        every = {**gone, **files}
        states = {file: _state(file) for file in every}
        return Journal(
            self.root, every, states, [*self.folders, *folders], {*self.withdraw, *withdraw}
        )

    def write(self) -> None:
        def name(file: Path) -> str:
            return str(file.relative_to(self.root) if file.is_relative_to(self.root) else file)

        content = {
            "files": [[name(file), group, self.states[file]] for file, group in self.files.items()],
            "folders": list(map(name, self.folders)),
            "withdraw": sorted(self.withdraw),
        }
        write_json(self.root / FILE, JOURNAL.stamp(content))

    def remove(self) -> None:
        (self.root / FILE).unlink()

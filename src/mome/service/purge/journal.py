"""What a purge has set out to remove. It is written before the first removal, and goes last."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from mome.base.files import write_json
from mome.base.formats import Format
from mome.service import ledger

JOURNAL = Format("purging", 1)
FILE = f"{ledger.FOLDER}/purging.json"
SOURCES = "sources"
"""The group of the source files, beside the groups of built ones."""


def _state(file: Path) -> list[int] | None:
    """Tells the file from one that is later written in its place."""
    try:
        stat = file.lstat()
    except OSError:
        return None
    return [stat.st_size, stat.st_mtime_ns]


@dataclass(frozen=True)
class Journal:
    root: Path
    files: dict[Path, str]  # and the group of each
    states: dict[Path, list[int] | None]
    folders: list[Path]  # the people's own
    withdraw: set[str]  # releases

    @classmethod
    def read(cls, root: Path) -> "Journal":
        """An empty one, unless a purge was interrupted."""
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
        return {f: g for f, g in self.files.items() if _state(f) and _state(f) == self.states[f]}

    def extended(
        self, files: Mapping[Path, str], folders: Iterable[Path], withdraw: Iterable[str]
    ) -> "Journal":
        """With these to remove, beside what is already gone."""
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

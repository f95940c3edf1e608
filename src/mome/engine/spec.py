"""Describes one job of the graph: its command, its files and the facts in its `meta`."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from mome.base.errors import InputError
from mome.base.files import Json

PLACEHOLDER = ".empty"
"""The file in a folder that this study has no jobs for. DVC warns of every empty folder."""

GRAPH_META = {"each", "each_model", "optional", "scored_as", "sources", "variants", "within"}
GRAPH_META |= {"all_tables", "chooses", "only_with"}
GRAPH_META |= {"heavy", "needs_forgotten", "resumes", "same_on_all_splits", "ships", "trains"}
"""The keys of `meta` that shape or describe the graph. No job sees them, so no key holds them.

`mome.study.graph` reads those that shape it: `variants` runs rows of the table of variants,
`each_model` scores the models among the inputs, `chooses` adds the jobs that decide the baselines'
sweeps, and a stage with `all_tables` is skipped when single tables are built.
"""


@dataclass(frozen=True)
class StageOutput:
    """A file or folder that a job writes."""

    path: str
    kind: str  # DVC's `type`
    pushed: bool = True
    persists: bool = False

    @property
    def is_folder(self) -> bool:
        return not PurePosixPath(self.path).suffix


@dataclass(frozen=True)
class JobSpec:
    """One job: a stage at one point of its matrix."""

    stage: str
    item: Mapping[str, Any]
    command: str
    deps: tuple[str, ...]
    outputs: tuple[StageOutput, ...]
    params: tuple[str, ...]
    meta: Json
    overrides: Json = field(default_factory=dict)  # the settings that differ for it, by dotted key
    label: str | None = None  # what follows the @ in its name; by default, the item's values
    frozen: bool = False
    always_changed: bool = False

    @property
    def name(self) -> str:
        """The job's name, such as `core@42`. It is DVC's name too, if DVC sees the job."""
        label = "-".join(map(str, self.item.values())) if self.label is None else self.label
        return f"{self.stage}@{label}".replace("/", "-") if label else self.stage

    @property
    def script(self) -> str:
        """The Python file that the command starts by running, or else an empty string."""
        match = re.match(r"python3? (?:-\w+ )*(\S+\.py)(?: |$)", self.command)
        return str(PurePosixPath(match[1])) if match else ""

    @property
    def arguments(self) -> list[str]:
        return shlex.split(self.command.partition(".py")[2]) if self.script else []

    @property
    def options(self) -> dict[str, str]:
        pairs = zip(self.arguments, self.arguments[1:], strict=False)
        return {flag[2:]: value for flag, value in pairs if flag[:2] == "--" != value[:2]}

    @property
    def log(self) -> str:
        return f"logs/{self.name}.log"

    @property
    def sources(self) -> list[str]:
        """The names of what the job is given from outside the graph."""
        return self.meta.get("sources", [])

    @property
    def trains(self) -> dict[str, str]:
        """Each kind of training step that the job takes, with the settings that say how many."""
        return self.meta.get("trains", {})

    @property
    def embeds(self) -> list[str]:
        """The roles of the images that the job runs a model over."""
        return self.meta.get("embeds", [])

    @property
    def is_heavy(self) -> bool:
        """Whether the job belongs on a compute node. By default, one that has a device does."""
        return self.meta.get("heavy", "device" in self.params)

    @property
    def resumes(self) -> bool:
        """Whether the job saves checkpoints, and resumes from them."""
        return self.meta.get("resumes", True)

    @property
    def ships(self) -> bool:
        """Whether the job writes the release."""
        return self.meta.get("ships", False)

    @property
    def needs_forgotten(self) -> bool:
        """False if the job reads a sensitive input but also works without the deleted data."""
        return self.meta.get("needs_forgotten", True)

    @property
    def same_on_all_splits(self) -> bool:
        """Whether the job gives the same outputs on all splits that have the same training set."""
        return self.meta.get("same_on_all_splits", False)


class Files(list[Any]):
    """A job's inputs or outputs, which can be looked up by position or by name.

    A name is any part of the declared path that only one of the files has, with or without its
    suffix. `scores`, `42.json` and `scores/42` all name `results/scores/42.json`.
    """

    def __init__(self, paths: Iterable[Any] = (), declared: Iterable[str] = ()) -> None:
        super().__init__(paths)
        self._declared = list(declared) or list(map(str, self))

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        part = re.compile(rf"(^|/){re.escape(key)}(/|$|\.[^/]*$)")
        matches = [self[at] for at, declared in enumerate(self._declared) if part.search(declared)]
        if len(matches) != 1:
            raise InputError(
                f"the script asks for {key!r}, which names {len(matches) or 'none'} of "
                f"{', '.join(self._declared)}. Correct the script, or its stage in dvc.yaml.",
                "bad-file-name",
            )
        return matches[0]

"""A graph in a folder, and each job's key: a digest of all that the job can see."""

from collections.abc import Iterable
from copy import copy
from functools import cache
from pathlib import Path
from typing import Self

from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError
from mome.base.files import Json, digest_file, digest_json
from mome.base.places import workspace_of
from mome.config.values import lookup
from mome.engine import source
from mome.engine.graph import DIGESTS, Graph
from mome.engine.libraries import Libraries
from mome.engine.spec import JobSpec
from mome.engine.store import StoreEntry, digest_folder

_STRUCTURE = ("each", "map", "optional", "sources", "within")  # of `meta`; no job sees these


class Project:
    """A subclass adds what its jobs can see besides their command, params, inputs and code."""

    ENTRY = ""  # the module that a managed script imports
    RUNNER = ""  # the module that runs any other command as a job

    def __init__(self, root: Path, params: Json, graph: Graph, *, read_only: bool = False) -> None:
        self.root, self.params, self.graph, self.read_only = root, params, graph, read_only
        self.home = workspace_of(root)
        self.private = self.home / ".mome"
        self._digests = self.digest_cache("digests")
        self._memo = self.digest_cache(f"code-{digest_file(Path(source.__file__))[:12]}")
        self._codes: dict[tuple[Path | str, ...], source.Code] = {}
        self._libraries = cache(lambda: Libraries(self._memo))
        self._assumed: dict[Path, str] = {}

    def digest_cache(self, name: str) -> DigestCache:
        return DigestCache(self.private / f"{name}.json", read_only=self.read_only)

    def remember_digests(self) -> None:
        self._digests.save()
        self._memo.save()

    def digest(self, path: Path) -> str:
        if path in self._assumed:
            return self._assumed[path]
        return digest_folder(path) if path.is_dir() else self._digests.digest(path)

    def assuming(self, digests: dict[Path, str]) -> Self:
        """A view in which files have these digests, as they will once other jobs have run."""
        view = copy(self)
        view._assumed = digests
        return view

    def reach(self, *roots: Path | str) -> source.Code:
        if roots not in self._codes:
            self._codes[roots] = source.reach(roots, self.root, self._memo)
        return self._codes[roots]

    def code_of(self, job: JobSpec) -> source.Code:
        if not job.script:
            return self.reach()
        if not (script := self.root / job.script).is_file():
            raise InputError(
                f"{job.script} is missing. Restore it; `mome init` writes a fresh one."
            )
        return self.reach(script, *self.code_roots(job, self.reach(script)))

    def is_managed(self, job: JobSpec) -> bool:
        """Whether its script goes through the store by itself, and is no plain command."""
        imported = (
            self.reach(self.root / job.script) if (self.root / job.script).is_file() else None
        )
        return bool(imported and self.ENTRY in imported.modules) or job.stage == DIGESTS

    def code_roots(self, job: JobSpec, imported: source.Code) -> Iterable[Path | str]:
        """The code that a job is handed, or finds by name, and so does not import."""
        return ()

    def environment(self, job: JobSpec) -> Json:
        """What a job depends on that neither engine can see."""
        code = self.code_of(job)
        return {"code": code.modules, "libraries": self._libraries().versions(code.libraries)}

    def settings_of(self, job: JobSpec) -> Json:
        return {key: lookup(self.params, key) for key in job.params}

    def input_digests(self, job: JobSpec) -> list[list[list[str]]]:
        """Inside a folder that the job reads, the names count too."""
        return [
            [[f.removeprefix(dep), self.digest(self.root / f)] for f in self.graph.files(dep)]
            for dep in job.deps
        ]

    def as_seen(self, job: JobSpec) -> JobSpec:
        """The spec that a job's script is given.

        With `meta.shared` it is not told which job it is, so jobs that read the same share a key.
        """
        meta = {key: value for key, value in job.meta.items() if key not in _STRUCTURE}
        if not meta.get("shared"):
            return JobSpec(
                job.stage, job.item, job.command, job.deps, job.outputs, job.params, meta
            )
        return JobSpec(Path(job.script).stem, {}, f"python {job.script}", (), (), job.params, meta)

    def key_parts(self, job: JobSpec) -> Json:
        """All that a job's outputs are a function of. Its inputs must exist."""
        seen = self.as_seen(job)
        return {
            "command": seen.command,
            "item": dict(seen.item),
            "meta": seen.meta,
            "paths": [*seen.deps, *(output.path for output in seen.outputs)],
            "outputs": [Path(output.path).suffix for output in job.outputs],
            "settings": self.settings_of(job),
            "inputs": self.input_digests(job),
            **self.environment(job),
        }

    def entry(self, job: JobSpec) -> StoreEntry:
        key = digest_json(self.key_parts(job))
        return StoreEntry(self.private / "store", job.script or job.stage, key, job.outputs)

    def entries(self, job: JobSpec) -> list[StoreEntry]:
        """Where its outputs may be."""
        return [self.entry(job)]

    def is_current(self, job: JobSpec) -> bool:
        """Whether the outputs on disk are what this job gives for the inputs on disk."""
        outputs = [self.root / output.path for output in job.outputs]
        if job.frozen or job.always_changed:
            return job.frozen and all(map(Path.exists, outputs))
        inputs = [self.root / file for file in self.graph.inputs(job)]
        if not all(path.exists() for path in inputs + outputs):
            return False
        found = [self.digest(path) for path in outputs]
        return any(entry.digests() == found for entry in self.entries(job))

    def record_of(self, job: JobSpec) -> Json:
        return {"job": job.name, "ingredients": self.key_parts(job)}

    def data_behind(self, path: Path) -> list[str] | None:
        """The names of the data that an artefact says it came from, if it can say."""
        return None

    def adopt(self, job: JobSpec) -> None:
        """Store the outputs on disk as this job's."""
        entry, inputs = self.entry(job), [self.root / file for file in self.graph.inputs(job)]
        with entry.lock(), entry.building(self.record_of(job), inputs, self.data_behind) as drafts:
            entry.fill(self.root, drafts)

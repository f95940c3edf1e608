"""Computes each job's cache key, which is a digest of everything that the job can see."""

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
from mome.engine.spec import GRAPH_META, JobSpec
from mome.engine.store import StoreEntry, digest_folder


class Project:
    """A graph in a folder. A subclass adds to the key whatever else its jobs can see."""

    ENTRY = ""  # A script that imports this module uses the store by itself.
    RUNNER = ""  # This module runs any other command through the store.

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
        """Return a view in which files have the digests that they will have after a build."""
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
                f"{job.script} is missing. Restore it; `mome init` writes a fresh one.",
                "missing-script",
            )
        return self.reach(script, *self.code_roots(job, self.reach(script)))

    def is_managed(self, job: JobSpec) -> bool:
        """Return whether the job's script uses the store by itself, unlike a plain command."""
        script = self.root / job.script
        uses_store = script.is_file() and self.ENTRY in self.reach(script).modules
        return uses_store or job.stage == DIGESTS

    def code_roots(self, job: JobSpec, imported: source.Code) -> Iterable[Path | str]:
        """Return the code that a job is handed or finds by name, and so does not import."""
        return ()

    def environment(self, job: JobSpec) -> Json:
        """Return what a job depends on that neither engine can see."""
        code = self.code_of(job)
        return {"code": code.modules, "libraries": self._libraries().versions(code.libraries)}

    def settings_of(self, job: JobSpec) -> Json:
        return {key: lookup(self.params, key) for key in job.params}

    def input_digests(self, job: JobSpec) -> list[list[list[str]]]:
        """Digest the job's inputs. The names of the files inside a folder count too."""
        return [
            [[f.removeprefix(dep), self.digest(self.root / f)] for f in self.graph.files(dep)]
            for dep in job.deps
        ]

    def output_digests(self, job: JobSpec) -> list[str | None]:
        """Digest the job's outputs as they are on disk. A missing one gives `None`."""
        paths = (self.root / output.path for output in job.outputs)
        return [self.digest(path) if path.exists() else None for path in paths]

    def as_seen(self, job: JobSpec) -> JobSpec:
        """Return the spec that a job's script is given.

        With `meta.shared` the script is not told which job it is, so equal inputs give one key.
        """
        meta = {key: value for key, value in job.meta.items() if key not in GRAPH_META}
        if not meta.get("shared"):
            return JobSpec(
                job.stage, job.item, job.command, job.deps, job.outputs, job.params, meta
            )
        return JobSpec(Path(job.script).stem, {}, f"python {job.script}", (), (), job.params, meta)

    def key_parts(self, job: JobSpec) -> Json:
        """Return everything that a job's outputs are a function of. Its inputs must exist."""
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
        """Return the store entries that may hold the job's outputs."""
        return [self.entry(job)]

    def is_current(self, job: JobSpec) -> bool:
        """Return whether the outputs on disk are what this job gives for the inputs on disk."""
        outputs = [self.root / output.path for output in job.outputs]
        if job.frozen or job.always_changed:
            return job.frozen and all(map(Path.exists, outputs))
        inputs = [self.root / file for file in self.graph.inputs(job)]
        if not all(path.exists() for path in inputs + outputs):
            return False
        on_disk = self.output_digests(job)
        return any(entry.digests() == on_disk for entry in self.entries(job))

    def record_of(self, job: JobSpec) -> Json:
        return {"job": job.name, "ingredients": self.key_parts(job)}

    def data_behind(self, path: Path) -> list[str] | None:
        """Return the digests of the data that an output says it came from, if it says."""
        return None

    def adopt(self, job: JobSpec) -> None:
        """Put the outputs on disk into the store, as the result of this job."""
        entry, inputs = self.entry(job), [self.root / file for file in self.graph.inputs(job)]
        with entry.lock(), entry.building(self.record_of(job), inputs, self.data_behind) as drafts:
            entry.fill(self.root, drafts)

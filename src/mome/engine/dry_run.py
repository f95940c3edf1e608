"""Works out what a build would do with each job, and why, without writing anything."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from mome.base.errors import InputError, format_list
from mome.base.files import Json
from mome.config.values import flattened
from mome.engine.dvc import DvcLock
from mome.engine.project import Project
from mome.engine.spec import JobSpec
from mome.engine.store import RECORD, StoreEntry

_UNKNOWN = "?"  # This stands for the digest of a file that has yet to be computed.
_VERDICTS = {
    "current": "is up to date.",
    "stored": "will be restored from the store.",
    "stale": "will run:",
    "waiting": "will run, unless its inputs come out the same:",
}
_NOUNS = {"settings": "setting", "code": "module", "libraries": "library", "sources": "source"}


class JobStatus(NamedTuple):
    state: Literal["current", "stored", "stale", "waiting"]
    """A `waiting` job runs only if an upstream job gives other bytes than before."""
    causes: list[str]
    entry: StoreEntry | None = None


class DryRun:
    def __init__(self, project: Project) -> None:
        self._future_digests: dict[Path, str] = {}
        self._project, self._future = project, project.assuming(self._future_digests)
        self._lock = DvcLock(project)
        self._statuses: dict[str, JobStatus] = {}
        self._records: dict[Path, list[Json]] = {}

    def status(self, job: JobSpec) -> JobStatus:
        if job.name not in self._statuses:
            self._statuses[job.name] = status = self._work_out_status(job)
            if status.state != "current":
                digests = (status.entry and status.entry.digests()) or []
                for index, output in enumerate(job.outputs):
                    path = self._project.root / output.path
                    self._future_digests[path] = digests[index] if digests else _UNKNOWN
        return self._statuses[job.name]

    def verdict(self, job: JobSpec) -> str:
        return _VERDICTS[self.status(job).state]

    def explain(self, job: JobSpec) -> str:
        return f"{self.verdict(job)} {format_list(self.status(job).causes, 4, '; ')}".strip()

    def _work_out_status(self, job: JobSpec) -> JobStatus:
        project, graph = self._project, self._project.graph
        if job.frozen and project.is_current(job):
            return JobStatus("current", [])
        makers = {file: maker for file in graph.inputs(job) if (maker := graph.maker_of(file))}
        states = {file: self.status(maker).state for file, maker in makers.items()}
        pending = [file for file, state in states.items() if state in ("stale", "waiting")]
        if job.always_changed:
            return JobStatus("stale", ["its stage is always_changed"])
        try:
            if not pending:
                for entry in self._future.entries(job):
                    if (stored := entry.digests()) is not None:
                        in_place = stored == project.output_digests(job)
                        return JobStatus("current" if in_place else "stored", [], entry)
                if set(states.values()) <= {"current"} and self._lock.is_current(job):
                    return JobStatus("current", [])
            self._future_digests |= {project.root / file: _UNKNOWN for file in pending}
            changes = list(self._changes(job))
        except (InputError, OSError) as error:
            changes = [str(error).partition("\n")[0]]
        upstream = (cause for file in pending for cause in self._upstream_causes(makers[file]))
        causes = list(dict.fromkeys([*changes, *upstream])) or ["it is not stored"]
        return JobStatus("stale" if changes or not pending else "waiting", causes)

    def _upstream_causes(self, maker: JobSpec) -> Iterator[str]:
        for cause in self.status(maker).causes:
            yield cause if cause.startswith("upstream") else f"upstream, in {maker.name}, {cause}"

    def _changes(self, job: JobSpec) -> Iterator[str]:
        """Yield a phrase for each part of the job's cache key that differs from its last run."""
        now = self._future.key_parts(job)
        if (then := self._last_key_parts(job)) is None:
            yield "it has never been built"
            return
        if not isinstance(then.get("code"), dict):
            yield "an earlier version of mome built it"
            return
        before = dict(_input_digests(job, then))
        for file, digest in _input_digests(job, now):
            if before.pop(file, None) != digest and digest != _UNKNOWN:
                yield f"input {file} changed"
        yield from (f"input {file} is gone" for file in before)
        for part in (part for part in now if part != "inputs" and now[part] != then.get(part)):
            if part == "hardware" and not now[part]:  # A login node does not know the hardware.
                continue
            old, new = flattened({part: then.get(part)}), flattened({part: now[part]})
            for key in (key for key in old | new if old.get(key) != new.get(key)):
                what = f"{_NOUNS.get(part, part)} {key[len(part) + 1 :]}".strip()
                values = f" from {old.get(key)} to {new.get(key)}"
                yield f"{what} changed{'' if part in ('code', 'sources') else values}"

    def _last_key_parts(self, job: JobSpec) -> Json | None:
        """Return the key of the run that made the outputs on disk, or else of the latest run."""
        folder = self._future.entry(job).folder.parent
        if folder not in self._records:
            files = sorted(folder.glob("*/record.json"), key=lambda f: -f.parent.stat().st_mtime_ns)
            self._records[folder] = []
            for file in files:
                with suppress(InputError):
                    self._records[folder].append(RECORD.read_json(file))
        on_disk = self._project.output_digests(job)

        def likeness(record: Json) -> tuple[bool, bool]:
            stored = [output["digest"] for output in record["outputs"]]
            return stored == on_disk, record["job"] == job.name

        best = max(self._records[folder], key=likeness, default=None)
        return best["ingredients"] if best and any(likeness(best)) else None


def _input_digests(job: JobSpec, key_parts: Json) -> Iterator[tuple[str, str]]:
    for dep, files in zip(job.deps, key_parts["inputs"], strict=False):
        yield from ((dep + name, digest) for name, digest in files)

"""What a build would do with each job, and why. Nothing is written."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from mome.base.errors import InputError, format_list
from mome.base.files import Json
from mome.config.values import flattened
from mome.engine.dvc import Lock
from mome.engine.project import Project
from mome.engine.spec import JobSpec
from mome.engine.store import RECORD, StoreEntry

_UNKNOWN = "?"  # the digest of what is yet to be computed
_VERDICTS = {
    "current": "is up to date.",
    "stored": "will be restored from the store.",
    "stale": "will run:",
    "waiting": "will run, unless its inputs come out the same:",
}
_NOUNS = {"settings": "setting", "code": "module", "libraries": "library", "sources": "source"}


class JobStatus(NamedTuple):
    state: Literal["current", "stored", "stale", "waiting"]
    """`waiting` is stale only if an input comes out otherwise than before."""
    causes: list[str]
    entry: StoreEntry | None = None


class DryRun:
    def __init__(self, project: Project) -> None:
        self._digests: dict[Path, str] = {}
        self._project, self._ahead = project, project.assuming(self._digests)
        self._lock = Lock(project)
        self._outlooks: dict[str, JobStatus] = {}
        self._records: dict[Path, list[Json]] = {}

    def of(self, job: JobSpec) -> JobStatus:
        if job.name not in self._outlooks:
            self._outlooks[job.name] = outlook = self._outlook(job)
            if outlook.state != "current":
                digests = (outlook.entry and outlook.entry.digests()) or []
                for at, output in enumerate(job.outputs):
                    path = self._project.root / output.path
                    self._digests[path] = digests[at] if digests else _UNKNOWN
        return self._outlooks[job.name]

    def verdict(self, job: JobSpec) -> str:
        return _VERDICTS[self.of(job).state]

    def explained(self, job: JobSpec) -> str:
        return f"{self.verdict(job)} {format_list(self.of(job).causes, 4, '; ')}".strip()

    def _outlook(self, job: JobSpec) -> JobStatus:
        project, graph = self._project, self._project.graph
        if job.frozen and project.is_current(job):
            return JobStatus("current", [])
        makers = {file: maker for file in graph.inputs(job) if (maker := graph.maker_of(file))}
        states = {file: self.of(maker).state for file, maker in makers.items()}
        pending = [file for file, state in states.items() if state in ("stale", "waiting")]
        if job.always_changed:
            return JobStatus("stale", ["its stage is always_changed"])
        try:
            if not pending:
                settled = all(state == "current" for state in states.values())
                entry = next((e for e in self._ahead.entries(job) if e.digests() is not None), None)
                on_disk = [project.root / output.path for output in job.outputs]
                found = [project.digest(path) if path.exists() else None for path in on_disk]
                if entry:
                    return JobStatus("current" if entry.digests() == found else "stored", [], entry)
                if settled and self._lock.vouches_for(job):
                    return JobStatus("current", [])
            self._digests |= {project.root / file: _UNKNOWN for file in pending}
            own = list(self._changes(job))
        except (InputError, OSError) as error:
            own = [str(error).partition("\n")[0]]
        upstream = (self._first_causes(makers[file]) for file in pending)
        causes = list(dict.fromkeys([*own, *(cause for found in upstream for cause in found)]))
        return JobStatus(
            "stale" if own or not pending else "waiting", causes or ["it is not stored"]
        )

    def _first_causes(self, maker: JobSpec) -> list[str]:
        causes = self.of(maker).causes
        return [
            one if one.startswith("upstream") else f"upstream, in {maker.name}, {one}"
            for one in causes
        ]

    def _changes(self, job: JobSpec) -> Iterator[str]:
        now = self._ahead.key_parts(job)
        if (then := self._last_key(job)) is None:
            yield "it has never been built"
            return
        if not isinstance(then.get("code"), dict):
            yield "an earlier version of mome built it"
            return
        before = dict(_inputs(job, then))
        for file, digest in _inputs(job, now):
            if digest != _UNKNOWN and before.pop(file, None) != digest:
                yield f"input {file} changed"
            before.pop(file, None)
        yield from (f"input {file} is gone" for file in before)
        for part in (part for part in now if part != "inputs" and now[part] != then.get(part)):
            if part == "hardware" and not now[part]:  # a login node's is none of the jobs'
                continue
            old, new = (flattened({part: own.get(part)}) for own in (then, now))
            for key in (key for key in old | new if old.get(key) != new.get(key)):
                what = f"{_NOUNS.get(part, part)} {key[len(part) + 1 :]}".strip()
                shown = f" from {old.get(key)} to {new.get(key)}"
                yield f"{what} changed{'' if part in ('code', 'sources') else shown}"

    def _last_key(self, job: JobSpec) -> Json | None:
        """That of the outputs on disk, or else of the job's last run."""
        folder = self._ahead.entry(job).folder.parent
        if folder not in self._records:
            files = sorted(folder.glob("*/record.json"), key=lambda f: -f.parent.stat().st_mtime_ns)
            self._records[folder] = []
            for file in files:
                with suppress(InputError):
                    self._records[folder].append(RECORD.read_json(file))
        paths = [self._project.root / output.path for output in job.outputs]
        found = [self._project.digest(path) for path in paths if path.exists()]

        def likeness(record: Json) -> tuple[bool, bool]:
            return [out["digest"] for out in record["outputs"]] == found, record["job"] == job.name

        best = max(self._records[folder], key=likeness, default=None)
        return best["ingredients"] if best and any(likeness(best)) else None


def _inputs(job: JobSpec, key: Json) -> Iterator[tuple[str, str]]:
    for dep, files in zip(job.deps, key["inputs"], strict=False):
        yield from ((dep + name, digest) for name, digest in files)

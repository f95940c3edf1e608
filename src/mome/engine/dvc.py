"""Tells DVC about the changes that it cannot see, and reads what it has built."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import Json, json_text, read_text, write_json, write_text
from mome.base.formats import Format
from mome.base.layout import DIGESTS_FOLDER
from mome.config.values import lookup, parse_yaml
from mome.engine.graph import DIGESTS
from mome.engine.project import Project
from mome.engine.spec import PLACEHOLDER, JobSpec

STAGE = "DVC_STAGE"
"""DVC sets this variable to the name of the stage that it is running."""

_LEFT_OUT = Format("left-out", 1)


def digest_files(project: Project) -> dict[str, str]:
    """Return the path and text of a file per script, which changes when its jobs should run."""

    def unseen(job: JobSpec, alike: Sequence[JobSpec]) -> Json:
        """DVC sees neither a default, nor which files in a folder are still part of the graph."""
        inputs = sorted({file for other in alike for file in project.graph.gathered(other)})
        defaults = {"settings": project.settings_of(job), "meta": project.as_seen(job).meta}
        return {**project.environment(job), **defaults, "inputs": inputs}

    scripts: dict[str, Json] = {}
    for stage in project.graph.declared:
        if stage.groups:  # DVC sees neither its jobs, nor the settings that they override
            parts = {job.name: [unseen(job, [job]), job.deps] for job in stage.jobs}
            scripts.setdefault(stage.template.stage, {})["jobs"] = parts
        elif stage.jobs and (job := stage.jobs[0]).script and job.stage != DIGESTS:
            scripts.setdefault(Path(job.script).stem, {})[job.stage] = unseen(job, stage.jobs)
    return {f"{DIGESTS_FOLDER}/{name}.json": json_text(parts) for name, parts in scripts.items()}


def write_digest_files(project: Project) -> None:
    for path, text in digest_files(project).items():
        write_text(project.root / path, text)
    jobs = (*project.graph.jobs(), *(whole for whole, _ in project.graph.groups))
    write_placeholders(project, {dep for job in jobs for dep in job.deps})
    project.remember_digests()


def write_placeholders(project: Project, paths: Iterable[str]) -> None:
    """Put a placeholder at each of these paths that this study has no job for.

    DVC refuses an input or output that does not exist, and warns of one that is empty.
    """
    for path in (path for path in paths if not project.graph.files(path)):
        if Path(path).suffix:
            write_json(project.root / path, _LEFT_OUT.stamp({"note": "This study leaves it out."}))
        else:
            write_text(project.root / path / PLACEHOLDER, "")


def dvc_cache_folder(root: Path) -> Path:
    from dvc.config import Config

    return Path(Config(str(root / ".dvc"))["cache"].get("dir", root / ".dvc/cache"))


def md5_of(path: Path) -> str:
    """Digest a path as DVC does. A folder's digest is that of its listing."""
    if not path.is_dir():
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    files = {f.relative_to(path).as_posix(): f for f in path.rglob("[!.]*") if f.is_file()}
    listing = [{"md5": md5_of(files[name]), "relpath": name} for name in sorted(files)]
    return f"{_md5_of_text(json.dumps(listing, sort_keys=True))}.dir"


def _md5_of_text(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


class DvcLock:
    """Reads `dvc.lock`, which comes with a clone, whereas the store does not."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._wholes = {job.name: whole for whole, jobs in project.graph.groups for job in jobs}
        self._verdicts: dict[str, bool] = {}

    @cached_property
    def _stages(self) -> Json:
        with suppress(InputError, KeyError, OSError, TypeError):
            return parse_yaml(read_text(self._project.root / "dvc.lock"), "dvc.lock")["stages"]
        return {}

    @cached_property
    def _digest_files(self) -> dict[str, str]:
        return {path: _md5_of_text(text) for path, text in digest_files(self._project).items()}

    def is_current(self, job: JobSpec) -> bool:
        """Return whether DVC built the outputs on disk from the present inputs and code."""
        job = self._wholes.get(job.name, job)
        if job.name not in self._verdicts:
            paths = [*job.deps, *(output.path for output in job.outputs)]
            exist = all((self._project.root / path).exists() for path in paths)
            self._verdicts[job.name] = False
            with suppress(InputError, KeyError, TypeError):
                self._verdicts[job.name] = exist and self._matches(job, paths)
        return self._verdicts[job.name]

    def _matches(self, job: JobSpec, paths: list[str]) -> bool:
        project, locked = self._project, self._stages[job.name]
        files = {file["path"]: file["md5"] for file in (*locked.get("deps", []), *locked["outs"])}
        digests = {
            path: files.pop(path) for path in [*files] if path.startswith(f"{DIGESTS_FOLDER}/")
        }
        values = locked.get("params", {}).get("params.yaml", {})
        return (
            locked["cmd"] == job.command
            and not job.always_changed
            and files.keys() == set(paths)
            and all(lookup(project.params, key) == value for key, value in values.items())
            and (
                bool(digests) or (values.keys() == set(job.params) and not project.is_managed(job))
            )
            and all(self._digest_files[path] == md5 for path, md5 in digests.items())
            and all(md5_of(project.root / path) == md5 for path, md5 in files.items())
        )

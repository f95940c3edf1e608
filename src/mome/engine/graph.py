"""Expands `dvc.yaml` into jobs, and says which job writes each file.

A key that this reader does not know is refused, so the two engines cannot silently disagree.
"""

import itertools
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.layout import DIGESTS_FOLDER
from mome.config.values import parse_yaml
from mome.engine.spec import Files, JobSpec, StageOutput
from mome.engine.templates import (
    MatrixPoint,
    Reader,
    expand_matrix,
    fill_blanks,
    interpolate,
    value_of,
    with_vars,
)

DIGESTS = "digests"
"""The stage that tells DVC about code, data and hardware. Snakemake learns them as it loads."""

_TOP_KEYS = {"artifacts", "metrics", "params", "plots", "stages", "vars"}
_STAGE_KEYS = {"always_changed", "cmd", "deps", "desc", "frozen", "matrix", "meta", "metrics"}
_STAGE_KEYS |= {"outs", "params", "plots", "vars", "wdir"}


@dataclass(frozen=True)
class Stage:
    """The jobs that share a name. `template` has `{blanks}` where they differ."""

    template: JobSpec
    description: str
    jobs: tuple[JobSpec, ...]
    groups: tuple[tuple[JobSpec, tuple[JobSpec, ...]], ...] = ()
    """If DVC sees several jobs as one command: each such command, with the jobs that it runs."""

    @cached_property
    def _by_item(self) -> dict[tuple[str, ...], JobSpec]:
        return {tuple(str(job.item[axis]) for axis in self.template.item): job for job in self.jobs}

    def job_at(self, wildcards: Mapping[str, str]) -> JobSpec:
        return self._by_item[tuple(wildcards[axis] for axis in self.template.item)]


def no_file(name: str) -> Json:
    raise InputError(f"dvc.yaml: `vars` names {name}, which cannot be read here.", "bad-graph")


class Graph:
    """The jobs of a `dvc.yaml` under the values of a `params.yaml`.

    DVC cannot derive a list of jobs from the settings. So a subclass may override `divide`, and
    let one of DVC's commands stand for any number of jobs, which Snakemake schedules one by one.
    """

    def __init__(self, definition: str, params: Json, read: Reader = no_file) -> None:
        document = parse_yaml(definition, "dvc.yaml")
        if not isinstance(document, dict) or not isinstance(document.get("stages"), dict):
            raise InputError(
                "dvc.yaml has no `stages`. Restore it; `mome init` writes a fresh one.", "bad-graph"
            )
        _refuse_unknown(document, _TOP_KEYS, "dvc.yaml")
        context = with_vars(params, document.get("vars", []), read)
        self.written = {
            name: _read_stage(name, body, params, context, read)
            for name, body in document["stages"].items()
        }
        """The stages as DVC expands them, before any command is divided."""
        self.declared = [self._divided(stage) for stage in self.written.values()]
        """One for each stage in `dvc.yaml`, even if it has no jobs."""
        self.stages = [named for stage in self.declared for named in _by_name(stage)]
        """One for each name that some job has."""
        self.groups = [group for stage in self.declared for group in stage.groups]
        self.makers = {output.path: job for job in self.jobs() for output in job.outputs}

        # An output that this study has no job for, and each folder above it, stands for no files.
        unwritten = {output.path for command, _ in self.groups for output in command.outputs}
        unwritten -= self.makers.keys()
        patterns = (path for stage in self.declared for path in _output_patterns(stage.template))
        folders = (folder for path in (*unwritten, *patterns) for folder in _parents(path))
        self._beneath: dict[str, list[str]] = {path: [] for path in (*unwritten, *folders)}
        for path in self.makers:
            for folder in _parents(path):
                self._beneath.setdefault(folder, []).append(path)

    def divide(self, command: JobSpec) -> Sequence[JobSpec] | None:
        """Return the jobs that one of DVC's commands runs, in order, or None if it is one job."""
        return None

    def _divided(self, stage: Stage) -> Stage:
        divided = ((command, self.divide(command)) for command in stage.jobs)
        groups = tuple((command, tuple(jobs)) for command, jobs in divided if jobs is not None)
        for command, jobs in groups:
            _require_declared(command, jobs)
        jobs = tuple(job for _, members in groups for job in members)
        return replace(stage, jobs=jobs, groups=groups) if groups else stage

    def jobs(self) -> Iterator[JobSpec]:
        return (job for stage in self.declared for job in stage.jobs)

    def jobs_of(self, stage: str) -> list[JobSpec]:
        """Return the jobs of one stage. The list is empty if the study leaves that stage out."""
        return [job for job in self.jobs() if job.stage == stage]

    def jobs_with_source(self, source: str) -> list[JobSpec]:
        """Return the jobs that list a name in `meta.sources`."""
        return [job for job in self.jobs() if source in job.sources]

    def output_of(self, stage: str, name: str | int = 0, **item: object) -> str:
        """Return the path of an output of the stage's first job that has these matrix values."""
        job = next(job for job in self.jobs_of(stage) if item.items() <= job.item.items())
        return Files(output.path for output in job.outputs)[name]

    def files(self, dep: str) -> list[str]:
        """Return the outputs declared in a folder, and no other files. A file stands for itself."""
        return self._beneath.get(dep, [dep])

    def gathered(self, job: JobSpec) -> list[str]:
        """Return the inputs that the job names by their folder."""
        return [file for dep in job.deps for file in self._beneath.get(dep, [])]

    def inputs(self, job: JobSpec) -> list[str]:
        return [file for dep in job.deps for file in self.files(dep)]

    def maker_of(self, file: str) -> JobSpec | None:
        """Return the job that writes a file, or that writes the folder which holds it."""
        return next((self.makers[p] for p in (file, *_parents(file)) if p in self.makers), None)


def is_within(path: str, places: Sequence[str]) -> bool:
    """Return whether a path is one of the places, or lies inside one."""
    return any(f"{path}/".startswith(f"{place}/") for place in places)


def _parents(path: str) -> list[str]:
    return [str(folder) for folder in PurePosixPath(path).parents]


def _require_declared(command: JobSpec, jobs: Sequence[JobSpec]) -> None:
    """Refuse a job that reads or writes more than `dvc.yaml` shows for its command."""
    outs = [output.path for output in command.outputs]
    for job in jobs:
        stray = [dep for dep in job.deps if not is_within(dep, [*command.deps, *outs])]
        stray += [output.path for output in job.outputs if not is_within(output.path, outs)]
        if stray:
            raise InputError(
                f"dvc.yaml, stage {command.stage}: its job {job.name} uses {stray[0]}. "
                "Add that to the stage's `deps` or `outs`.",
                "bad-graph",
            )


def _by_name(stage: Stage) -> Iterator[Stage]:
    """Yield a stage for each name that its jobs have. Snakemake makes a rule of each."""
    if not stage.groups:
        yield from [stage] if stage.jobs else []
        return
    for name in dict.fromkeys(job.stage for job in stage.jobs):
        jobs = tuple(job for job in stage.jobs if job.stage == name)
        first = jobs[0]
        axes = {axis: list({job.item[axis]: None for job in jobs}) for axis in first.item}
        outputs = tuple(replace(out, path=_blanked(out.path, first.item)) for out in first.outputs)
        template = replace(first, item=axes, outputs=outputs, label=None)
        yield Stage(template, stage.description, jobs, stage.groups)


def _blanked(path: str, item: Mapping[str, Any]) -> str:
    """Put a `{blank}` in place of each matrix value in a path, from left to right."""
    done = ""
    for axis, value in item.items():
        if match := re.search(rf"/{re.escape(str(value))}(?=/|\.|$)", path):
            done, path = f"{done}{path[: match.start()]}/{{{axis}}}", path[match.end() :]
    return done + path


def _output_patterns(template: JobSpec) -> Iterator[str]:
    """Yield the stage's outputs over its matrix. An axis with no values keeps its blank."""
    axes = {axis: values for axis, values in template.item.items() if values}
    for output, *point in itertools.product(template.outputs, *axes.values()):
        yield fill_blanks(output.path, dict(zip(axes, point, strict=True)))


def _read_stage(name: str, body: Json, params: Json, context: Json, read: Reader) -> Stage:
    if not isinstance(body, dict) or not isinstance(body.get("do", body), dict):
        raise InputError(
            f"dvc.yaml, stage {name}: give it a `cmd`, its `deps` and its `outs`.", "bad-graph"
        )
    axes, points = expand_matrix(body, context, name)
    fields = {key: value for key, value in body.get("do", body).items() if key != "matrix"}
    _refuse_unknown(fields, _STAGE_KEYS, f"dvc.yaml, stage {name}")

    def job_at(point: MatrixPoint) -> JobSpec:
        local = with_vars(context | point.context, fields.get("vars", []), read)
        return _read_job(name, point, interpolate(fields, local, name), params)

    jobs = tuple(map(job_at, points))
    blanks = {axis: f"{{{axis}}}" for axis in axes}
    try:
        item = blanks["item"] if "do" in body else blanks
        template = job_at(MatrixPoint("", blanks, {"item": item}))
    except InputError:  # blanks cannot stand in for items that have parts, or that pick params
        template = jobs[0] if jobs else JobSpec(name, {}, "", (), (), (), {})
    return Stage(replace(template, item=axes, label=None), fields.get("desc", ""), jobs)


def _read_job(stage: str, point: MatrixPoint, body: Json, params: Json) -> JobSpec:
    def from_root(path: str) -> str:
        return posixpath.normpath(posixpath.join(body.get("wdir", ""), path))

    commands = [body["cmd"]] if isinstance(body.get("cmd"), str) else body.get("cmd")
    if not commands:
        raise InputError(f"dvc.yaml, stage {stage}: give it a `cmd`.", "bad-graph")
    if from_root(".") != ".":
        commands = [f"cd {shlex.quote(from_root('.'))}", *commands]
    outputs = []
    for entry in (entry for key in ("outs", "metrics", "plots") for entry in body.get(key, [])):
        ((path, flags),) = (entry if isinstance(entry, dict) else {entry: {}}).items()
        pushed = flags.get("push", True) and flags.get("cache", True)
        outputs.append(
            StageOutput(from_root(path), flags.get("type", ""), pushed, flags.get("persist", False))
        )
    deps = [from_root(dep) for dep in body.get("deps", [])]
    keys: list[str] = []
    for entry in body.get("params", []):
        by_file = entry if isinstance(entry, dict) else {"params.yaml": [entry]}
        for file, listed in by_file.items():
            if from_root(file) == "params.yaml":
                keys += listed or params
            else:
                deps.append(from_root(file))
    for key in keys:
        value_of(key, params, stage)
    meta = body.get("meta") or {}
    if "threads" in keys:
        meta = {"threads": params["threads"], **meta}
    return JobSpec(
        stage,
        point.item,
        " && ".join(commands),
        tuple(dep for dep in deps if not dep.startswith(f"{DIGESTS_FOLDER}/")),
        tuple(outputs),
        (*keys, *meta.get("optional", [])),
        meta,
        label=point.label,
        frozen=body.get("frozen", False),
        always_changed=body.get("always_changed", False),
    )


def _refuse_unknown(section: Mapping[str, Any], known: set[str], where: str) -> None:
    if unknown := sorted(set(section) - known):
        raise InputError(
            f"{where}: `{unknown[0]}` is not supported. Use only {', '.join(sorted(known))}.",
            "bad-graph",
        )

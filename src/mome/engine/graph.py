"""`dvc.yaml`, expanded into jobs. It is the only definition of the graph.

A key that this does not know is refused, so that the two engines cannot silently disagree.
"""

import itertools
import posixpath
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from mome.base.errors import InputError
from mome.base.files import Json
from mome.config.values import parse_yaml
from mome.engine.spec import Files, JobSpec, StageOutput
from mome.engine.templates import Point, Reader, interpolated, points_of, value_of, with_vars
from mome.engine.variants import PART, Variants, mapped_job, mapped_jobs, member_job, members

DIGESTS = "digests"
"""The stage that tells DVC about code, data and hardware. Snakemake learns them as it loads."""

_TOP_KEYS = {"artifacts", "metrics", "params", "plots", "stages", "vars"}
_STAGE_KEYS = {"always_changed", "cmd", "deps", "desc", "frozen", "matrix", "meta", "metrics"}
_STAGE_KEYS |= {"outs", "params", "plots", "vars", "wdir"}


@dataclass(frozen=True)
class Stage:
    """A family of jobs. `template` has `{wildcards}` where they differ."""

    template: JobSpec
    description: str
    jobs: tuple[JobSpec, ...]
    # With `meta.each` or `meta.map`: the jobs as DVC sees them, each with those that it runs.
    groups: tuple[tuple[JobSpec, tuple[JobSpec, ...]], ...] = ()

    @cached_property
    def _by_item(self) -> dict[tuple[str, ...], JobSpec]:
        return {tuple(str(job.item[axis]) for axis in self.template.item): job for job in self.jobs}

    def job_at(self, wildcards: Mapping[str, str]) -> JobSpec:
        return self._by_item[tuple(wildcards[axis] for axis in self.template.item)]


def no_file(name: str) -> Json:
    raise InputError(f"dvc.yaml: `vars` names {name}, which cannot be read here.")


class Graph:
    def __init__(
        self,
        definition: str,
        params: Json,
        families: Variants | None = None,
        read: Reader = no_file,
    ) -> None:
        document = parse_yaml(definition, "dvc.yaml")
        if not isinstance(document, dict) or not isinstance(document.get("stages"), dict):
            raise InputError(
                "dvc.yaml has no `stages`. Restore it; `mome init` writes a fresh one."
            )
        _refuse_unknown(document, _TOP_KEYS, "dvc.yaml")
        context = with_vars(params, document.get("vars", []), read)
        self.declared: list[Stage] = []
        self.makers: dict[str, JobSpec] = {}
        for name, body in document["stages"].items():
            stage = self._divided(_stage(name, body, params, context, read), families or {})
            self.declared.append(stage)
            self.makers |= {output.path: job for job in stage.jobs for output in job.outputs}
        self.stages = [stage for stage in self.declared if stage.jobs]
        self.groups = [group for stage in self.declared for group in stage.groups]

        # A stage with no jobs still has its folder, which stands for no files.
        wholes = (out.path for whole, _ in self.groups for out in whole.outputs)
        unfilled = (path for stage in self.declared for path in _unfilled(stage.template))
        self._beneath: dict[str, list[str]] = {path: [] for path in wholes}
        self._beneath |= {str(f): [] for p in (*self._beneath, *unfilled) for f in _parents(p)}
        for path in self.makers:
            for folder in _parents(path):
                self._beneath.setdefault(folder, []).append(path)

    def _divided(self, stage: Stage, families: Variants) -> Stage:
        template = stage.template
        if each := template.meta.get("each"):
            points = list(members(template, each, families))
            parts = [[member_job(job, at, families) for at in points] for job in stage.jobs]
            template = member_job(template, {axis: f"{{{axis}}}" for axis in each}, families)
            axes = {axis: list(families[family]) for axis, family in each.items()}
        elif "map" in template.meta:
            made = {posixpath.splitext(p.removeprefix("results/"))[0]: p for p in self.makers}
            parts = [list(mapped_jobs(job, families, made)) for job in stage.jobs]
            first = next((job.deps for own in parts for job in own), template.deps)
            template = mapped_job(template, f"{{{PART}}}", first)
            axes = {PART: list({job.item[PART]: None for own in parts for job in own})}
        else:
            return stage
        return Stage(
            replace(template, item={**stage.template.item, **axes}),
            stage.description,
            tuple(job for own in parts for job in own),
            tuple(zip(stage.jobs, map(tuple, parts), strict=True)),
        )

    def jobs(self) -> Iterator[JobSpec]:
        return (job for stage in self.stages for job in stage.jobs)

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
        """A file stands for itself, and a folder for the outputs declared in it, and no others."""
        return self._beneath.get(dep, [dep])

    def gathered(self, job: JobSpec) -> list[str]:
        """The inputs that the job names by their folder."""
        return [file for dep in job.deps for file in self._beneath.get(dep, [])]

    def inputs(self, job: JobSpec) -> list[str]:
        return [file for dep in job.deps for file in self.files(dep)]

    def maker_of(self, file: str) -> JobSpec | None:
        """The job that writes a file, or the folder that it is in."""
        return next((self.makers[p] for p in (file, *_parents(file)) if p in self.makers), None)


def _parents(path: str) -> list[str]:
    return [str(folder) for folder in PurePosixPath(path).parents]


def _unfilled(template: JobSpec) -> Iterator[str]:
    """Its outputs at each point of its axes, with a wildcard left for an axis that is empty."""
    axes = ([(f"{{{axis}}}", own) for own in values] for axis, values in template.item.items())
    for output, *point in itertools.product(template.outputs, *filter(None, axes)):
        path = output.path
        for wildcard, value in point:
            path = path.replace(wildcard, str(value))
        yield path


def _stage(name: str, body: Json, params: Json, context: Json, read: Reader) -> Stage:
    if not isinstance(body, dict) or not isinstance(body.get("do", body), dict):
        raise InputError(f"dvc.yaml, stage {name}: give it a `cmd`, its `deps` and its `outs`.")
    axes, points = points_of(body, context, name)
    own = {key: value for key, value in body.get("do", body).items() if key != "matrix"}
    _refuse_unknown(own, _STAGE_KEYS, f"dvc.yaml, stage {name}")

    def at(point: Point) -> JobSpec:
        local = with_vars(context | point.context, own.get("vars", []), read)
        return _job(name, point, interpolated(own, local, name), params)

    jobs = tuple(map(at, points))
    blanks = {axis: f"{{{axis}}}" for axis in axes}
    try:
        template = at(Point("", blanks, {"item": blanks["item"] if "do" in body else blanks}))
    except InputError:  # its items have parts, or pick its params, so wildcards cannot stand in
        template = jobs[0] if jobs else JobSpec(name, {}, "", (), (), (), {})
    return Stage(replace(template, item=axes, label=None), own.get("desc", ""), jobs)


def _job(stage: str, point: Point, body: Json, params: Json) -> JobSpec:
    def placed(path: str) -> str:
        return posixpath.normpath(posixpath.join(body.get("wdir", ""), path))

    commands = [body["cmd"]] if isinstance(body.get("cmd"), str) else body.get("cmd")
    if not commands:
        raise InputError(f"dvc.yaml, stage {stage}: give it a `cmd`.")
    if placed(".") != ".":
        commands = [f"cd {shlex.quote(placed('.'))}", *commands]
    outputs = []
    for entry in (entry for key in ("outs", "metrics", "plots") for entry in body.get(key, [])):
        ((path, own),) = (entry if isinstance(entry, dict) else {entry: {}}).items()
        pushed = own.get("push", True) and own.get("cache", True)
        outputs.append(
            StageOutput(placed(path), own.get("type", ""), pushed, own.get("persist", False))
        )
    deps = [placed(dep) for dep in body.get("deps", [])]
    keys: list[str] = []
    for entry in body.get("params", []):
        for file, own in (entry if isinstance(entry, dict) else {"params.yaml": [entry]}).items():
            if placed(file) == "params.yaml":
                keys += own or params
            else:
                deps.append(placed(file))
    for key in keys:
        value_of(key, params, stage)
    meta = body.get("meta") or {}
    if "threads" in keys:
        meta = {"threads": params["threads"], **meta}
    return JobSpec(
        stage,
        point.item,
        " && ".join(commands),
        tuple(dep for dep in deps if not dep.startswith(f"results/{DIGESTS}/")),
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
            f"{where}: `{unknown[0]}` is not supported. Use only {', '.join(sorted(known))}."
        )

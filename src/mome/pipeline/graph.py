"""`dvc.yaml`, expanded into jobs. It is the only definition of the graph.

This reads the part of DVC's syntax that the project uses, and refuses the rest, so that the two
engines cannot silently disagree.
"""

import itertools
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from mome.config.params import lookup, parse_yaml
from mome.errors import InputError
from mome.files import Json

DIGESTS = "digests"
"""The stage that tells DVC about code, data and hardware. Snakemake learns them as it loads."""

KINDS = ("retained", "aggregate", "sensitive")

_STAGE_KEYS = {
    "always_changed",
    "cmd",
    "deps",
    "desc",
    "matrix",
    "meta",
    "metrics",
    "outs",
    "params",
}
_META_KEYS = {"optional", "seed", "show", "sources", "threads", "variant"}
_VARIABLE = re.compile(r"\$\{([^{}]*)\}")


@dataclass(frozen=True)
class Output:
    path: str
    kind: str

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
    outputs: tuple[Output, ...]
    params: tuple[str, ...]
    meta: Json

    @property
    def name(self) -> str:
        """As DVC names it."""
        values = "-".join(map(str, self.item.values()))
        return f"{self.stage}@{values}" if values else self.stage

    @property
    def script(self) -> str:
        return shlex.split(self.command)[1]

    @property
    def options(self) -> dict[str, str]:
        words = shlex.split(self.command)[2:]
        return {flag.removeprefix("--"): v for flag, v in zip(words[::2], words[1::2], strict=True)}

    @property
    def log(self) -> str:
        return f"logs/{self.name}.log"


@dataclass(frozen=True)
class Stage:
    """A family of jobs. `template` has `{wildcards}` where they differ."""

    template: JobSpec
    description: str
    jobs: tuple[JobSpec, ...]

    def job_at(self, wildcards: Mapping[str, str]) -> JobSpec:
        return next(j for j in self.jobs if all(str(v) == wildcards[k] for k, v in j.item.items()))


class Graph:
    def __init__(self, definition: str, params: Json) -> None:
        document = parse_yaml(definition, "dvc.yaml")
        if not isinstance(document, dict) or not isinstance(document.get("stages"), dict):
            raise InputError(
                "dvc.yaml has no `stages`. Restore it; `mome init` writes a fresh one."
            )
        _refuse_unknown(document, {"metrics", "plots", "stages"}, "dvc.yaml")
        stages = (_stage(name, body, params) for name, body in document["stages"].items())
        self.stages = [stage for stage in stages if stage.jobs]  # an empty list turns one off
        self._beneath: dict[str, list[str]] = {}
        for output in (output for job in self.jobs() for output in job.outputs):
            for folder in PurePosixPath(output.path).parents:
                self._beneath.setdefault(str(folder), []).append(output.path)

    def jobs(self) -> Iterator[JobSpec]:
        return (job for stage in self.stages for job in stage.jobs)

    def files(self, dep: str) -> list[str]:
        """A file stands for itself; a folder for the outputs declared in it, never for strays."""
        return self._beneath.get(dep, [dep])

    def gathered(self, job: JobSpec) -> list[str]:
        """The inputs that the job names by their folder."""
        return [file for dep in job.deps for file in self._beneath.get(dep, [])]

    def inputs(self, job: JobSpec) -> list[str]:
        return [file for dep in job.deps for file in self.files(dep)]


def _stage(name: str, body: Json, params: Json) -> Stage:
    where = f"dvc.yaml, stage {name}"
    _refuse_unknown(body, _STAGE_KEYS, where)
    _refuse_unknown(body.get("meta", {}), _META_KEYS, f"{where}, meta")

    def setting(key: str) -> Any:
        try:
            return lookup(params, key)
        except KeyError:
            raise InputError(
                f"params.yaml: {key} is missing, and stage {name} needs it. "
                "Add it; every preset has an example."
            ) from None

    def at(item: Mapping[str, Any]) -> JobSpec:
        def value(key: str) -> Any:
            return item[key[5:]] if key.startswith("item.") and key[5:] in item else setting(key)

        return _job(name, item, _interpolate({**body, "matrix": None}, value), where)

    for key in body.get("params", []):
        if not isinstance(key, str):
            raise InputError(f"{where}: `params` may only list keys of params.yaml.")
        setting(key)
    matrix = _interpolate(body.get("matrix", {}), setting)
    for axis, values in matrix.items():
        if not isinstance(values, list) or not all(type(v) in (int, str) for v in values):
            raise InputError(
                f"{where}: matrix axis {axis} must be a list of whole numbers or text."
            )
    points = itertools.product(*matrix.values())
    jobs = tuple(at(dict(zip(matrix, point, strict=True))) for point in points)
    template = replace(at({axis: f"{{{axis}}}" for axis in matrix}), item=matrix)
    return Stage(template, body.get("desc", ""), jobs)


def _job(stage: str, item: Mapping[str, Any], body: Json, where: str) -> JobSpec:
    if not re.fullmatch(r"python \S+\.py( --\S+ \S+)*", str(body.get("cmd"))):
        raise InputError(f"{where}: `cmd` must be `python SCRIPT.py --OPTION VALUE ...`.")
    outputs = []
    for entry in [*body.get("outs", []), *body.get("metrics", [])]:
        ((path, options),) = (entry if isinstance(entry, dict) else {entry: {}}).items()
        _refuse_unknown(options, {"cache", "push", "type"}, f"{where}, output {path}")
        if options.get("type") not in KINDS:
            raise InputError(f"{where}: give {path} a `type`, one of {', '.join(KINDS)}.")
        if options["type"] == "sensitive" and options.get("push", True):
            raise InputError(f"{where}: {path} is sensitive, so give it `push: false`.")
        outputs.append(Output(path, options["type"]))
    deps = tuple(dep for dep in body.get("deps", []) if not dep.startswith(f"results/{DIGESTS}/"))
    meta = body.get("meta", {})
    params = (*body.get("params", []), *meta.get("optional", []))
    return JobSpec(stage, item, body["cmd"], deps, tuple(outputs), params, meta)


def _interpolate(node: Any, value: Callable[[str], Any]) -> Any:
    if isinstance(node, dict):
        return {_interpolate(key, value): _interpolate(child, value) for key, child in node.items()}
    if isinstance(node, list):
        return [_interpolate(child, value) for child in node]
    if not isinstance(node, str):
        return node
    if whole := _VARIABLE.fullmatch(node):
        return value(whole[1])

    def scalar(match: re.Match[str]) -> str:
        found = value(match[1])
        if type(found) not in (int, str):
            raise InputError(f"dvc.yaml: {match[0]} in {node!r} must be a whole number or text.")
        return str(found)

    text = _VARIABLE.sub(scalar, node)
    if "${" in text:
        raise InputError(f"dvc.yaml: cannot read {node!r}. Nested ${{}} is not supported.")
    return text


def _refuse_unknown(section: Json, known: set[str], where: str) -> None:
    if unknown := sorted(set(section) - known):
        raise InputError(
            f"{where}: `{unknown[0]}` is not supported. Use only {', '.join(sorted(known))}."
        )

"""`dvc.yaml`, expanded into jobs. It is the only definition of the graph.

This reads the part of DVC's syntax that the project uses, and refuses the rest, so that the two
engines cannot silently disagree.
"""

import itertools
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

from mome.base.errors import InputError
from mome.base.files import Json
from mome.config.values import lookup, parse_yaml

DIGESTS = "digests"
"""The stage that tells DVC about code, data and hardware. Snakemake learns them as it loads."""

KINDS = ("retained", "aggregate", "sensitive")

Families = Mapping[str, Mapping[str, Json]]
"""Lists that DVC cannot make from `params.yaml`: each member's name, and its overrides."""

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
_META_KEYS = {
    "each",
    "ledger",
    "optional",
    "seed",
    "show",
    "sources",
    "threads",
    "variant",
    "within",
}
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
    overrides: Json = field(default_factory=dict)

    @property
    def name(self) -> str:
        """As DVC names it, if it is one that DVC sees."""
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
    # With `meta.each`: the jobs as DVC sees them, each with the finer ones that it runs in turn.
    groups: tuple[tuple[JobSpec, tuple[JobSpec, ...]], ...] = ()

    def job_at(self, wildcards: Mapping[str, str]) -> JobSpec:
        return next(j for j in self.jobs if all(str(v) == wildcards[k] for k, v in j.item.items()))


class Graph:
    def __init__(self, definition: str, params: Json, families: Families | None = None) -> None:
        document = parse_yaml(definition, "dvc.yaml")
        if not isinstance(document, dict) or not isinstance(document.get("stages"), dict):
            raise InputError(
                "dvc.yaml has no `stages`. Restore it; `mome init` writes a fresh one."
            )
        _refuse_unknown(document, {"metrics", "plots", "stages"}, "dvc.yaml")
        stages = (_stage(name, body, params) for name, body in document["stages"].items())
        self.declared = [_divided(stage, families or {}) for stage in stages]
        self.stages = [
            stage for stage in self.declared if stage.jobs
        ]  # an empty list turns one off
        self.groups = [group for stage in self.declared for group in stage.groups]
        self._beneath: dict[str, list[str]] = {
            str(folder): []
            for whole, _ in self.groups
            for output in whole.outputs
            for folder in (output.path, *PurePosixPath(output.path).parents)
        }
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


def _divided(stage: Stage, families: Families) -> Stage:
    """With `meta.each`, a job for each member of some families, inside DVC's folders."""
    if not (each := stage.template.meta.get("each")):
        return stage
    if unknown := sorted(set(each.values()) - set(families)):
        raise InputError(
            f"dvc.yaml, stage {stage.template.stage}: `each` names {unknown[0]}, which is not one "
            f"of {', '.join(families)}."
        )
    axes = {axis: list(families[family]) for axis, family in each.items()}

    def part(whole: JobSpec, names: Mapping[str, str]) -> JobSpec:
        def filled(text: Any) -> Any:
            if not isinstance(text, str):
                return text
            return re.sub(r"\{(\w+)\}", lambda blank: names.get(blank[1], blank[0]), text)

        def inside(folder: str) -> list[str]:
            files = whole.meta.get("within", {}).get(folder)
            files = [files] if isinstance(files, str) else files
            return [f"{folder}/{filled(file)}" for file in files] if files else [folder]

        overrides = (families[each[axis]].get(name, {}) for axis, name in names.items())
        return replace(
            whole,
            item={**whole.item, **names},
            command=whole.command + "".join(f" --{axis} {name}" for axis, name in names.items()),
            deps=tuple(file for dep in whole.deps for file in inside(dep)),
            outputs=tuple(Output(f, out.kind) for out in whole.outputs for f in inside(out.path)),
            meta={key: filled(value) for key, value in whole.meta.items()},
            overrides={key: value for one in overrides for key, value in one.items()},
        )

    points = [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]
    groups = tuple((whole, tuple(part(whole, point) for point in points)) for whole in stage.jobs)
    template = part(stage.template, {axis: f"{{{axis}}}" for axis in axes})
    return Stage(
        replace(template, item={**stage.template.item, **axes}),
        stage.description,
        tuple(job for _, jobs in groups for job in jobs),
        groups,
    )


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

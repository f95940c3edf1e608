"""Stages that are one job to DVC, which cannot derive a list, and several to everyone else."""

import itertools
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from mome.base.errors import InputError
from mome.base.files import Json
from mome.engine.spec import JobSpec

Variants = Mapping[str, Mapping[str, Json]]
"""Lists that DVC cannot make from `params.yaml`: each member's name, and its overrides."""

PART = "model"
"""The axis, and the option, that picks one job of a `meta.map`."""

_BLANK = re.compile(r"\{(\w+)\}")


def _filled(text: Any, names: Mapping[str, Any]) -> Any:
    if not isinstance(text, str):
        return text
    return _BLANK.sub(lambda blank: str(names.get(blank[1], blank[0])), text)


def members(
    whole: JobSpec, axes: Mapping[str, str], families: Variants
) -> Iterator[dict[str, str]]:
    """Every combination of the members of the families that the axes name."""
    if unknown := sorted(set(axes.values()) - set(families)):
        raise InputError(
            f"dvc.yaml, stage {whole.stage}: {unknown[0]} is not one of {', '.join(families)}."
        )
    points = itertools.product(*(families[family] for family in axes.values()))
    return (dict(zip(axes, point, strict=True)) for point in points)


def _part(whole: JobSpec, names: Mapping[str, str], **changes: Any) -> JobSpec:
    options = "".join(f" --{axis} {name}" for axis, name in names.items())
    item = {**whole.item, **names}
    return replace(whole, item=item, label=None, command=whole.command + options, **changes)


def member_job(whole: JobSpec, names: Mapping[str, str], families: Variants) -> JobSpec:
    """For `meta.each`. `meta.within` gives the member's own files inside the stage's folders."""

    def inside(folder: str) -> list[str]:
        files = whole.meta.get("within", {}).get(folder) or []
        files = [files] if isinstance(files, str) else files
        return [f"{folder}/{_filled(file, names)}" for file in files] or [folder]

    overrides = (families[whole.meta["each"][axis]].get(name, {}) for axis, name in names.items())
    return _part(
        whole,
        names,
        deps=tuple(file for dep in whole.deps for file in inside(dep)),
        outputs=tuple(replace(out, path=f) for out in whole.outputs for f in inside(out.path)),
        meta={key: _filled(value, names) for key, value in whole.meta.items()},
        overrides={key: value for one in overrides for key, value in one.items()},
    )


def mapped_jobs(whole: JobSpec, families: Variants, made: Mapping[str, str]) -> Iterator[JobSpec]:
    """For `meta.map`: a job for each line, and for each member of the families in its blanks.

    A line gives a file in the stage's folder, and the outputs that it is made from, which `made`
    has by their paths less `results/` and the suffix. Each takes the place of a dependency of the
    same file name. A line that leads out of the folder is another job's.
    """
    folder = whole.outputs[0].path
    files = [dep for dep in whole.deps if PurePosixPath(dep).suffix]
    for target, sources in whole.meta["map"].items():
        axes = {name: name for name in _BLANK.findall(target) if name not in whole.item}
        for names in members(whole, axes, families):
            path = PurePosixPath(
                posixpath.normpath(f"{folder}/{_filled(target, {**whole.item, **names})}")
            )
            if not path.is_relative_to(folder):
                continue
            try:
                own = [made[one] for one in _filled(sources, {**whole.item, **names}).split(" + ")]
            except KeyError as error:
                raise InputError(
                    f"dvc.yaml, stage {whole.stage}: no stage above it writes {error}."
                ) from None
            taken = {PurePosixPath(file).name for file in own}
            deps = (*(file for file in files if PurePosixPath(file).name not in taken), *own)
            yield mapped_job(whole, str(path.relative_to(folder)), deps)


def mapped_job(whole: JobSpec, name: str, deps: tuple[str, ...]) -> JobSpec:
    """Its output has the suffix of its last input."""
    (folder,) = whole.outputs
    output = replace(folder, path=f"{folder.path}/{name}{PurePosixPath(deps[-1]).suffix}")
    return _part(whole, {PART: name}, deps=deps, outputs=(output,))

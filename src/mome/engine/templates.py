"""Implements DVC's templating: `${...}`, `vars`, `matrix` and `foreach`."""

import itertools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mome.base.errors import InputError
from mome.base.files import Json
from mome.config.values import lookup

Reader = Callable[[str], Json]
"""A function that returns the values in a YAML or JSON file, given its name."""

_VARIABLE = re.compile(r"(?<!\\)\$\{([^{}]*)\}")


class MatrixPoint(NamedTuple):
    """One member of a `matrix` or a `foreach`."""

    label: str  # what follows the @ in DVC's name for it
    item: Json  # the value on each axis; a `foreach` has one axis, called `item`
    context: Json  # the values of `${item}` and `${key}`


def with_vars(context: Json, entries: list[Any], read: Reader) -> Json:
    """Add a `vars` list to the context. An entry holds values, or is `FILE` or `FILE:KEY,KEY`."""
    for entry in entries:
        if isinstance(entry, str):
            file, _, keys = entry.partition(":")
            entry = {k: v for k, v in read(file).items() if not keys or k in keys.split(",")}
        context = _merged(context, entry)
    return context


def _merged(first: Any, second: Any) -> Any:
    if not (isinstance(first, Mapping) and isinstance(second, Mapping)):
        return second
    return {**first, **{key: _merged(first.get(key), value) for key, value in second.items()}}


def _map_text(node: Any, change: Callable[[str], Any]) -> Any:
    """Apply a function to every string in nested lists and mappings, including their keys."""
    if isinstance(node, dict):
        return {_map_text(key, change): _map_text(child, change) for key, child in node.items()}
    if isinstance(node, list | tuple):
        return type(node)(_map_text(child, change) for child in node)
    return change(node) if isinstance(node, str) else node


def interpolate(node: Any, context: Json, stage: str) -> Any:
    """Replace each `${KEY}`. A string that is nothing else takes the type of the value."""

    def value(variable: re.Match[str]) -> Any:
        return value_of(variable[1].strip(), context, stage)

    def resolve(text: str) -> Any:
        if variable := _VARIABLE.fullmatch(text):
            return value(variable)
        if re.search(r"(?<!\\)\$\{[^}]*\$\{", text):
            raise InputError(
                f"dvc.yaml: cannot read {text!r}. DVC has no nested ${{}}.", "bad-graph"
            )
        return _VARIABLE.sub(lambda variable: _as_text(value(variable)), text).replace("\\${", "${")

    return _map_text(node, resolve)


def fill_blanks(node: Any, values: Mapping[str, Any]) -> Any:
    """Replace each `{NAME}` that has a value. DVC leaves these blanks alone."""

    def fill(text: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda blank: str(values.get(blank[1], blank[0])), text)

    return _map_text(node, fill)


def value_of(key: str, context: Json, stage: str) -> Any:
    try:
        return lookup(context, key)
    except (IndexError, KeyError, ValueError):
        raise InputError(
            f"params.yaml: {key} is missing, and stage {stage} needs it. "
            "Add it; every preset has an example.",
            "missing-setting",
        ) from None


def _as_text(value: Any) -> str:
    if isinstance(value, Mapping):  # DVC has its own rules for turning this into options
        from dvc.parsing.interpolate import to_str

        return to_str(dict(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def is_scalar(value: Any) -> bool:
    return not isinstance(value, Mapping | list)


def expand_matrix(body: Json, context: Json, stage: str) -> tuple[Json, list[MatrixPoint]]:
    """Return a stage's axes, each with its values, and every combination of those values."""
    if "foreach" in body:
        points = _foreach_points(interpolate(body["foreach"], context, stage), stage)
        return {"item": [point.item["item"] for point in points]}, points

    axes = interpolate(body.get("matrix", {}), context, stage)

    def point(*chosen: tuple[int, Any]) -> MatrixPoint:
        pairs = list(zip(axes, chosen, strict=True))
        label = "-".join(_as_text(v) if is_scalar(v) else f"{axis}{at}" for axis, (at, v) in pairs)
        item = {axis: value for axis, (_, value) in pairs}
        return MatrixPoint(label, item, {"item": item, "key": label} if axes else {})

    lists = (_require_list(values, f"matrix axis {axis}", stage) for axis, values in axes.items())
    return axes, list(itertools.starmap(point, itertools.product(*map(enumerate, lists))))


def _foreach_points(members: Any, stage: str) -> list[MatrixPoint]:
    if isinstance(members, Mapping):
        keyed = ((_as_text(key), {"item": value}) for key, value in members.items())
        return [MatrixPoint(key, item, {**item, "key": key}) for key, item in keyed]
    scalars = all(map(is_scalar, _require_list(members, "foreach", stage)))
    return [
        MatrixPoint(_as_text(value if scalars else index), {"item": value}, {"item": value})
        for index, value in enumerate(members)
    ]


def _require_list(values: Any, what: str, stage: str) -> list[Any]:
    if not isinstance(values, list):
        raise InputError(f"dvc.yaml, stage {stage}: {what} must be a list.", "bad-graph")
    return values

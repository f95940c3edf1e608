"""DVC's templating: `${...}`, `vars`, `matrix` and `foreach`."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from mome.base.errors import InputError
from mome.base.files import Json
from mome.config.values import lookup

Reader = Callable[[str], Json]
"""From a YAML or JSON file's name to its values."""

_VARIABLE = re.compile(r"(?<!\\)\$\{([^{}]*)\}")


class Point(NamedTuple):
    """One member of a `matrix` or a `foreach`."""

    label: str
    item: Json  # by axis; `foreach` has one, called `item`
    context: Json  # what `${item}` and `${key}` are


def with_vars(context: Json, entries: list[Any], read: Reader) -> Json:
    """Each entry holds values, or names a file of them as `FILE` or `FILE:KEY,KEY`."""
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


def interpolated(node: Any, context: Json, stage: str) -> Any:
    if isinstance(node, dict):
        pairs = ((interpolated(key, context, stage), child) for key, child in node.items())
        return {key: interpolated(child, context, stage) for key, child in pairs}
    if isinstance(node, list):
        return [interpolated(child, context, stage) for child in node]
    if not isinstance(node, str):
        return node
    if whole := _VARIABLE.fullmatch(node):
        return value_of(whole[1].strip(), context, stage)
    if re.search(r"(?<!\\)\$\{[^}]*\$\{", node):
        raise InputError(f"dvc.yaml: cannot read {node!r}. DVC has no nested ${{}}.")
    text = _VARIABLE.sub(lambda own: _text(value_of(own[1].strip(), context, stage)), node)
    return text.replace("\\${", "${")


def value_of(key: str, context: Json, stage: str) -> Any:
    try:
        return lookup(context, key)
    except (IndexError, KeyError, ValueError):
        raise InputError(
            f"params.yaml: {key} is missing, and stage {stage} needs it. "
            "Add it; every preset has an example."
        ) from None


def _text(value: Any) -> str:
    if isinstance(value, Mapping):  # a command's options, by rules that are DVC's own
        from dvc.parsing.interpolate import to_str

        return to_str(dict(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def is_scalar(value: Any) -> bool:
    return not isinstance(value, Mapping | list)


def points_of(body: Json, context: Json, stage: str) -> tuple[Json, Iterator[Point]]:
    """The stage's axes, each with its values, and its members."""
    if "foreach" in body:
        each = interpolated(body["foreach"], context, stage)
        if isinstance(each, Mapping):
            own = [
                Point(_text(k), {"item": v}, {"item": v, "key": _text(k)}) for k, v in each.items()
            ]
        else:
            plain = all(map(is_scalar, _listed(each, "foreach", stage)))
            own = [
                Point(_text(v if plain else at), {"item": v}, {"item": v})
                for at, v in enumerate(each)
            ]
        return {"item": [point.item["item"] for point in own]}, iter(own)

    axes = interpolated(body.get("matrix", {}), context, stage)

    def point(*chosen: tuple[int, Any]) -> Point:
        pairs = list(zip(axes, chosen, strict=True))
        label = "-".join(_text(v) if is_scalar(v) else f"{axis}{at}" for axis, (at, v) in pairs)
        item = {axis: value for axis, (_, value) in pairs}
        return Point(label, item, {"item": item, "key": label} if axes else {})

    numbered = (enumerate(_listed(own, f"matrix axis {axis}", stage)) for axis, own in axes.items())
    return axes, itertools.starmap(point, itertools.product(*numbered))


def _listed(values: Any, what: str, stage: str) -> list[Any]:
    if not isinstance(values, list):
        raise InputError(f"dvc.yaml, stage {stage}: {what} must be a list.")
    return values

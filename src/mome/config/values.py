"""Parses YAML, and reads and changes the values under dotted keys."""

from collections.abc import Mapping
from copy import deepcopy
from functools import lru_cache
from typing import Any

from ruamel.yaml import YAML, YAMLError

from mome.base.errors import InputError
from mome.config.validation import M


@lru_cache(maxsize=8)
def _parsed(text: str) -> Any:
    return YAML(typ="safe", pure=True).load(text)


def parse_yaml(text: str, source: str) -> Any:
    """Parse YAML 1.2, as DVC does, so that `5e-4` is a number and `no` is text."""
    try:
        return deepcopy(_parsed(text))
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        problem = getattr(error, "problem", None) or error
        raise InputError(f"{where}: {problem}. Correct the YAML there.", "bad-yaml") from None


def lookup(values: Any, key: str) -> Any:
    """Return the value under a dotted key, such as `split.seeds[0]`, or raise `KeyError`."""
    for name in key.split("."):
        name, _, index = name.removesuffix("]").partition("[")
        if not isinstance(values, Mapping) or name not in values:
            raise KeyError(key)
        values = values[name][int(index)] if index else values[name]
    return values


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return every value that is not a section, by its dotted key."""
    leaves: dict[str, Any] = {}
    for name, value in values.items():
        inner = isinstance(value, Mapping) and flattened(value, f"{prefix}{name}.")
        leaves |= inner or {f"{prefix}{name}": value}
    return leaves


def overridden(settings: M, overrides: Mapping[str, Any]) -> M:
    """Return a validated copy that has other values under some dotted keys."""
    values = settings.model_dump()
    for key, value in overrides.items():
        parent, _, leaf = key.rpartition(".")
        (lookup(values, parent) if parent else values)[leaf] = value
    return type(settings).model_validate(values) if overrides else settings

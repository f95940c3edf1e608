"""Reading and editing `params.yaml`, with errors that name the key."""

import io
import json
from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError

from mome.config.schema import Settings
from mome.errors import InputError, suggest
from mome.files import read_text
from mome.formats import damaged

M = TypeVar("M", bound=BaseModel)

_PATHS = ("data.root", "split.request")
_NULLS = ("", "~", "null", "Null", "NULL")


@lru_cache(maxsize=8)
def _parsed(text: str) -> Any:
    return YAML(typ="safe", pure=True).load(text)


def parse_yaml(text: str, source: str) -> Any:
    """YAML 1.2, as DVC reads it: `5e-4` is a number and `no` is text."""
    try:
        return deepcopy(_parsed(text))
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        problem = getattr(error, "problem", None) or error
        raise InputError(f"{where}: {problem}. Correct the YAML there.") from None


def parse_settings(text: str, source: str) -> Settings:
    return validate(Settings, parse_yaml(text, source), source)


def load_settings(path: Path) -> Settings:
    return parse_settings(read_text(path), path.name)


def validate(
    schema: type[M], values: Any, source: str, *, under: str = "", as_json: bool = False
) -> M:
    """`under` is the dotted key at which `values` stand in their file.

    `as_json` lets a list stand for a tuple, and text for a path.
    """
    if not isinstance(values, Mapping):
        raise InputError(f"{source} holds no settings. `mome use quick` writes a complete file.")
    try:
        if as_json:
            return schema.model_validate_json(json.dumps(values, default=str))
        return schema.model_validate(values)
    except ValidationError as error:
        problems: dict[str, list[str]] = {}
        # An unknown key goes first: when it is a misspelling, it explains the missing one.
        for detail in sorted(error.errors(), key=lambda d: d["type"] != "extra_forbidden"):
            key, message = _explain(schema, detail)
            key = f"{under}.{key}" if under and key else f"{under}:" if under else key
            problems.setdefault(key, []).append(message)
    lines = [f"{key} {' Or it '.join(messages)}".strip() for key, messages in problems.items()]
    raise InputError(f"{source}: " + "\n  ".join(lines))


def validate_stored(schema: type[M], content: Mapping[str, Any], path: Path) -> M:
    """For a file that mome wrote, whose format and version have been checked."""
    own = {key: value for key, value in content.items() if key not in ("format", "version")}
    try:
        return schema.model_validate(own)
    except ValidationError as error:
        detail = error.errors()[0]
        key = ".".join(map(str, detail["loc"]))
        raise damaged(path, f"edited: `{key}`: {detail['msg']}") from None


def _explain(schema: type[BaseModel], detail: ErrorDetails) -> tuple[str, str]:
    names: list[str] = []
    section: Any = schema
    siblings: list[str] = []
    for part in detail["loc"]:
        if not (isinstance(section, type) and issubclass(section, BaseModel)):
            break  # the rest locates a list item, or a branch of a union
        names.append(str(part))
        siblings = list(section.model_fields)
        section = section.model_fields[part].annotation if part in siblings else None
    key = ".".join(names)
    match detail["type"]:
        case "extra_forbidden" | "invalid_key":
            hint = suggest(names[-1], siblings) or f" Known here: {', '.join(siblings)}."
            return key, f"is not a setting. Remove or correct it.{hint}"
        case "missing":
            return key, "is missing. Add it; every preset has an example."
        case "value_error":
            return f"{key}:" if key else "", f"{detail['ctx']['error']}."
        case "model_type":
            return key, f"should be a section of settings, not {detail['input']!r}."
        case "too_short" | "too_long":
            return key, f"{detail['msg'].removeprefix('List ').replace(' after validation', '')}."
    wanted = detail["msg"].removeprefix("Input ").removeprefix("String ")
    return key, f"{wanted}, not {detail['input']!r}."


def with_overrides(text: str, overrides: Iterable[str]) -> str:
    """Apply `KEY=VALUE` edits to the text of a preset, keeping its comments."""
    yaml = YAML()
    yaml.width = 200
    yaml.representer.add_representer(
        type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    document = yaml.load(text)
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {override}: write KEY=VALUE, as in --set tables.digits=2.")
        *parents, leaf = key.strip().split(".")
        section = document
        for parent in parents:
            if section.get(parent) is None:
                section[parent] = {}
            section = section[parent]
            if not isinstance(section, dict):
                raise InputError(f"--set {override}: {parent} is a value, not a section.")
        if key.strip() in _PATHS and value.strip() not in _NULLS and value.strip()[0] not in "'\"":
            section[leaf] = value.strip()  # `[2024] photos #2` is a folder, not YAML
        else:
            parse_yaml(value, f"--set {override}")
            section[leaf] = yaml.load(value)
    edited = io.StringIO()
    yaml.dump(document, edited)
    return edited.getvalue()


def lookup(values: Any, key: str) -> Any:
    """The value under a dotted key, such as `split.seeds[0]`; `KeyError` if there is none."""
    for name in key.split("."):
        name, _, index = name.removesuffix("]").partition("[")
        if not isinstance(values, Mapping) or name not in values:
            raise KeyError(key)
        values = values[name][int(index)] if index else values[name]
    return values


def overridden(settings: M, overrides: Mapping[str, Any]) -> M:
    """A copy with other values under some dotted keys."""
    values = settings.model_dump()
    for key, value in overrides.items():
        parent, _, leaf = key.rpartition(".")
        (lookup(values, parent) if parent else values)[leaf] = value
    return type(settings).model_validate(values) if overrides else settings


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every value that is not a section, by dotted key."""
    found: dict[str, Any] = {}
    for name, value in values.items():
        inner = isinstance(value, Mapping) and flattened(value, f"{prefix}{name}.")
        found |= inner or {prefix + name: value}
    return found


def uncovered(settings: BaseModel, keys: Collection[str], prefix: str = "") -> dict[str, bool]:
    """The settings with a default that none of the `keys` covers, and whether each is set."""
    found: dict[str, bool] = {}
    for name, field in type(settings).model_fields.items():
        key, value = prefix + name, getattr(settings, name)
        if key in keys:
            continue
        if any(other.startswith(f"{key}.") for other in keys):
            found |= uncovered(value, keys, f"{key}.") if isinstance(value, BaseModel) else {}
        elif not field.is_required():
            found[key] = value != field.get_default(call_default_factory=True)
    return found


def restricted(settings: M, keys: Iterable[str]) -> M:
    """A copy on which reading anything but the dotted `keys` is an `AttributeError`.

    A stage gets its settings this way, so that it cannot depend on one it did not declare.
    """
    wanted: dict[str, list[str]] = {}
    for key in keys:
        name, _, rest = key.partition(".")
        wanted.setdefault(name, []).append(rest)
    copy = settings.model_copy()
    for name in type(settings).model_fields:
        if name not in wanted:
            del copy.__dict__[name]
        elif all(wanted[name]):
            copy.__dict__[name] = restricted(getattr(settings, name), wanted[name])
    return copy

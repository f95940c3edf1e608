"""Checks values against a typed section, with errors that name the key."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from mome.base.errors import InputError, suggest
from mome.base.formats import damaged_file_error

M = TypeVar("M", bound=BaseModel)


def validate(
    schema: type[M], values: Any, source: str, *, under: str = "", as_json: bool = False
) -> M:
    """Build a section from values that a user wrote, or stop with an error for each bad key.

    `under` is the dotted key of `values` in their file. `as_json` accepts a list for a tuple, and
    text for a path.
    """
    if not isinstance(values, Mapping):
        raise InputError(
            f"{source} holds no settings. `mome use quick` writes a complete file.", "no-settings"
        )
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
    raise InputError(f"{source}: " + "\n  ".join(lines), "bad-setting")


def validate_stored(schema: type[M], content: Mapping[str, Any], path: Path) -> M:
    """Build a section from a file that mome wrote, whose format and version are known good."""
    fields = {key: value for key, value in content.items() if key not in ("format", "version")}
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        detail = error.errors()[0]
        key = ".".join(map(str, detail["loc"]))
        raise damaged_file_error(path, f"edited: `{key}`: {detail['msg']}") from None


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

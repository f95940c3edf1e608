"""Reads and edits `params.yaml`, with errors that name the key."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from mome.base.errors import InputError
from mome.base.files import read_text
from mome.config.schema import Settings
from mome.config.validation import M, validate
from mome.config.values import parse_yaml

_PATHS = ("cluster.store", "data.root", "split.request")
_NULLS = ("", "~", "null", "Null", "NULL")


def parse_settings(text: str, source: str, study: Path | None = None) -> Settings:
    """Validate the settings, leaving out any section that only a user's own stage reads."""
    params = parse_yaml(text, source)
    if user_sections := study and own_sections(params, study):
        params = {key: value for key, value in params.items() if key not in user_sections}
    return validate(Settings, params, source)


def load_settings(path: Path) -> Settings:
    return parse_settings(read_text(path), path.name, path.parent)


def own_sections(params: Any, study: Path) -> set[str]:
    """Return the top-level keys that mome does not know, but that a stage of the graph reads."""
    unknown = set(params) - set(Settings.model_fields) if isinstance(params, Mapping) else set()
    files = [study / name for name in ("dvc.yaml", "workflow/research.yaml")] if unknown else []
    graphs = [parse_yaml(read_text(file), file.name) for file in files if file.is_file()]
    return unknown & {re.split(r"[.\[]", key)[0] for key in _keys_read(graphs)}


def _keys_read(node: Any, listed: bool = False) -> Iterator[str]:
    """Yield the keys that appear inside `${}`, or are listed under `params` or `optional`."""
    if isinstance(node, str):
        yield from [node] if listed else re.findall(r"\$\{\s*([^}\s]+)", node)
    elif isinstance(node, list):
        yield from (key for child in node for key in _keys_read(child, listed))
    elif isinstance(node, Mapping):
        for name, child in node.items():
            yield from _keys_read(name)
            yield from _keys_read(child, listed or name in ("params", "optional"))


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
            raise InputError(
                f"--set {override}: write KEY=VALUE, as in --set tables.digits=2.", "bad-override"
            )
        *parents, leaf = key.strip().split(".")
        section = document
        for parent in parents:
            if section.get(parent) is None:
                section[parent] = {}
            section = section[parent]
            if not isinstance(section, dict):
                raise InputError(
                    f"--set {override}: {parent} is a value, not a section.", "bad-override"
                )
        if key.strip() in _PATHS and value.strip() not in _NULLS and value.strip()[0] not in "'\"":
            section[leaf] = value.strip()  # `[2024] photos #2` is a folder, not YAML
        else:
            parse_yaml(value, f"--set {override}")
            section[leaf] = yaml.load(value)
    edited = io.StringIO()
    yaml.dump(document, edited)
    return edited.getvalue()


def restricted_settings(settings: M, keys: Iterable[str]) -> M:
    """Return a copy on which reading anything but the dotted `keys` is an `AttributeError`.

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
            copy.__dict__[name] = restricted_settings(getattr(settings, name), wanted[name])
    return copy

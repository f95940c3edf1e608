"""Turns a preset that extends another into the text of a complete `params.yaml`.

An overlay names its parent under `extends`, and holds only the lines that differ. A section that is
written as an indented block is merged key by key. Anything else, such as a list or `{...}`,
replaces the parent's value whole, and `!remove` deletes it. Comments stay with the key below them,
which is why this works on lines of text and not on parsed values.
"""

from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML, CommentedMap

from mome.base.errors import InputError


class Entry(NamedTuple):
    """One key of a preset. A block has children, and then its `text` is only the key's line."""

    comments: list[str]
    text: list[str]
    children: dict[str, "Entry"]


def resolve_preset(path: Path) -> str:
    """Return the preset's heading, followed by its settings and all that it inherits."""
    heading = path.read_text(encoding="utf-8").partition("\n\n")[0]
    lines, after_block = [heading], True
    for entry in _resolve(path).values():
        is_block = bool(entry.children or entry.comments)
        lines += ["", *_lines(entry)] if is_block or after_block else _lines(entry)
        after_block = is_block
    return "\n".join(lines) + "\n"


def _resolve(path: Path) -> dict[str, Entry]:
    body = path.read_text(encoding="utf-8").partition("\n\n")[2]
    values, lines = YAML().load(body), body.splitlines()
    entries = _entries(values, lines, 0, len(lines))
    if entries.pop("extends", None) is None:
        return entries
    return _merge(_resolve(path.with_stem(values["extends"])), entries, path)


def _entries(values: CommentedMap, lines: list[str], start: int, end: int) -> dict[str, Entry]:
    """Divide the lines from `start` to `end`, which hold these values, among their keys."""
    entries = {}
    for key in reversed(values):
        top = line = values.lc.key(key)[0]
        while top > start and lines[top - 1].lstrip().startswith("#"):
            top -= 1
        is_block = isinstance(value := values[key], CommentedMap) and not value.fa.flow_style()
        text = [lines[line]] if is_block else [text for text in lines[line:end] if text]
        children = _entries(value, lines, line + 1, end) if is_block else {}
        entries[key], end = Entry(lines[top:line], text, children), top
    return dict(reversed(entries.items()))


def _merge(parent: dict[str, Entry], overlay: dict[str, Entry], path: Path) -> dict[str, Entry]:
    merged = dict(parent)
    for key, entry in overlay.items():
        if entry.text[0].endswith(": !remove"):
            del merged[key]
        elif entry.children and (inherited := parent.get(key)):
            if not inherited.children:
                raise InputError(
                    f"{path}: write {key} on one line, as its parent does.", "bad-overlay"
                )
            children = _merge(inherited.children, entry.children, path)
            merged[key] = Entry(entry.comments or inherited.comments, entry.text, children)
        else:
            merged[key] = entry
    return merged


def _lines(entry: Entry) -> list[str]:
    nested = (line for child in entry.children.values() for line in _lines(child))
    return [*entry.comments, *entry.text, *nested]

"""Three-way merges, which carry a user's edits from one version of a file to the next.

In each merge, `base` is the file as the earlier version wrote it, `edited` is the user's copy of
that, and `new` is the file as this version writes it.
"""

import ast
import io
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from mome.base.errors import InputError
from mome.base.files import Json, write_text

_ABSENT: Any = object()


def merge_text(base: str, edited: str, new: str, *, union: bool = False) -> tuple[str, bool]:
    """Return the merged text, and whether it holds git's conflict markers.

    With `union`, lines that conflict are all kept and not marked, which suits a list of patterns.
    """
    if not shutil.which("git"):
        raise InputError("git is needed to keep your edits. Install it.", "git-missing")
    texts = {"yours": edited, "base": base, "new": new}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in texts.items():
            write_text(Path(folder, name), text.rstrip("\n") + "\n")
        command = ["git", "merge-file", "--stdout", *["--union"] * union, *texts]
        merged = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, encoding="utf-8")
    if not 0 <= merged.returncode < 128:  # Git's status is the number of conflicts, up to 127.
        raise InputError("git could not merge your edits; see its message.", "merge-failed")
    return merged.stdout, merged.returncode > 0


def is_same_code(first: str, second: str) -> bool:
    """Return whether two scripts differ only in their comments and layout."""
    with suppress(SyntaxError):
        return ast.dump(ast.parse(first)) == ast.dump(ast.parse(second))
    return False


def merge_values(base: Any, edited: Any, new: Any, conflicts: list[str], key: str = "") -> Any:
    """Merge parsed YAML, and add the key of each value that both sides changed to `conflicts`.

    The user's value wins such a conflict, unless the new version has dropped the key.
    """
    if edited in (base, new):
        return new
    if new == base:
        return edited
    sides = base, edited, new
    if all(isinstance(side, dict) for side in sides):
        merged = {
            name: merge_values(
                base.get(name, _ABSENT),
                edited.get(name, _ABSENT),
                new.get(name, _ABSENT),
                conflicts,
                f"{key}.{name}".lstrip("."),
            )
            for name in new | edited
        }
        return {name: value for name, value in merged.items() if value is not _ABSENT}
    if all(isinstance(side, list) for side in sides):
        added = [item for item in edited if item not in base and item not in new]
        return [item for item in new if item in edited or item not in base] + added
    conflicts.append(key)
    return new if new is _ABSENT else edited


def with_values(text: str, values: Json) -> str:
    """Return a YAML text changed to hold these values, with its other lines and comments kept."""
    yaml, output = YAML(), io.StringIO()
    yaml.width, yaml.preserve_quotes = 200, True
    yaml.indent(mapping=2, sequence=4, offset=2)

    def update(section: Json, wanted: Json, *, top: bool) -> None:
        for name in [*section, *wanted]:
            if name not in wanted:
                del section[name]
            elif top and isinstance(section.get(name), dict) and isinstance(wanted[name], dict):
                update(section[name], wanted[name], top=False)
            elif section.get(name, _ABSENT) != wanted[name]:
                section[name] = wanted[name]  # It is replaced whole, since an alias may share it.

    update(document := yaml.load(text) or {}, values, top=True)
    yaml.dump(document, output)
    return output.getvalue()

"""Which code a stage runs, found by following its imports, so that nobody has to list it."""

import ast
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import decode_source
from pathlib import Path

import mome
from mome.base.errors import InputError
from mome.base.files import digest_json, digest_text, read_text

_PACKAGES = Path(mome.__file__).parent.parent

# These schedule, validate and report. What they decide reaches a job as its settings and inputs.
_PLUMBING = tuple(
    f"mome.{name}"
    for name in (
        "checkpoints",
        "config",
        "digest_cache",
        "environment",
        "errors",
        "pipeline",
        "progress",
        "source",
    )
)
_COMPANIONS = (".csv", ".html")  # a module's data or template, under its own name


@dataclass(frozen=True)
class Code:
    digest: str
    libraries: tuple[str, ...]  # by import name


@cache
def code_of(*roots: Path | str) -> Code:
    """The code reachable from scripts, given as paths, or from modules, given by name."""
    digests: dict[str, str] = {}
    libraries: set[str] = set()
    waiting = list(roots)
    path: Path | None
    while waiting:
        root = waiting.pop()
        if isinstance(root, Path):  # a user's file may have a stage script's name
            name, path = "/" * roots.index(root) + root.name, root
        else:
            name, path = root, _file_of(root)
        if path is None or name in digests or name.startswith(_PLUMBING):
            continue
        digests[name], imported = _read(path)
        for suffix in _COMPANIONS if isinstance(root, str) else ():
            if (companion := path.with_suffix(suffix)).is_file():
                digests[name + suffix] = digest_text(read_text(companion))
        for module in imported:
            top = module.partition(".")[0]
            if top == "mome":
                waiting.append(module)
            elif top not in sys.stdlib_module_names:
                libraries.add(top)
    return Code(digest_json(digests), tuple(sorted(libraries)))


def _file_of(module: str) -> Path | None:
    path = _PACKAGES.joinpath(*module.split(".")).with_suffix(".py")
    return path if path.is_file() else None


@cache
def _read(path: Path) -> tuple[str, tuple[str, ...]]:
    source = path.read_bytes()
    try:
        tree = ast.parse(source, path)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}. Correct the code.") from None
    # Decoding normalises line ends, which a checkout may change.
    return digest_text(decode_source(source)), tuple(_imports(tree))


def _imports(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module:
        yield node.module
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not isinstance(node, ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child)

"""Finds the code that a job runs by following its imports, so that nobody has to list it.

Code is compared by its syntax tree, so comments and docstrings do not count.
"""

import ast
import json
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import mome
from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError
from mome.base.files import digest_json, digest_text, read_text

PACKAGE = Path(__file__).parents[1]

_COMPANIONS = (".csv", ".html")  # A module's data or template has the module's name.


@dataclass(frozen=True)
class Code:
    digest: str
    libraries: tuple[str, ...]  # These are import names.
    modules: dict[str, str] = field(default_factory=dict)  # This maps names to digests.
    files: frozenset[Path] = frozenset()
    ours: frozenset[str] = frozenset()  # These are the libraries that mome's own modules import.


@cache
def code_of(*roots: Path | str) -> Code:
    """Call `reach` once, for code that does not change while this process runs."""
    return reach(roots)


def reach(
    roots: Iterable[Path | str], home: Path | None = None, memo: DigestCache | None = None
) -> Code:
    """Return the code that is reachable from files, or from mome's modules by name.

    A user's imports are looked for beside the file, in `home`, and on Python's path.
    """
    waiting = [f for root in roots for f in ([root] if isinstance(root, Path) else _ours(root))]
    folders = [*(file.parent for file in waiting if not _is_ours(file)), *filter(None, [home])]
    files: dict[Path, str] = {}
    libraries: dict[str, bool] = {}
    while waiting:
        if (file := waiting.pop()) in files:
            continue
        stat = file.stat()
        files[file], references = _read(file, (stat.st_size, stat.st_ctime_ns), memo)
        for level, name in references:
            top = name.partition(".")[0]
            if level:
                waiting += _files_run_by(file.parents[level - 1], name, package=True)
            elif top == "mome":
                waiting += _ours(name)
            elif top not in sys.stdlib_module_names:
                libraries[top] = libraries.get(top, False) or _is_ours(file)
                places = () if _is_ours(file) else (*folders, *_source_folders())
                waiting += (path for folder in places for path in _files_run_by(folder, name))
    modules = {_name_of(file, home): digest for file, digest in files.items()}
    for file in filter(_is_ours, files):
        modules |= _companions(file)
    modules = dict(sorted(modules.items()))
    ours = frozenset(filter(libraries.get, libraries))
    return Code(digest_json(modules), tuple(sorted(libraries)), modules, frozenset(files), ours)


def is_installed(file: Path) -> bool:
    """Return whether a file belongs to Python or a library, which count by their versions."""
    site = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return site or file.is_relative_to(sysconfig.get_path("stdlib"))


def _source_folders() -> list[Path]:
    """Return the folders on Python's path that no installer manages, such as a checkout."""
    folders = (Path(entry) for entry in sys.path[1:] if entry)
    return [path for path in folders if not (is_installed(path) or any(path.glob("*.dist-info")))]


@cache
def _is_ours(file: Path) -> bool:
    return file.is_relative_to(PACKAGE)


@cache
def _name_of(file: Path, home: Path | None) -> str:
    if _is_ours(file):
        return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
    return file.relative_to(home if home and home in file.parents else file.parents[1]).as_posix()


@cache
def _companions(file: Path) -> dict[str, str]:
    paths = (file.with_suffix(suffix) for suffix in _COMPANIONS)
    return {
        _name_of(file, None) + f.suffix: digest_text(read_text(f)) for f in paths if f.is_file()
    }


def _files_run_by(folder: Path, name: str, *, package: bool = False) -> list[Path]:
    """Return the files that importing a dotted name runs: its packages and its module."""
    files = [folder / "__init__.py"] if package else []
    for part in filter(None, name.split(".")):
        folder /= part
        files += [folder / "__init__.py", folder.with_suffix(".py")]
    return [file for file in files if file.is_file()]


@cache
def _ours(name: str) -> list[Path]:
    """Return the files that importing a name from mome runs, following its lazy exports."""
    parts = name.split(".")
    if len(parts) > 1 and parts[1] in mome.EXPORTS:
        return _ours(mome.EXPORTS[parts[1]])
    return _files_run_by(PACKAGE.parent, name)


@cache
def _read(path: Path, state: object = None, memo: DigestCache | None = None) -> list[Any]:
    """Return the digest of a file's syntax, and the level and dotted name of each import."""
    return json.loads(memo.digest(path, _parsed) if memo else _parsed(path))


def _parsed(path: Path) -> str:
    return _parsed_text(path.read_bytes(), path)


@cache
def _parsed_text(text: bytes, path: Path) -> str:
    try:
        tree = ast.parse(text, path)
    except SyntaxError as error:
        raise InputError(
            f"{path}, line {error.lineno}: {error.msg}. Correct the code.", "syntax-error"
        ) from None
    return json.dumps([digest_text(repr(_syntax(tree))), sorted(set(_references(tree)))])


def _syntax(node: Any) -> Any:
    """Return the tree without docstrings, and without empty fields, which vary by Python."""
    if isinstance(node, list):
        return [_syntax(child) for child in node if not _is_prose(child)]
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, _syntax(value)) for name, value in ast.iter_fields(node))
    return type(node).__name__, [(name, tree) for name, tree in fields if tree not in (None, [])]


def _is_prose(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _references(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """Yield the imports, and the attributes of mome's packages, which may import lazily."""
    nodes, packages = list(_executed_nodes(tree)), {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
                yield getattr(node, "level", 0), name
                bare = isinstance(node, ast.Import) and not alias.asname
                bound = alias.asname or alias.name.partition(".")[0]
                packages[bound] = bound if bare else name
    for node in (node for node in nodes if isinstance(node, ast.Attribute)):
        package = packages.get(getattr(node.value, "id", ""), "")
        if package.partition(".")[0] == "mome":
            yield 0, f"{package}.{node.attr}"


def _executed_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield every node except those that only a type checker sees."""
    yield node
    checking = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if checking else ast.iter_child_nodes(node):  # type: ignore[attr-defined]
        yield from _executed_nodes(child)

"""Loads a user's function, named in the settings as `FILE.py:FUNCTION`, and checks its options."""

import errno
import inspect
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import PydanticUserError, create_model

from mome.base.errors import CheckFailed, InputError, is_transient, suggest
from mome.base.files import digest_json, digest_text, expand_home, read_text
from mome.base.places import is_study
from mome.config.recipe import Recipe
from mome.config.section import Section
from mome.config.validation import validate
from mome.engine.source import PACKAGE, reach

PACKAGE_PREFIX = "mome_custom_"

_TRUSTED: dict[str, Path] = {}
_ALLOWED: set[Path] = set()
_NO_ROOM = (0, errno.EDQUOT, errno.EFBIG, errno.ENOSPC)  # A failed write of tensors has errno 0.


def locate(reference: str, root: Path, key: str) -> tuple[Path, str]:
    file, colon, name = reference.rpartition(":")
    if not (colon and file.endswith(".py") and name.isidentifier()):
        raise InputError(f"{key}: write FILE.py:FUNCTION, not {reference!r}.", "bad-function-name")
    if not (path := root / expand_home(file)).is_file():
        raise InputError(f"{key}: there is no file {path}. Correct the path.", "missing-code-file")
    return path, name


def source_digest(path: Path) -> str:
    """Digest a file and the user's files that it imports, ignoring their line endings."""
    texts = [read_text(file) for file in (path, *sorted(_helpers(path)))]
    return digest_text("\0".join(texts))


def syntax_digest(path: Path) -> str:
    """Digest the same files as a job's key does, so that a new comment changes nothing."""
    modules = reach([path], _study_of(path)).modules
    return digest_json(sorted(d for name, d in modules.items() if not name.startswith("mome.")))


def _helpers(path: Path) -> set[Path]:
    files = reach([path], _study_of(path)).files
    return {file for file in files if PACKAGE not in file.parents} - {path}


def _study_of(path: Path) -> Path | None:
    return next(filter(is_study, path.parents), None)


def trust(path: Path) -> str:
    """Let models that record this file's digest run it. A model file alone can never run code."""
    allow(path)
    _TRUSTED[digest := source_digest(path)] = path
    _TRUSTED[digest_text(read_text(path))] = path  # Models of 0.2.0 record this digest.
    return digest


def trusted(digest: str | None) -> Path | None:
    path = _TRUSTED.get(digest or "")
    if path and path.is_file() and digest in (source_digest(path), digest_text(read_text(path))):
        return path
    for path in sorted(_ALLOWED):
        with suppress(InputError, OSError):
            if digest == syntax_digest(path):
                return path
    return None


def allow(path: Path) -> None:
    """Let a method's saved module use this file's classes. The file is not read until one does."""
    _ALLOWED.add(path)


def require_trusted(digest: str | None, what: str, file: str, option: str = "backbone") -> Path:
    """Return the trusted file with this digest. `option` is how a user can offer it."""
    if path := trusted(digest):
        return path
    raise InputError(
        f"{what} is the code in {file} with digest {(digest or '')[:12]}, which mome runs only "
        "when told to. Work in the study that names that version of the file, or read it and pass "
        f"it with --{option} FILE, or as {option}=FILE in Python.",
        "untrusted-code",
    )


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn an exception that passed through the user's file into a message with its line."""
    try:
        yield
    except (CheckFailed, InputError, FloatingPointError):
        raise
    except Exception as error:
        if is_transient(error) or (isinstance(error, OSError) and error.errno in _NO_ROOM):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        if isinstance(error, SyntaxError) and error.filename == str(path):
            lines.append(error.lineno)
        if not lines:
            raise
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"{path}, line {lines[-1]}: {type(error).__name__}: {cause}. Correct the code.",
            "user-code-failed",
        ) from None


def load_module(path: Path) -> types.ModuleType:
    """Run a user's file once. It may import others beside it or in its study."""
    package = f"{PACKAGE_PREFIX}{digest_text(f'{path}{source_digest(path)}')[:16]}"
    if (key := f"{package}.{path.stem}") not in sys.modules:
        folders = map(str, filter(None, [path.parent, _study_of(path)]))
        sys.path += [folder for folder in folders if folder not in sys.path]
        sys.modules[package] = types.ModuleType(package)
        sys.modules[package].__path__ = [str(path.parent)]
        module = sys.modules[key] = types.ModuleType(key)
        module.__file__, module.__package__ = str(path), package
        try:
            with blaming(path):  # This compiles the text that was digested, and never a .pyc.
                exec(compile(read_text(path), str(path), "exec"), vars(module))
        except BaseException:
            del sys.modules[key]
            raise
    return sys.modules[key]


def load_function(path: Path, name: str) -> Callable[..., Any]:
    known = {attr: value for attr, value in vars(load_module(path)).items() if callable(value)}
    if name not in known:
        raise InputError(
            f"{path} has no function {name}.{suggest(name, known)}", "no-such-function"
        )
    return known[name]


def arguments_for(
    function: Callable[..., Any], given: int, values: Mapping[str, Any], key: str
) -> dict[str, Any]:
    """Check `values` against the function's parameters, after the first `given`.

    A parameter of type `Recipe` collects the values that have a recipe's keys, over its default.
    """
    parameters = list(inspect.signature(function).parameters.values())
    if sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters) < given:
        raise InputError(
            f"{key}: the function must take {given} positional argument(s) before its "
            "settings. See docs/researcher/extend.md.",
            "bad-signature",
        )
    options = [p for p in parameters[given:] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    try:
        hints = _hints(function, options)
        recipes = [p.name for p in options if hints.get(p.name) is Recipe]
        fields: dict[str, Any] = {
            p.name: (hints.get(p.name, _type_of(p)), ... if p.default is p.empty else p.default)
            for p in options
            if p.name not in recipes
        }
        schema = create_model("Settings", __base__=Recipe if recipes else Section, **fields)
    except (NameError, PydanticUserError) as error:
        raise InputError(
            f"{key}: the types of its settings cannot be read "
            f"({str(error).splitlines()[0]}). Use types that YAML can hold.",
            "bad-signature",
        ) from None
    for default in (p.default for p in options if p.name in recipes and p.default is not p.empty):
        length = {"steps", "epochs"} if {"steps", "epochs"} & values.keys() else set()
        values = {**default.model_dump(exclude=length), **values}
    try:
        checked = validate(schema, values, "params.yaml", under=key, as_json=True)
    except InputError as error:
        if key.startswith(("baselines.", "core.")) and "should be a valid array" in str(error):
            advice = "A list is a sweep, so write one list as [[1, 2]]."
            raise InputError(f"{error} {advice}", "bad-setting") from None
        raise
    arguments = {name: getattr(checked, name) for name in fields}
    # A function that had a setting before recipes gained one of that name keeps it to itself.
    recipe_keys = Recipe.model_fields.keys() - (fields.keys() & Recipe.ADDED_LATER)
    for name in recipes:
        arguments[name] = Recipe(**{field: getattr(checked, field) for field in recipe_keys})
    return arguments


def _hints(function: Any, parameters: list[inspect.Parameter]) -> dict[str, Any]:
    """Resolve only these parameters' types, as the others may exist only for a type checker."""
    written = {p.name: p.annotation for p in parameters if p.annotation is not p.empty}
    module = sys.modules[getattr(function, "func", function).__module__]
    holder = types.SimpleNamespace(__annotations__=written)
    return get_type_hints(holder, vars(module), include_extras=True)


def _type_of(parameter: inspect.Parameter) -> Any:
    """A setting without an annotation has its default's type."""
    return type(parameter.default) if type(parameter.default) in (bool, int, float, str) else Any

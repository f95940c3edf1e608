"""Fails a job that loads a module, ours or the user's, which its cache key does not cover."""

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from mome.base.errors import CheckFailed
from mome.engine.source import PACKAGE, is_installed

_active_guards: list["ImportGuard"] = []


class ImportGuard:
    def __init__(self, covered: Collection[Path], study: Path) -> None:
        self._covered = {file.resolve() for file in covered}
        self._folders = {study, PACKAGE.resolve(), *(file.parent for file in self._covered)}
        self._violations: list[str] = []

    def _is_uncovered(self, name: str | None) -> bool:
        if not name or not name.endswith(".py") or _belongs_to_a_library(name):
            return False
        file = Path(name).resolve()
        watched = file not in self._covered and not self._folders.isdisjoint(file.parents)
        return watched and file.is_file()  # Torch gives file names to the code that it generates.

    def refuse(self, names: Iterable[str | None]) -> None:
        """Raise if any of these files, or any that was loaded earlier, is outside the key."""
        self._violations += (name for name in names if name and self._is_uncovered(name))
        if self._violations:
            raise CheckFailed(
                f"the job loaded {self._violations[0]}, which its key does not cover, so an edit "
                "there would go unnoticed. Import it with an import statement.",
                "undeclared-import",
            )

    @contextmanager
    def watching(self, main: Callable[..., object]) -> Iterator[None]:
        """Watch every import in the block. The runner's own modules are hidden, so they count too.

        A `main` that does not come from the stage's script is the caller's responsibility.
        """
        script = Path(getattr(main, "__globals__", {}).get("__file__", ""))
        if script.resolve() not in self._covered:
            yield
            return
        _install_audit_hook()
        uncovered = [name for name, file in loaded_files().items() if self._is_uncovered(file)]
        hidden = {name: sys.modules.pop(name) for name in uncovered}
        _active_guards.append(self)
        try:
            yield
            self.refuse([])  # The job fails even if it caught the error.
        finally:
            _active_guards.remove(self)
            sys.modules.update(hidden)


@cache  # Torch alone loads thousands of files.
def _belongs_to_a_library(file: str) -> bool:
    return not file.startswith(f"{PACKAGE}{os.sep}") and is_installed(Path(file))


def loaded_files() -> dict[str, str | None]:
    # This avoids `__getattr__`, through which some libraries import modules on first use.
    modules = list(sys.modules.items())
    return {name: getattr(module, "__dict__", {}).get("__file__") for name, module in modules}


@cache
def _install_audit_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _active_guards and event == "exec":  # Every way of loading a module raises this event.
            _active_guards[-1].refuse([getattr(arguments[0], "co_filename", None)])

    sys.addaudithook(hook)

"""Fails a job that loads a module of ours, or of the user's, which its key does not cover."""

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from mome.base.errors import CheckFailed
from mome.engine.source import PACKAGE, is_installed

_guards: list["ImportGuard"] = []


class ImportGuard:
    def __init__(self, covered: Collection[Path], study: Path) -> None:
        self._covered = {file.resolve() for file in covered}
        self._folders = {study, PACKAGE.resolve(), *(file.parent for file in self._covered)}
        self._loaded: list[Path] = []

    def _is_outside(self, name: str | None) -> bool:
        if not name or not name.endswith(".py") or _is_a_librarys(name):
            return False
        file = Path(name).resolve()
        near = file not in self._covered and not self._folders.isdisjoint(file.parents)
        return near and file.is_file()  # torch gives the code that it generates a file's name

    def refuse(self, names: Iterable[str | None]) -> None:
        self._loaded += (Path(name) for name in names if name and self._is_outside(name))
        if self._loaded:
            raise CheckFailed(
                f"the job loaded {self._loaded[0]}, which its key does not cover, so an edit there "
                "would go unnoticed. Import it with an import statement."
            )

    @contextmanager
    def watching(self, main: Callable[..., object]) -> Iterator[None]:
        """What the scheduler has loaded is hidden meanwhile, so importing that is loading it.

        A program that hands the runner a `main` of its own, and not the script's, answers for it.
        """
        if (
            Path(getattr(main, "__globals__", {}).get("__file__", "")).resolve()
            not in self._covered
        ):
            yield
            return
        _listen()
        hidden = {name: own for name, own in loaded_files().items() if self._is_outside(own)}
        modules = {name: sys.modules.pop(name) for name in hidden}
        _guards.append(self)
        try:
            yield
            self.refuse([])  # even if the job caught the error
        finally:
            _guards.remove(self)
            sys.modules.update(modules)


@cache  # torch alone loads thousands
def _is_a_librarys(file: str) -> bool:
    return not file.startswith(f"{PACKAGE}{os.sep}") and is_installed(Path(file))


def loaded_files() -> dict[str, str | None]:
    # Read past `__getattr__`, behind which some libraries import on first use.
    return {
        name: getattr(own, "__dict__", {}).get("__file__") for name, own in [*sys.modules.items()]
    }


@cache
def _listen() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _guards and event == "exec":  # however a module is loaded, this runs it
            _guards[-1].refuse([getattr(arguments[0], "co_filename", None)])

    sys.addaudithook(hook)

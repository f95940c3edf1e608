"""Finds the versions of the libraries that can change a job's outputs."""

import json
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from mome.base.digest_cache import DigestCache


class Libraries:
    """Lists the installed distributions. That takes most of a second, so `memo` remembers them."""

    def __init__(self, memo: DigestCache) -> None:
        self._installed: dict[str, Any] = {}
        self._providers: dict[str, set[str]] = {}
        for folder in reversed(sys.path):  # The first distribution on the path wins.
            for file in Path(folder).glob("*.dist-info/METADATA"):
                library = json.loads(memo.digest(file, _describe))
                self._installed[library["name"]] = library
                for package in library["provides"]:
                    self._providers.setdefault(package, set()).add(library["name"])

    def versions(self, imported: Iterable[str]) -> dict[str, str]:
        """Return the versions of the imported packages and of the compiled ones that they need."""
        direct = {name for package in imported for name in self._providers.get(package, ())}
        required, waiting = set[str](), list(direct)
        while waiting:
            if (name := waiting.pop()) not in required and name in self._installed:
                required.add(name)
                waiting += self._installed[name]["requires"]
        names = (name for name in required if name in direct or self._installed[name]["compiled"])
        return {name: self._installed[name]["version"] for name in sorted(names)}


@cache
def _describe(file: Path) -> str:
    distribution = PathDistribution(file.parent)
    files = distribution.read_text("RECORD") or ""
    needed = (line for line in distribution.requires or [] if "extra ==" not in line)
    name = canonicalize_name(file.parent.name.partition("-")[0])
    packages = re.findall(r"^(\w+)(?:/.*\.py|\.py|\..*\.so),", files, re.MULTILINE)
    return json.dumps(
        {
            "name": name,
            "version": distribution.version,
            "provides": sorted({*packages, name.replace("-", "_")}),
            "requires": [canonicalize_name(re.split(r"[^\w.-]", line)[0]) for line in needed],
            "compiled": bool(re.search(r"\.(so[.\d]*|pyd|dylib),", files)),
        }
    )

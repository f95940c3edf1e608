"""The versions of the libraries that shape a job's outputs."""

import json
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

from mome.base.digest_cache import DigestCache


class Libraries:
    """What is installed. Reading that takes most of a second, so `memo` remembers it."""

    def __init__(self, memo: DigestCache) -> None:
        self._installed: dict[str, Any] = {}
        self._providers: dict[str, set[str]] = {}
        for folder in reversed(sys.path):  # so that the first on the path wins
            for file in Path(folder).glob("*.dist-info/METADATA"):
                own = json.loads(memo.digest(file, _described))
                self._installed[own["name"]] = own
                for package in own["provides"]:
                    self._providers.setdefault(package, set()).add(own["name"])

    def versions(self, imported: Iterable[str]) -> dict[str, str]:
        """Of what provides these packages, and of all the compiled code that that requires."""
        direct = {name for package in imported for name in self._providers.get(package, ())}
        found, waiting = set[str](), list(direct)
        while waiting:
            if (name := waiting.pop()) not in found and name in self._installed:
                found.add(name)
                waiting += self._installed[name]["requires"]
        shaping = (name for name in found if name in direct or self._installed[name]["compiled"])
        return {name: self._installed[name]["version"] for name in sorted(shaping)}


def _canonical(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


@cache
def _described(file: Path) -> str:
    distribution = PathDistribution(file.parent)
    about, files = distribution.metadata, distribution.read_text("RECORD") or ""
    requires = (one for one in about.get_all("Requires-Dist") or [] if "extra ==" not in one)
    name = _canonical(file.parent.name.partition("-")[0])
    packages = re.findall(r"^(\w+)(?:/.*\.py|\.py|\..*\.so),", files, re.MULTILINE)
    return json.dumps(
        {
            "name": name,
            "version": about["Version"],
            "provides": sorted({*packages, name.replace("-", "_")}),
            "requires": sorted(set(map(_canonical, requires))),
            "compiled": bool(re.search(r"\.(so[.\d]*|pyd|dylib),", files)),
        }
    )

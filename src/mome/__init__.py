"""Switchable unlearning for re-identification."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mome.audit.observed import Observed as Observed
    from mome.base.version import __version__ as __version__
    from mome.baselines.task import Unlearning as Unlearning
    from mome.config.recipe import Recipe as Recipe
    from mome.release.embedder import load as load
    from mome.report.compare import results as results
    from mome.study.checkup import check as check
    from mome.study.galleries import prune as prune
    from mome.study.history import releases as releases
    from mome.study.serving import calibrate as calibrate
    from mome.study.serving import search as search
    from mome.study.verifying import verify as verify
    from mome.switch.attach import attach as attach

# Resolved on first use: the engines, the audits and a job with nothing to do never import torch.
EXPORTS = {
    "__version__": "mome.base.version",
    "Observed": "mome.audit.observed",
    "Recipe": "mome.config.recipe",
    "Unlearning": "mome.baselines.task",
    "attach": "mome.switch.attach",
    "calibrate": "mome.study.serving",
    "check": "mome.study.checkup",
    "load": "mome.release.embedder",
    "prune": "mome.study.galleries",
    "releases": "mome.study.history",
    "results": "mome.report.compare",
    "search": "mome.study.serving",
    "verify": "mome.study.verifying",
}
__all__ = [name for name in EXPORTS if not name.startswith("_")]


def __getattr__(name: str) -> Any:
    if name in EXPORTS:
        return getattr(import_module(EXPORTS[name]), name)
    if name == "head" or (not name.startswith("_") and _EarlierNames.find_spec(f"mome.{name}")):
        return import_module(f"mome.{name}")
    raise AttributeError(f"module 'mome' has no attribute {name!r}")


class _EarlierNames:
    """Asked only for a module that does not exist, which may be one that has moved."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        return import_module("mome.moved").find_spec(name) if name.startswith("mome.") else None


sys.meta_path.append(_EarlierNames)

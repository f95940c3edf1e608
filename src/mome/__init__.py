"""Switchable unlearning for re-identification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mome.baselines.task import Unlearning
    from mome.config.recipe import Recipe
    from mome.release.embedder import load
    from mome.switch.attach import attach

__version__ = "0.2.0"
__all__ = ["Recipe", "Unlearning", "attach", "load"]

# Resolved on first use: the engines, the audits and a job with nothing to do never import torch.
_HOMES = {
    "Recipe": "mome.config.recipe",
    "Unlearning": "mome.baselines.task",
    "attach": "mome.switch.attach",
    "load": "mome.release.embedder",
}


def __getattr__(name: str) -> Any:
    if name == "head":
        return import_module("mome.head")
    if name not in _HOMES:
        raise AttributeError(f"module 'mome' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

"""This package has certified removal (Guo et al., ICML 2020) for a linear head on frozen features.

`fit`, `remove` and `status` follow the rules of the study around a head, so they are part of the
deletion service. They are imported on first use, and a pipeline stage never loads them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mome.head.linear import Head
from mome.head.storage import read_head as load
from mome.head.storage import read_weights as load_weights

if TYPE_CHECKING:
    from mome.service.heads.commands import fit, remove, status

__all__ = ["Head", "fit", "load", "load_weights", "remove", "status"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("mome.service.heads.commands"), name)
    raise AttributeError(f"module 'mome.head' has no attribute {name!r}")

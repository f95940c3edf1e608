"""Certified removal (Guo et al., ICML 2020) for a linear head on frozen features."""

from mome.head.commands import fit, remove, status
from mome.head.linear import Head
from mome.head.storage import read_head as load
from mome.head.storage import read_weights as load_weights

__all__ = ["Head", "fit", "load", "load_weights", "remove", "status"]

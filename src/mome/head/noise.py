"""This module draws the secret noise term of the head's objective."""

import math
import os

import numpy as np
from scipy.special import ndtri

from mome.head.objective import Floats


def draw_noise(shape: tuple[int, int], sigma: float, seed: int | None, fit: int) -> Floats:
    """Draw from the operating system's secure source or, for an experiment, from a seed."""
    if seed is not None:
        return sigma * np.random.default_rng([seed, fit]).standard_normal(shape)
    bits = np.frombuffer(os.urandom(8 * math.prod(shape)), np.uint64) >> np.uint64(12)
    return sigma * ndtri((bits + 0.5) / 2**52).reshape(shape)

"""Stops a metric from being computed from NaN or infinity, which would sort like any number."""

import numpy as np
from numpy.typing import ArrayLike

from mome.base.errors import InputError


def require_finite(values: ArrayLike, what: str) -> None:
    if not np.isfinite(values).all():
        raise InputError(
            f"{what} include NaN or infinity, so no metric can be computed from them. The model "
            "has probably diverged: lower its learning rate, and train it again.",
            "not-finite",
        )

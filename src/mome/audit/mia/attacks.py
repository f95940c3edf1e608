"""Implements the paper's three membership attacks. Every score is larger for a member.

Its RMIA and U-LiRA are adaptations that need no label, because the classifier has no output for a
non-member's identity. They use `own_loss`, the cross-entropy against the model's own prediction.
`mome.audit.published` has the attacks as their authors define them.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mome.audit.scores import Scores
from mome.numerics.exact import mean, variance

Floats = NDArray[np.float64]

ATTACKS = {"entropy": "entropy", "rmia": "RMIA", "ulira": "U-LiRA"}


def rmia(loss: Floats, references: Floats) -> Floats:
    """Return how far the target's loss lies below the mean of the references' losses."""
    return mean(references, 0) - loss


def ulira(loss: Floats, references: Floats) -> Floats:
    """Return RMIA's score divided by the references' standard deviation on that image."""
    return rmia(loss, references) / (np.sqrt(variance(references, 0)) + 1e-6)


def attack(target: Scores, references: Sequence[Scores]) -> dict[str, Floats]:
    """Return each attack's score for every image."""
    losses = np.stack([reference.own_loss for reference in references])
    return {
        "entropy": -target.entropy,
        "rmia": rmia(target.own_loss, losses),
        "ulira": ulira(target.own_loss, losses),
    }

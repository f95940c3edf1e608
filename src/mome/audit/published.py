"""Implements RMIA, LiRA and U-LiRA on arrays, as their authors define them.

A larger score means that a sample is more likely a member. The values of several models are arrays
of shape (model, sample). The paper's adaptations are in `mome.audit.mia.attacks`.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logsumexp, ndtr

from mome.numerics.exact import mean, variance
from mome.numerics.functions import log

Floats = NDArray[np.float64]


def likelihood_ratio(target: Floats, references: Floats, a: float) -> Floats:
    """Return offline RMIA's ratio, from true-label probabilities. No reference saw the sample."""
    return target / ((1 + a) / 2 * mean(references, 0) + (1 - a) / 2)


def population_rmia(ratio: Floats, population: Floats, gamma: float = 1.0) -> Floats:
    """Return the share of the population's ratios that each ratio exceeds `gamma` times over."""
    return np.searchsorted(np.sort(population) * gamma, ratio, "left") / len(population)


def logit_confidence(logits: Floats, labels: NDArray[np.int64]) -> Floats:
    """Return log(p / (1 - p)) of the true label, without forming 1 - p."""
    true = np.arange(logits.shape[1]) == labels[:, None]
    return logits[true] - logsumexp(np.where(true, -np.inf, logits), axis=1)


def _standardised(confidence: Floats, shadows: Floats) -> tuple[Floats, Floats]:
    spread = np.sqrt(variance(shadows, 0)) + 1e-30
    return (confidence - np.median(shadows, axis=0)) / spread, spread


def lira_two_sided(confidence: Floats, outside: Floats) -> Floats:
    """Return offline LiRA's score as its authors coded it, which also sees over-forgetting."""
    z, spread = _standardised(confidence, outside)
    return z * z / 2 + log(spread * np.sqrt(2 * np.pi))


def lira_z(confidence: Floats, outside: Floats) -> Floats:
    """Return a score that orders samples as `lira_one_sided` does, but never rounds to 1."""
    return _standardised(confidence, outside)[0]


def lira_one_sided(confidence: Floats, outside: Floats) -> Floats:
    return ndtr(lira_z(confidence, outside))


def lira_online(confidence: Floats, inside: Floats, outside: Floats) -> Floats:
    return lira_two_sided(confidence, outside) - lira_two_sided(confidence, inside)


def unlearning_lira(confidence: Floats, forgotten: Floats, never_seen: Floats) -> Floats:
    """Return the probability that a sample was unlearned rather than never seen."""
    return expit(lira_online(confidence, forgotten, never_seen))

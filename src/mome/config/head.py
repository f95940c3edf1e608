"""The settings of a linear head with certified removal."""

import math
from statistics import NormalDist
from typing import Literal, Self

from mome.config.section import Count, Natural, OpenUnit, Positive, Section


class HeadSettings(Section):
    """The settings of a linear head with certified removal."""

    loss: Literal["logistic", "ridge"] = "logistic"
    """The loss that the head minimises."""
    l2: Positive = 1e-3
    """The strength of the L2 penalty."""
    sigma: Positive | None = None
    """The standard deviation of the noise that hides a removal."""
    epsilon: Positive = 1.0
    """The epsilon of the removal guarantee."""
    delta: OpenUnit = 1e-4
    """The delta of the removal guarantee."""
    seed: Natural | None = None
    """The seed of the noise."""

    def for_rows(self, rows: int) -> Self:
        """Fill in a default `sigma`, which moves a score by about 0.02. Ridge needs far less."""
        share = 0.02 if self.loss == "logistic" else 0.001
        return self.model_copy(update={"sigma": self.sigma or share * self.l2 * rows})

    @property
    def budget(self) -> float:
        """The largest gradient residual that the noise hides.

        Guo et al.'s bound holds for a small epsilon. The second bound limits the tail of the
        privacy loss directly, and is the stricter one above an epsilon of about 6.
        """
        tail = -NormalDist().inv_cdf(self.delta)
        small_epsilon = self.epsilon / math.sqrt(2 * math.log(1.5 / self.delta))
        any_epsilon = 2 * self.epsilon / (math.sqrt(tail**2 + 2 * self.epsilon) + tail)
        return (self.sigma or 0) * min(small_epsilon, any_epsilon)


class CertifiedRemoval(HeadSettings):
    """The trial of certified removal on a linear head over Core's features."""

    l2: Positive = 1e-2
    """The strength of the L2 penalty."""
    sigma: Positive = 0.2
    """The standard deviation of the noise that hides a removal."""
    seed: Natural = 0
    """The seed of the noise."""
    identities: Count = 50
    """The number of identities that the head tells apart."""
    requests: Count = 60
    """The number of successive removal requests."""

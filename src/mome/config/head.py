"""The settings of a linear head with certified removal."""

import math
from statistics import NormalDist
from typing import Literal, Self

from mome.config.section import Count, Natural, OpenUnit, Positive, Section


class HeadSettings(Section):
    loss: Literal["logistic", "ridge"] = "logistic"
    l2: Positive = 1e-3
    sigma: Positive | None = None
    epsilon: Positive = 1.0
    delta: OpenUnit = 1e-4
    seed: Natural | None = None

    def for_rows(self, rows: int) -> Self:
        """By default, noise moves a score by about 0.02. Ridge has only rounding to hide."""
        share = 0.02 if self.loss == "logistic" else 0.001
        return self.model_copy(update={"sigma": self.sigma or share * self.l2 * rows})

    @property
    def budget(self) -> float:
        """The largest gradient residual that the noise hides.

        Guo et al.'s constant is for a small epsilon. The second bounds the tail of the privacy loss
        itself, and is the smaller above an epsilon of about 6.
        """
        tail = -NormalDist().inv_cdf(self.delta)
        theirs = self.epsilon / math.sqrt(2 * math.log(1.5 / self.delta))
        any_size = 2 * self.epsilon / (math.sqrt(tail**2 + 2 * self.epsilon) + tail)
        return (self.sigma or 0) * min(theirs, any_size)


class CertifiedRemoval(HeadSettings):
    l2: Positive = 1e-2
    sigma: Positive = 0.2
    seed: Natural = 0
    identities: Count = 50
    requests: Count = 60

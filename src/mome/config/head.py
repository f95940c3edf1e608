"""The settings of a linear head with certified removal."""

import math
from typing import Literal

from mome.config.section import Count, Natural, OpenUnit, Positive, Section


class HeadSettings(Section):
    loss: Literal["logistic", "ridge"] = "logistic"
    l2: Positive = 1e-3
    sigma: Positive = 0.1
    epsilon: Positive = 1.0
    delta: OpenUnit = 1e-4
    seed: Natural | None = None

    @property
    def budget(self) -> float:
        """The largest gradient residual that the noise hides."""
        return self.sigma * self.epsilon / math.sqrt(2 * math.log(1.5 / self.delta))


class CertifiedRemoval(HeadSettings):
    seed: Natural = 0
    identities: Count = 50
    requests: Count = 60

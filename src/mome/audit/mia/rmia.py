"""The published RMIA and LiRA on a split's scores, offline: no reference saw a forgotten image.

Both read the true label's probability. A test identity has no column, so in re-identification they
read each model's own prediction instead, as the paper's variants do.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mome.audit.mia.roc import auc, tpr_at
from mome.audit.published import (
    Floats,
    likelihood_ratio,
    lira_two_sided,
    lira_z,
    population_rmia,
)
from mome.audit.scores import Scores
from mome.base.files import Json
from mome.config.audits import Attacks
from mome.numerics.functions import exp

AUTHORS_ATTACKS = {
    "rmia_population": "RMIA, population",
    "lira_one_sided": "LiRA, one-sided",
    "lira_two_sided": "LiRA, two-sided",
}


def outsiders_and_population(scores: Scores) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """RMIA's population shares no one with either pool: held-out people, else half the queries'."""
    queries, held_out = scores.with_role("query"), scores.with_role("control", "validation")
    if held_out.any():
        return queries, held_out
    population = queries & np.isin(scores.unit, np.unique(scores.unit[queries])[1::2])
    return queries & ~population, population


def authors_readings(target: Scores, references: Sequence[Scores], settings: Attacks) -> Json:
    """Empty if the scores predate confidences, or if nobody is left for the population."""
    signal = "label" if target.classifies else "own"
    found = [getattr(model, f"{signal}_confidence") for model in (target, *references)]
    members, (outsiders, population) = target.with_role("forget"), outsiders_and_population(target)
    if any(one is None for one in found) or not population.any():
        return {}
    confidences: Floats = np.stack(found)
    chances = exp(-np.stack([getattr(m, f"{signal}_loss") for m in (target, *references)]))
    ratio = likelihood_ratio(chances[0], chances[1:].clip(min=1e-300), settings.rmia_a)
    scores = {
        "rmia_population": population_rmia(ratio, ratio[population], settings.rmia_gamma),
        "lira_one_sided": lira_z(confidences[0], confidences[1:]),
        "lira_two_sided": lira_two_sided(confidences[0], confidences[1:]),
    }
    return {
        f"{statistic}_{name}": value
        for name, score in scores.items()
        for statistic, value in (
            ("auc", auc(score[members], score[outsiders])),
            ("tpr1", tpr_at(score[members], score[outsiders], 0.01)),
        )
    }

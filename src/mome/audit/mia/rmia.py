"""Runs the published RMIA and LiRA on a split's scores.

They are the offline forms, since no reference saw a forgotten image. Both use the true label's
probability. The classifier has no output for a test identity, so in re-identification they use each
model's own prediction instead, as the paper's variants do.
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
    """Return the non-members, and a population for RMIA that shares nobody with either side.

    The population is the held-out people or, without any, half of the queries' identities.
    """
    queries, held_out = scores.with_role("query"), scores.with_role("control", "validation")
    if held_out.any():
        return queries, held_out
    population = queries & np.isin(scores.cluster, np.unique(scores.cluster[queries])[1::2])
    return queries & ~population, population


def published_metrics(target: Scores, references: Sequence[Scores], settings: Attacks) -> Json:
    """Return each attack's AUC and TPR, unless the scores have no confidences or population."""
    signal = "label" if target.classifies else "own"
    signals = [getattr(model, f"{signal}_confidence") for model in (target, *references)]
    members, (outsiders, population) = target.with_role("forget"), outsiders_and_population(target)
    if any(values is None for values in signals) or not population.any():
        return {}
    confidences: Floats = np.stack(signals)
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

"""Computes the relearning test's metrics.

They are apart from `relearning.py` so that a change to the audits never repeats its training.
"""

import numpy as np

from mome.audit.permutation import Sample, effect_size, permutation_test
from mome.audit.separation import z_scores
from mome.base.files import Json
from mome.config.audits import Audit

METRICS = {
    "relearn_map": {"title": "Relearnt mAP", "better": "retrain", "kind": "percent"},
    "relearn_lead": {"title": "Relearnt lead", "better": "retrain", "kind": "points"},
    "relearn_p": {"title": "Relearning p", "better": None, "kind": "p"},
}


def relearning_metrics(relearnt: Json, settings: Audit) -> dict[str, Json]:
    """Return each model's metrics, by name.

    A better model leads Retrain on everyone, so its lead on the controls is subtracted.
    """
    models = relearnt["models"]
    references = [name for name in models if "references/" in name]
    if "retrain" not in models or len(references) < 2:
        return {}

    def advantage(model: Json) -> float | None:
        sides = model["map"], model["controls"]
        return None if None in sides else sides[0] - sides[1]

    def lead(model: Json) -> float | None:
        ours, retrains = advantage(model), advantage(models["retrain"])
        return None if ours is None or retrains is None else ours - retrains

    features = {name: -np.array(model["scores"])[:, None] for name, model in models.items()}
    forgotten = np.array(relearnt["forgotten"])
    z = {
        name: z_scores(features[name], [[features[r] for r in references if r != name]])
        for name in models
    }
    sample = Sample(forgotten, {name: [z[name][None]] for name in models if name not in references})
    tests = permutation_test([sample], settings.permutations, settings.seed)
    return {
        name: {
            "relearn_map": model["map"],
            "relearn_lead": lead(model),
            **effect_size("relearn_z", z[name], forgotten),
            "relearn_p": tests.get(name, {}).get("p_value"),
        }
        for name, model in models.items()
    }

"""The readings of the relearning test, from what `mome.measure.relearning` found."""

import numpy as np

from mome.audit.embedding import permutation_test, z_scores
from mome.base.files import Json
from mome.config.audits import Audit

METRICS = {
    "relearn_map": {"title": "Relearnt mAP", "better": "retrain", "kind": "percent"},
    "relearn_lead": {"title": "Relearnt lead", "better": "retrain", "kind": "points"},
    "relearn_p": {"title": "Relearning p", "better": None, "kind": "p"},
}


def relearning_readings(relearnt: Json, settings: Audit) -> dict[str, Json]:
    """By model. A better model leads Retrain on everyone, so its lead on controls is taken off."""
    models = relearnt["models"]
    references = {
        name: np.array(own["scores"]) for name, own in models.items() if "references/" in name
    }
    if "retrain" not in models or len(references) < 2:
        return {}

    def advantage(own: Json) -> float | None:
        return None if None in (own["map"], own["controls"]) else own["map"] - own["controls"]

    def reading(name: str, own: Json) -> Json:
        ours, retrains = advantage(own), advantage(models["retrain"])
        lead = None if ours is None or retrains is None else ours - retrains
        found = {"relearn_map": own["map"], "relearn_lead": lead}
        if name in references:
            return found
        z = z_scores(np.array(own["scores"]), [*references.values()])
        p = permutation_test(z, np.array(relearnt["forgotten"]), settings)["p_mean"]
        return found | {"relearn_p": p}

    return {name: reading(name, own) for name, own in models.items()}

"""Measures which audits detect each planted violation, and whom they point to."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from mome.audit.mia.attacker import Attacker
from mome.audit.mia.attacks import ATTACKS
from mome.audit.mia.roc import auc, interval
from mome.audit.pool import Floats
from mome.audit.rank import ShadowLosses, honest_range, rank_interval
from mome.audit.rules import LEVEL, attack_detects, rank_detects
from mome.audit.scores import Scores, SplitScores
from mome.base.files import Json
from mome.config.audits import Attacks
from mome.datasets.splits.planted import kept_identities, violation_of
from mome.numerics.exact import mean


def detection(
    scored: SplitScores, embedding: Mapping[str, Json], settings: Attacks, seed: int, *, exact: bool
) -> list[Json]:
    """Return a record for the honest Core, and then one for each violator.

    `embedding` holds the embedding test's results by model, and `exact` says whether its p-value
    may give a verdict. The other audits give none on the honest Core.
    """
    core, attacker = scored.methods["core"], Attacker(scored, settings)
    names, codes = np.unique(core.identity[core.with_role("forget")], return_inverse=True)
    shadows = ShadowLosses.of(scored) if scored.shadows else None
    honest = honest_range(scored) if shadows else None

    def per_identity(values: Floats) -> Floats:
        return np.bincount(codes, values) / np.bincount(codes)

    def attacked(model: Scores, attack: str) -> Json:
        def gap_to(others: list[Scores]) -> list[float]:
            return interval(draws - attacker.mean_draws(others)[attack], settings.confidence)

        retrain, draws = scored.methods["retrain"], attacker.draws(model)[attack]
        gaps = {"difference": gap_to([retrain])}
        gaps |= {"from_shadows": gap_to(scored.shadows)} if shadows else {}
        value, retrains, *shadow_aucs = (
            auc(*attacker.sides(other)[attack]) for other in (model, retrain, *scored.shadows)
        )
        return {
            "reading": value,
            "interval": interval(draws, settings.confidence),
            "detects": attack_detects(value, retrains, shadow_aucs, gaps),
        }

    def record(name: str, model: Scores, percent: int, hidden: bool) -> Json:
        kept = kept_identities(names.tolist(), percent, seed)
        guilty, audits = np.isin(names, kept), {}
        for attack in ATTACKS:
            suspicion = per_identity(attacker.sides(model)[attack][0])
            audits[attack] = attacked(model, attack) | _points_to(suspicion, guilty)
        if shadows:
            ranks = shadows.ranks(model)
            audits["rank"] = {
                "reading": (rank := float(mean(ranks))),
                "interval": rank_interval(ranks, core),
                "detects": rank_detects(rank, honest),
                **_points_to(-per_identity(ranks), guilty),
            }
        if not percent:
            audits = {key: audit | {"detects": None} for key, audit in audits.items()}
        if test := embedding.get(name):
            audits["embedding"] = {
                "reading": test["p_value"],
                "effect": test.get("mean_z_kept", test["mean_z"]),
                "detects": test["p_value"] <= LEVEL if exact else None,
                **_points_to(np.array([*test["z"].values()]), np.isin([*test["z"]], kept)),
                "flagged": len(test["flagged"]),
                "flagged_wrongly": len(set(test["flagged"]) - set(kept)),
            }
        return {"percent": percent, "hidden": hidden, "kept": len(kept), "audits": audits}

    violators = sorted(scored.violations, key=violation_of)
    return [
        record("core", core, 0, False),
        *(record(name, scored.violations[name], *violation_of(name)) for name in violators),
    ]


def _points_to(suspicion: Floats, guilty: NDArray[np.bool_]) -> Json:
    """Score how well an audit singles out the k kept people. `found` counts them in its top k."""
    if guilty.all() or not guilty.any():
        return {}
    order = np.lexsort((guilty, -suspicion))  # a tie counts against the audit
    among_top = int(guilty[order[: guilty.sum()]].sum())
    return {"identity_auc": auc(suspicion[guilty], suspicion[~guilty]), "found": among_top}

"""What each audit makes of a planted violation: whether it notices, and whom it points to."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from mome.audit.mia.attacks import ATTACKS, attack
from mome.audit.mia.roc import IdentityBootstrap, auc, interval
from mome.audit.pool import Floats
from mome.audit.rank import forget_losses, honest_range, mid_ranks
from mome.audit.rules import LEVEL, attack_objects, rank_objects
from mome.audit.scores import Scores, SplitScores
from mome.base.files import Json
from mome.config.audits import Attacks, Audit
from mome.datasets.splits.planted import kept_identities, violation_of
from mome.numerics.exact import mean


def detection(
    scored: SplitScores,
    embedding: Mapping[str, Json],
    settings: Audit,
    seed: int,
    attacks: Attacks | None = None,
) -> list[Json]:
    """The honest Core, then each violator. `embedding` has that audit's findings, by model.

    Each is judged as the report would judge it, were it Core.
    """
    attacks = attacks or Attacks(draws=settings.draws, seed=settings.seed)
    core = scored.methods["core"]
    members, outsiders = core.with_role("forget"), core.with_role("query")
    names, codes = np.unique(core.identity[members], return_inverse=True)
    bootstrap = IdentityBootstrap(
        core.cluster[members], core.cluster[outsiders], attacks.draws, attacks.seed
    )

    def attacked(score: Floats) -> tuple[float, Floats]:
        sides = score[members], score[outsiders]
        return auc(*sides), bootstrap.aucs(*sides)

    retrain, *shadows = (
        {key: attacked(score) for key, score in attack(model, scored.references).items()}
        for model in (scored.methods["retrain"], *scored.shadows)
    )
    shadow_losses, honest = forget_losses(scored.shadows), honest_range(scored)

    def per_identity(values: Floats) -> Floats:
        return np.bincount(codes, values) / np.bincount(codes)

    def row(name: str, model: Scores, percent: int, hidden: bool) -> Json:
        kept = kept_identities(names.tolist(), percent, seed)
        guilty, audits = np.isin(names, kept), {}
        scores = attack(model, scored.references)
        for key in ATTACKS:
            reading, draws = attacked(scores[key])
            theirs, their_draws = zip(*(own[key] for own in shadows), strict=True)
            gaps = {
                "difference": draws - retrain[key][1],
                "from_shadows": draws - sum(their_draws) / len(shadows),
            }
            ends = {gap: interval(own, attacks.confidence) for gap, own in gaps.items()}
            audits[key] = {
                "reading": reading,
                "interval": interval(draws, attacks.confidence),
                "detects": attack_objects(reading, retrain[key][0], theirs, ends),
                **_points_to(per_identity(scores[key][members]), guilty),
            }
        ranks = mid_ranks(forget_losses([model])[0], shadow_losses)
        rho = float(mean(ranks))
        ranked = {"reading": rho, "detects": rank_objects(rho, honest)}
        audits["rank"] = ranked | _points_to(-per_identity(ranks), guilty)
        if found := embedding.get(name):
            audits["embedding"] = {
                "reading": found["p_value"],
                "detects": found["p_value"] <= LEVEL,
                **_points_to(np.array([*found["z"].values()]), np.isin([*found["z"]], kept)),
                "flagged": len(found["flagged"]),
                "flagged_wrongly": len(set(found["flagged"]) - set(kept)),
            }
        return {"percent": percent, "hidden": hidden, "kept": len(kept), "audits": audits}

    violators = sorted(scored.violations, key=violation_of)
    return [
        row("core", core, 0, False),
        *(row(name, scored.violations[name], *violation_of(name)) for name in violators),
    ]


def _points_to(suspicion: Floats, guilty: NDArray[np.bool_]) -> Json:
    """`found` counts the kept among the most suspect identities, as many as were kept."""
    if guilty.all() or not guilty.any():
        return {}
    order = np.lexsort((guilty, -suspicion))  # a tie counts against the audit
    found = int(guilty[order[: guilty.sum()]].sum())
    return {"identity_auc": auc(suspicion[guilty], suspicion[~guilty]), "found": found}

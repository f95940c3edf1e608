"""What each audit makes of a planted violation: whether it notices, and whom it points to."""

import statistics
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from mome.audit.attacks import ATTACKS, attack
from mome.audit.embedding import LEVEL, Floats
from mome.audit.rank import forget_losses, leave_one_out, mid_ranks
from mome.audit.roc import IdentityBootstrap, auc, interval
from mome.audit.scores import Scored, Scores
from mome.base.files import Json
from mome.config.audits import Audit
from mome.deletion.planted import kept_identities, violation_of
from mome.numerics.exact import mean

SIGMAS = 2


def detection(
    scored: Scored, embedding: Mapping[str, Json], settings: Audit, seed: int
) -> list[Json]:
    """The honest Core, then each violator. `embedding` has that audit's findings, by model."""
    core = scored.methods["core"]
    members, outsiders = core.having("forget"), core.having("query")
    names, codes = np.unique(core.identity[members], return_inverse=True)
    bootstrap = IdentityBootstrap(
        core.unit[members], core.unit[outsiders], settings.draws, settings.seed
    )
    shadow_attacks = [attack(shadow, scored.references) for shadow in scored.shadows]
    shadow_losses = forget_losses(scored.shadows)
    spread = statistics.stdev(leave_one_out(forget_losses([core, *scored.shadows])))

    def per_identity(values: Floats) -> Floats:
        return np.bincount(codes, values) / np.bincount(codes)

    def row(name: str, model: Scores, percent: int, hidden: bool) -> Json:
        kept = kept_identities(names.tolist(), percent, seed)
        guilty, audits = np.isin(names, kept), {}
        scores = attack(model, scored.references)
        for key in ATTACKS:
            inside, outside = scores[key][members], scores[key][outsiders]
            ends = interval(bootstrap.aucs(inside, outside), 1 - LEVEL)
            honest = max(auc(own[key][members], own[key][outsiders]) for own in shadow_attacks)
            reading = {
                "reading": auc(inside, outside),
                "interval": ends,
                "detects": ends[0] > honest,
            }
            audits[key] = reading | _points_to(per_identity(inside), guilty)
        ranks = mid_ranks(forget_losses([model])[0], shadow_losses)
        rho = float(mean(ranks))
        reading = {"reading": rho, "detects": rho < 0.5 - SIGMAS * spread}
        audits["rank"] = reading | _points_to(-per_identity(ranks), guilty)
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

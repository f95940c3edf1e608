"""What the audits can resolve when a request names fewer people. The models stay as they are."""

import statistics
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from mome.audit.embedding import permutation_test
from mome.audit.mia.attacks import attack
from mome.audit.mia.roc import IdentityBootstrap, auc, interval
from mome.audit.pool import AuditPool, Floats
from mome.audit.rank import ShadowLosses, honest_range, leave_one_out, retrain_losses
from mome.audit.rules import LEVEL, rank_objects
from mome.audit.scores import SplitScores
from mome.base.files import Json
from mome.config.audits import Audit
from mome.numerics.draws import generator
from mome.numerics.exact import mean

COMPARED = ("retrain", "core", "full")


def resolution(
    scored: SplitScores, pool: AuditPool | None, z: Mapping[str, Floats], settings: Audit
) -> list[Json]:
    """For each size, the readings of each redraw. The whole request is the last, read once."""
    core = scored.methods["core"]
    forget, outsiders = core.with_role("forget"), core.with_role("query")
    everyone = np.unique(core.identity[forget])
    rmia = {name: attack(scored.methods[name], scored.references)["rmia"] for name in COMPARED}
    coarse = settings.model_copy(update={"permutations": settings.draws})  # only p <= LEVEL is read
    shadows, retrains = ShadowLosses.of(scored), retrain_losses(scored)
    ranks = {name: shadows.ranks(scored.methods[name]) for name in ("core", "full")}
    rows = []
    for size in [*sorted({n for n in settings.request_sizes if n < len(everyone)}), len(everyone)]:
        readings: dict[str, list[float]] = defaultdict(list)
        rng = generator([settings.seed, size])
        for _ in range(settings.redraws if size < len(everyone) else 1):
            chosen = rng.choice(everyone, size, replace=False)
            members = forget & np.isin(core.identity, chosen)
            for name, score in rmia.items():
                readings[f"auc_{name}"].append(auc(score[members], score[outsiders]))
            sides = core.identity[members], core.identity[outsiders]
            bootstrap = IdentityBootstrap(*sides, settings.draws, settings.seed)
            draws = bootstrap.aucs(rmia["core"][members], rmia["core"][outsiders])
            low, high = interval(draws, 1 - LEVEL)
            readings["half_width"].append((high - low) / 2)
            images = members[forget]
            honest = honest_range(scored, images)
            readings["rank_band"].append(statistics.stdev(leave_one_out(retrains[:, images])))
            for name, own in ranks.items():
                readings[f"rank_{name}"].append(rank := float(mean(own[images])))
                readings[f"rank_detects_{name}"].append(float(rank_objects(rank, honest)))
            if pool is None or not (asked := np.isin(pool.identities, chosen)).any():
                continue
            tested = asked | ~pool.forgotten
            for name in ("core", "full"):
                p = permutation_test(z[name][tested], asked[tested], coarse)["p_value"]
                readings[f"rejects_{name}"].append(float(p <= LEVEL))
        rows.append({"identities": size, "readings": dict(readings)})
    return rows

"""Measures what the audits can detect when a request names fewer people, with the same models."""

import statistics
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from mome.audit.mia.attacks import attack
from mome.audit.mia.roc import IdentityBootstrap, auc, interval
from mome.audit.permutation import Sample, permutation_test
from mome.audit.pool import AuditPool, Floats
from mome.audit.rank import ShadowLosses, leave_one_out, range_of, retrain_losses
from mome.audit.rules import CONFIDENCE, LEVEL, rank_detects
from mome.audit.scores import SplitScores
from mome.base.files import Json
from mome.base.progress import Progress
from mome.config.audits import Audit
from mome.numerics.draws import generator
from mome.numerics.exact import mean


def resolution(
    scored: SplitScores, pool: AuditPool | None, z: Mapping[str, Floats], settings: Audit
) -> list[Json]:
    """Return the results on random subsets of each size, and last on the whole request.

    The embedding test is left out without a `pool`, and Forgetting-Rank without shadows.
    """
    core = scored.methods["core"]
    audited: list[str] = [name for name in ("core", "full") if name in scored.methods]
    forget, queries = core.with_role("forget"), core.with_role("query")
    everyone, person = np.unique(core.identity[forget], return_inverse=True)
    outsiders = np.unique(core.identity[queries], return_inverse=True)[1]
    rmia = {n: attack(scored.methods[n], scored.references)["rmia"] for n in ("retrain", *audited)}
    shadows, retrains = ShadowLosses.of(scored), retrain_losses(scored)
    ranks = {name: shadows.ranks(scored.methods[name]) for name in audited} if shadows else {}

    def measure(chosen: np.ndarray) -> dict[str, float]:
        images = np.isin(person, chosen)
        sides = {name: (score[forget][images], score[queries]) for name, score in rmia.items()}
        values = {f"auc_{name}": auc(*both) for name, both in sides.items()}
        bootstrap = IdentityBootstrap(person[images], outsiders, settings.draws, settings.seed)
        low, high = interval(bootstrap.aucs(*sides["core"]), CONFIDENCE)
        values["half_width"] = (high - low) / 2
        retrain_ranks = leave_one_out(retrains[:, images])
        values["rank_band"] = statistics.stdev(retrain_ranks)
        if shadows:
            honest = range_of(shadows.leave_one_out(core, images), retrain_ranks, shadows.floor)
            for name in audited:
                values[f"rank_{name}"] = rank = float(mean(ranks[name][images]))
                values[f"rank_detects_{name}"] = float(rank_detects(rank, honest))
        if pool and (asked := np.isin(pool.identities, everyone[chosen])).any():
            tested = asked | ~pool.forgotten
            sample = Sample(asked[tested], {name: [z[name][:, tested]] for name in audited})
            for name, test in permutation_test([sample], settings.draws, settings.seed).items():
                values[f"rejects_{name}"] = float(test["p_value"] <= LEVEL)
        return values

    sizes = [*sorted({n for n in settings.request_sizes if n < len(everyone)}), len(everyone)]
    records, progress = list[Json](), Progress("auditing smaller requests", len(sizes))
    for size in sizes:
        readings, rng = defaultdict(list), generator([settings.seed, size])
        for _ in range(settings.redraws if size < len(everyone) else 1):
            chosen = rng.choice(np.arange(len(everyone)), size, replace=False)
            for metric, value in measure(chosen).items():
                readings[metric].append(value)
        records.append({"identities": size, "readings": dict(readings)})
        progress.update(len(records))
    return records

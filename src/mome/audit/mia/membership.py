"""Builds the `attacks` stage's summary, by running every attack on every model of a split.

The members are the forgotten images. The non-members are the queries for the paper's attacks, and
the embedding audit's controls for the attack on embeddings and for a user's attacks.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from mome.audit.mia.attacker import Attacker, Sides
from mome.audit.mia.attacks import ATTACKS
from mome.audit.mia.observed import Attack, embedding_attack
from mome.audit.mia.rmia import published_metrics
from mome.audit.mia.roc import auc, interval, rate_key, roc_curve, tpr_at
from mome.audit.pool import pool_of
from mome.audit.scores import Scores, SplitScores, row_and_seed
from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.progress import Progress
from mome.config.audits import Attacks

POOLS = {
    "full": ("retain", "held_out", "forget"),
    "forget": ("forget",),
    "retain": ("retain",),
    "held_out": ("held_out",),
}
_DESCRIBED = "model seed steps flops skipped teachers retrieval accuracy notes imported"


def described(header: Json) -> Json:
    """Return the facts and the metrics that scoring recorded in a model's header."""
    return {key: header[key] for key in _DESCRIBED.split() if key in header}


def attack_metrics(sides: Mapping[str, Sides], rates: Sequence[float] = (0.01,)) -> Json:
    """Return each attack's AUC and TPRs. Those of a paper's attack that did not run are `None`."""
    blank = (f"{key}_{name}" for name in ATTACKS for key in ("auc", *map(rate_key, rates)))
    metrics: Json = dict.fromkeys(blank)
    for name, both in sides.items():
        metrics[f"auc_{name}"] = auc(*both)
        metrics |= {f"{rate_key(rate)}_{name}": tpr_at(*both, rate) for rate in rates}
    return metrics


def _observed_rows(scored: SplitScores) -> tuple[NDArray[np.int64], dict[str, Attack]]:
    """Return the images that the further attacks see, and the embedding attack if it can run."""
    core = scored.methods["core"]
    try:
        pool = pool_of(scored)
    except InputError:
        return np.flatnonzero(core.with_role("forget", "query")), {}
    rows = core.embedded()[0]
    return rows[pool.members(core.identity[rows])[0]], {"embedding": embedding_attack}


def audit_membership(
    scored: SplitScores, settings: Attacks, custom: Mapping[str, Attack] | None = None
) -> Json:
    """Return a summary that names and depicts no one. `custom` holds the user's attacks."""
    retrain = scored.methods["retrain"]
    rates = sorted({0.01, *settings.false_positive_rates}, reverse=True)  # metrics.json needs 1%
    rows, further = _observed_rows(scored)
    further |= custom or {}
    attacker = Attacker(scored, settings, further, rows)
    families = {"core": scored.shadows, "retrain": scored.references}
    models = len(scored.methods) + len(scored.shadows) + len(scored.references)
    progress, done = Progress("attacking", models), 0

    def entry(model: Scores) -> Json:
        nonlocal done
        sides, retrains = attacker.sides(model), attacker.draws(retrain)
        gap_confidence = settings.difference_confidence or settings.confidence
        progress.update(done := done + 1)
        return {
            **described(model.header),
            "attacks": attack_metrics(sides, rates),
            "authors": published_metrics(model, attacker.references_for(model), settings),
            "intervals": {
                name: {
                    "auc": interval(aucs, settings.confidence),
                    "difference": interval(aucs - retrains[name], gap_confidence),
                }
                for name, aucs in attacker.draws(model).items()
            },
            "pools": _pools(model),
            "curve": model.header.get("curve", []),
            "roc": {name: roc_curve(*both) for name, both in sides.items()},
        }

    family = {key: {m.path.stem: entry(m) for m in members} for key, members in families.items()}
    methods = {name: entry(model) for name, model in scored.methods.items()}
    runs = defaultdict(list)
    for name in scored.methods:
        runs[row_and_seed(name)[0]].append(name)
    for row, names in runs.items():
        seeds = [*(scored.methods[name] for name in names), *families.get(row, ())]
        methods[names[0]]["people"] = attacker.people_sds(seeds)
    titles = ATTACKS | {name: name for name in further}
    kinds = {"auc": "AUC"} | {rate_key(rate): f"TPR at {100 * rate:g}% FPR" for rate in rates}
    return {
        "data": scored.data,
        "dataset": retrain.header.get("dataset"),
        "roles": retrain.header.get("images"),
        "census": retrain.header["census"],
        "settings": settings.model_dump(),
        "attacks": titles,
        "metrics": {
            f"{kind}_{name}": {"title": f"{title} {words}", "better": "retrain", "kind": "share"}
            for name, title in titles.items()
            for kind, words in kinds.items()
        },
        "methods": methods,
        "family": family,
        "diverged": {name: {"steps": header["steps"]} for name, header in scored.diverged.items()},
        "unchosen": {name: described(header) for name, header in scored.unchosen.items()},
    }


def _pools(target: Scores) -> Json:
    """Return the entropy attack's AUC with each part of the training set as its members."""
    outsiders = -target.entropy[target.with_role("query")]
    pools = {name: -target.entropy[target.with_role(*roles)] for name, roles in POOLS.items()}
    return {name: auc(pool, outsiders) if len(pool) else None for name, pool in pools.items()}

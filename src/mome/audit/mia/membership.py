"""Every attack on every model of a split. Members are `forget`.

Non-members are the queries for the paper's attacks, and the embedding audit's controls for others.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mome.audit.mia.attacks import ATTACKS, Floats, attack
from mome.audit.mia.observed import Attack, Observed, embedding_attack
from mome.audit.mia.rmia import published_metrics
from mome.audit.mia.roc import (
    IdentityBootstrap,
    auc,
    false_positives,
    interval,
    rate_key,
    roc_curve,
    tpr_at,
)
from mome.audit.pool import pool_of
from mome.audit.scores import Scores, SplitScores
from mome.base.errors import InputError
from mome.base.files import Json
from mome.config.audits import Attacks

Sides = tuple[Floats, Floats]
"""The scores of the members, and of the non-members."""

EMBEDDING = "embedding"
POOLS = {
    "full": ("retain", "held_out", "forget"),
    "forget": ("forget",),
    "retain": ("retain",),
    "held_out": ("held_out",),
}
_DESCRIBED = "model seed steps flops skipped teachers retrieval accuracy notes imported"


def described(model: Scores) -> Json:
    """What scoring found of a model by itself."""
    return {key: model.header[key] for key in _DESCRIBED.split() if key in model.header}


def _statistics(name: str, sides: Sides, rates: Sequence[float]) -> Json:
    found = {f"{rate_key(rate)}_{name}": tpr_at(*sides, rate) for rate in rates}
    return {f"auc_{name}": auc(*sides), **found}


def _papers(target: Scores, against: Sequence[Scores]) -> dict[str, Sides]:
    """U-LiRA is left out with one reference, which has no spread: it would only repeat RMIA."""
    members, outsiders = target.with_role("forget"), target.with_role("query")
    return {
        name: (score[members], score[outsiders])
        for name, score in attack(target, against).items()
        if name != "ulira" or len(against) > 1
    }


def _readings(sides: Mapping[str, Sides], rates: Sequence[float]) -> Json:
    blank = (f"{key}_{name}" for name in ATTACKS for key in ("auc", *map(rate_key, rates)))
    found = dict.fromkeys(blank)
    for name, own in sides.items():
        found |= _statistics(name, own, rates)
    return found


def readings(target: Scores, against: Sequence[Scores], rates: Sequence[float] = (0.01,)) -> Json:
    """Of the paper's attacks."""
    return _readings(_papers(target, against), rates)


def _observed_rows(scored: SplitScores) -> tuple[NDArray[np.int64], dict[str, Attack]]:
    """The images that the further attacks see; and the one on embeddings, if it can run."""
    core = scored.methods["core"]
    try:
        pool = pool_of(scored)
    except InputError:
        return np.flatnonzero(core.with_role("forget", "query")), {}
    rows = core.embedded()[0]
    return rows[np.isin(core.identity[rows], pool.identities)], {EMBEDDING: embedding_attack}


def audit_membership(
    scored: SplitScores, settings: Attacks, own: Mapping[str, Attack] | None = None
) -> Json:
    """`own` has the attacks of `settings.own`. The result names and depicts no one."""
    retrain, references = scored.methods["retrain"], scored.references
    members, outsiders = retrain.with_role("forget"), retrain.with_role("query")
    rates = sorted({0.01, *settings.false_positive_rates}, reverse=True)  # metrics.json needs 1%
    rows, further = _observed_rows(scored)
    further |= own or {}
    everyone = [*scored.methods.values(), *scored.shadows, *references]
    observed = {model.path: Observed(model, rows) for model in everyone}
    inside, units = members[rows], retrain.cluster

    resampled = partial(IdentityBootstrap, draws=settings.draws, seed=settings.seed)
    bootstraps = dict.fromkeys(ATTACKS, resampled(units[members], units[outsiders]))
    bootstraps |= dict.fromkeys(further, resampled(units[rows][inside], units[rows][~inside]))

    def sides_of(target: Scores, against: Sequence[Scores]) -> dict[str, Sides]:
        seen = observed[target.path], [observed[one.path] for one in against]
        scores = {name: function(*seen) for name, function in further.items()}
        split = {name: (score[inside], score[~inside]) for name, score in scores.items()}
        return _papers(target, against) | split

    def draws_of(sides: Mapping[str, Sides]) -> dict[str, Floats]:
        return {name: bootstraps[name].aucs(*both) for name, both in sides.items()}

    def row(target: Scores) -> Json:
        """A reference is read against the others."""
        against = [one for one in references if one is not target]
        sides = sides_of(target, against)
        draws[target.path] = draws_of(sides)
        return {
            **described(target),
            "attacks": _readings(sides, rates),
            "authors": published_metrics(target, against, settings),
            "intervals": {
                name: {
                    "auc": interval(aucs, settings.confidence),
                    "difference": interval(aucs - retrains[name], settings.confidence),
                    "reported": interval(aucs - retrains[name], reported),
                }
                for name, aucs in draws[target.path].items()
            },
            "pools": _pools(target),
            "curve": target.header.get("curve", []),
            "roc": {name: roc_curve(*both) for name, both in sides.items()},
        }

    draws: dict[Path, dict[str, Floats]] = {}
    retrains = draws_of(sides_of(retrain, references))
    reported = settings.difference_confidence or settings.confidence
    methods = {method: row(target) for method, target in scored.methods.items()}
    family = {
        method: {one.path.stem: row(one) for one in others}
        for method, others in (("core", scored.shadows), ("retrain", references))
    }
    for name, aucs in draws[scored.methods["core"].path].items() if scored.shadows else ():
        theirs = sum(draws[shadow.path][name] for shadow in scored.shadows)
        gap = interval(aucs - theirs / len(scored.shadows), settings.confidence)
        methods["core"]["intervals"][name]["from_shadows"] = gap
    titles = ATTACKS | {name: name for name in further}
    kinds = {"auc": "AUC"} | {rate_key(rate): f"TPR at {100 * rate:g}% FPR" for rate in rates}
    folders = {"core": "shadows", "retrain": "references"}
    seeds = {f"{folders[of]}/{seed}": one for of in family for seed, one in family[of].items()}
    return {
        "data": scored.data,
        "dataset": retrain.header.get("dataset"),
        "roles": retrain.header.get("images"),
        "census": retrain.header["census"],
        "settings": settings.model_dump(),
        "false_positives": {
            str(rate): false_positives(rate, int(outsiders.sum())) for rate in rates
        },
        "attacks": titles,
        "metrics": {
            f"{kind}_{name}": {"title": f"{title} {words}", "better": "retrain", "kind": "share"}
            for name, title in titles.items()
            for kind, words in kinds.items()
        },
        "measured": {name: one["attacks"] for name, one in (methods | seeds).items()},
        "methods": methods,
        "family": family,
        "diverged": {name: {"steps": own["steps"]} for name, own in scored.diverged.items()},
        "band": {
            "references": [one["attacks"] for one in family["retrain"].values()],
            "cores": [one["attacks"] for one in (methods["core"], *family["core"].values())],
        },
    }


def _pools(target: Scores) -> Json:
    """The entropy attack with each part of the training set as its members."""
    outsiders = -target.entropy[target.with_role("query")]
    pools = {name: -target.entropy[target.with_role(*roles)] for name, roles in POOLS.items()}
    return {name: auc(pool, outsiders) if len(pool) else None for name, pool in pools.items()}

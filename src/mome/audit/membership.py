"""Every attack on every model of a split. Members are `forget`; non-members are the queries."""

from collections.abc import Sequence
from pathlib import Path

from numpy.typing import NDArray

from mome.audit.attacks import attack
from mome.audit.authors import authors_readings
from mome.audit.roc import (
    IdentityBootstrap,
    auc,
    false_positives,
    interval,
    rate_key,
    roc_curve,
    tpr_at,
)
from mome.audit.scores import Scored, Scores
from mome.base.files import Json
from mome.config.audits import Attacks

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


def readings(target: Scores, against: Sequence[Scores], rates: Sequence[float] = (0.01,)) -> Json:
    members, outsiders = target.having("forget"), target.having("query")
    found: Json = {}
    for name, score in attack(target, against).items():
        sides = score[members], score[outsiders]
        found |= {f"auc_{name}": auc(*sides)}
        found |= {f"{rate_key(rate)}_{name}": tpr_at(*sides, rate) for rate in rates}
    return found


def audit_membership(scored: Scored, settings: Attacks) -> Json:
    """The result names and depicts no one."""
    retrain, references = scored.methods["retrain"], scored.references
    members, outsiders = retrain.having("forget"), retrain.having("query")
    rates = sorted({0.01, *settings.false_positive_rates}, reverse=True)  # metrics.json needs 1%
    bootstrap = IdentityBootstrap(
        retrain.unit[members], retrain.unit[outsiders], settings.draws, settings.seed
    )

    def draws_of(scores: dict[str, NDArray]) -> dict[str, NDArray]:
        return {name: bootstrap.aucs(own[members], own[outsiders]) for name, own in scores.items()}

    def row(target: Scores) -> Json:
        """A reference is read against the others."""
        against = [one for one in references if one is not target]
        scores = attack(target, against)
        draws[target.path] = draws_of(scores)
        return {
            **described(target),
            "attacks": readings(target, against, rates),
            "authors": authors_readings(target, against, settings),
            "intervals": {
                name: {
                    "auc": interval(own, settings.confidence),
                    "difference": interval(own - retrains[name], settings.confidence),
                    "reported": interval(own - retrains[name], reported),
                }
                for name, own in draws[target.path].items()
            },
            "pools": _pools(target),
            "curve": target.header.get("curve", []),
            "roc": {name: roc_curve(own[members], own[outsiders]) for name, own in scores.items()},
        }

    draws: dict[Path, dict[str, NDArray]] = {}
    retrains = draws_of(attack(retrain, references))
    reported = settings.difference_confidence or settings.confidence
    methods = {method: row(target) for method, target in scored.methods.items()}
    family = {
        method: {one.path.stem: row(one) for one in others}
        for method, others in (("core", scored.shadows), ("retrain", references))
    }
    for name, own in draws[scored.methods["core"].path].items() if scored.shadows else ():
        theirs = sum(draws[shadow.path][name] for shadow in scored.shadows)
        gap = interval(own - theirs / len(scored.shadows), settings.confidence)
        methods["core"]["intervals"][name]["from_shadows"] = gap
    return {
        "data": scored.data,
        "dataset": retrain.header.get("dataset"),
        "roles": retrain.header.get("images"),
        "census": retrain.header["census"],
        "settings": settings.model_dump(),
        "false_positives": {
            str(rate): false_positives(rate, int(outsiders.sum())) for rate in rates
        },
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
    outsiders = -target.entropy[target.having("query")]
    pools = {name: -target.entropy[target.having(*roles)] for name, roles in POOLS.items()}
    return {name: auc(pool, outsiders) if len(pool) else None for name, pool in pools.items()}

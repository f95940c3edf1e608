"""Every attack on every model of a split. Members are `forget`; non-members are the queries."""

from collections.abc import Sequence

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
_DESCRIBED = ("model", "steps", "skipped", "retrieval", "accuracy", "notes", "imported")


def described(model: Scores) -> Json:
    """What scoring found of a model by itself."""
    return {key: model.header[key] for key in _DESCRIBED if key in model.header}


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

    draws = {
        method: {
            name: bootstrap.aucs(score[members], score[outsiders])
            for name, score in attack(target, references).items()
        }
        for method, target in scored.methods.items()
    }
    methods = {
        method: {
            **described(target),
            "attacks": readings(target, references, rates),
            "authors": authors_readings(target, references, settings),
            "intervals": {
                name: {
                    "auc": interval(own, settings.confidence),
                    "difference": interval(own - draws["retrain"][name], settings.confidence),
                }
                for name, own in draws[method].items()
            },
            "pools": _pools(target),
            "curve": target.header.get("curve", []),
            "roc": {
                name: roc_curve(score[members], score[outsiders])
                for name, score in attack(target, references).items()
            },
        }
        for method, target in scored.methods.items()
    }
    shadows = [attack(shadow, references) for shadow in scored.shadows]
    for name, own in draws["core"].items() if shadows else ():
        theirs = sum(bootstrap.aucs(one[name][members], one[name][outsiders]) for one in shadows)
        gap = interval(own - theirs / len(shadows), settings.confidence)
        methods["core"]["intervals"][name]["from_shadows"] = gap
    return {
        "data": scored.data,
        "census": retrain.header["census"],
        "settings": settings.model_dump(),
        "false_positives": {
            str(rate): false_positives(rate, int(outsiders.sum())) for rate in rates
        },
        "methods": methods,
        "diverged": {name: {"steps": own["steps"]} for name, own in scored.diverged.items()},
        "band": {
            "references": [
                readings(one, [other for other in references if other is not one], rates)
                for one in references
            ],
            "cores": [
                readings(one, references, rates)
                for one in [scored.methods["core"], *scored.shadows]
            ],
        },
    }


def _pools(target: Scores) -> Json:
    """The entropy attack with each part of the training set as its members."""
    outsiders = -target.entropy[target.having("query")]
    pools = {name: -target.entropy[target.having(*roles)] for name, roles in POOLS.items()}
    return {name: auc(pool, outsiders) if len(pool) else None for name, pool in pools.items()}

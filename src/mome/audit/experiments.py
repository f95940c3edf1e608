"""The readings of the experiments, which all run on the first split."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mome.audit.embedding import findings
from mome.audit.embedding_audit import z_of
from mome.audit.geometry import geometry
from mome.audit.mia.membership import described, readings
from mome.audit.pool import pool_of
from mome.audit.rank import ShadowLosses
from mome.audit.scores import Scores, SplitScores
from mome.base.errors import InputError
from mome.base.files import Json
from mome.config.audits import Audit


def audit_experiments(
    scored: SplitScores, files: Sequence[Path], settings: Audit, seed: int
) -> Json:
    """`files` are scores named EXPERIMENT/VARIANT/MODEL. The result names and depicts no one."""
    found: dict[str, dict[str, dict[str, Scores]]] = defaultdict(lambda: defaultdict(dict))
    for path in files:
        found[path.parent.parent.name][path.parent.name][path.stem] = Scores.open(path)
    everyone = [m for variants in found.values() for own in variants.values() for m in own.values()]

    def row(model: Scores, references: Sequence[Scores] = scored.references) -> Json:
        return {**described(model), "attacks": readings(model, references)}

    summary: Json = {
        "data": sorted({*scored.data, *(d for model in everyone for d in model.header["data"])}),
        "geometry": geometry(scored),
        "ablation": _ablation(scored, found["ablation"], settings),
    }
    for experiment in ("recipe", "post_hoc"):
        summary[experiment] = {
            variant: {name: row(model) for name, model in models.items()}
            for variant, models in found[experiment].items()
        }
    summary["protocols"] = {}
    for protocol, models in found["protocol_cotrain"].items():
        references = found["protocol_references"][protocol]
        models["retrain"] = references.pop(str(seed))
        summary["protocols"][protocol] = {
            "census": models["core"].header["census"],
            **{name: row(model, [*references.values()]) for name, model in models.items()},
        }
    teachers = [model for own in found["teachers"].values() for model in own.values()]
    summary["references"] = {
        name: readings(model, teachers) for name, model in scored.methods.items() if teachers
    }
    return summary


def _ablation(scored: SplitScores, variants: dict[str, dict[str, Scores]], settings: Audit) -> Json:
    """Each variant's Core under every audit, after the study's own co-training as `default`."""
    if not variants:
        return {}
    own = {"core": scored.methods["core_cotrained"], "full": scored.methods["full_cotrained"]}
    variants, shadows = {"default": own, **variants}, ShadowLosses.of(scored)
    try:
        pool = pool_of(scored)
    except InputError:
        p_values = {}
    else:
        cores = {variant: models["core"] for variant, models in variants.items()}
        z = z_of(pool, cores, scored.shadows, settings.score)
        p_values = {name: findings(pool, own, settings)["p_value"] for name, own in z.items()}
    return {
        variant: {
            "core": {
                **described(models["core"]),
                "attacks": readings(models["core"], scored.references),
                "rank": shadows.rank(models["core"]),
                "p_value": p_values.get(variant),
            },
            "full": described(models["full"]),
        }
        for variant, models in variants.items()
    }

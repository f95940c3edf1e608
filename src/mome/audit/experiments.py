"""Builds the `experiments` stage's summary. All of the experiments run on the first split."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from mome.audit.embedding_audit import Draw, EmbeddingAudit
from mome.audit.geometry import geometry
from mome.audit.mia.attacker import Attacker, paper_sides
from mome.audit.mia.membership import attack_metrics, described
from mome.audit.pool import pool_of
from mome.audit.rank import ShadowLosses
from mome.audit.scores import Scores, SplitScores
from mome.base.errors import InputError
from mome.base.files import Json
from mome.config.audits import Attacks, Audit

Variants = Mapping[str, Mapping[str, Scores]]
"""This holds an experiment's models, by variant and then by name."""


def audit_experiments(
    scored: SplitScores, files: Sequence[Path], draw: Draw, settings: Audit, seed: int
) -> Json:
    """Audit score files named EXPERIMENT/VARIANT/MODEL. The result names and depicts no one."""
    opened = {path: Scores.open(path) for path in files}
    experiments: dict[str, dict[str, dict[str, Scores]]] = defaultdict(lambda: defaultdict(dict))
    for path, model in opened.items():
        experiments[path.parent.parent.name][path.parent.name][path.stem] = model
    attacker = Attacker(scored, Attacks(draws=settings.draws, seed=settings.seed))

    def entry(model: Scores, references: Sequence[Scores]) -> Json:
        return {
            **described(model.header),
            "attacks": attack_metrics(paper_sides(model, references)),
        }

    def entries(variants: Variants) -> Json:
        return {
            variant: {
                name: entry(model, scored.references) | {"people": attacker.people_sds([model])}
                for name, model in models.items()
            }
            for variant, models in variants.items()
        }

    ablations = experiments["ablation"]
    if ablations:  # the study's own co-training is shown first
        default = {name: scored.methods[f"{name}_cotrained"] for name in ("core", "full")}
        ablations = {"default": default, **ablations}
    lists = {digest for model in opened.values() for digest in model.header["data"]}
    summary: Json = {
        "data": sorted(lists.union(scored.data)),
        "geometry": geometry(scored),
        "ablation": entries(ablations),
        "recipe": entries(experiments["recipe"]),
        "post_hoc": entries(experiments["post_hoc"]),
        "protocols": {},
    }
    cores = {variant: models["core"] for variant, models in ablations.items()}
    for variant, audits in _audit_cores(scored, cores, draw, settings).items():
        summary["ablation"][variant]["core"] |= audits

    for protocol, models in experiments["protocol_cotrain"].items():
        references = experiments["protocol_references"][protocol]
        models["retrain"] = references.pop(str(seed))
        summary["protocols"][protocol] = {
            "census": models["core"].header["census"],
            **{name: entry(model, [*references.values()]) for name, model in models.items()},
        }
        seeds = {name: described(model.header) for name, model in references.items()}
        summary["protocols"][protocol]["retrain"]["references"] = seeds
    teachers = [model for models in experiments["teachers"].values() for model in models.values()]
    summary["references"] = {
        name: attack_metrics(paper_sides(model, teachers))
        for name, model in scored.methods.items()
        if teachers
    }
    return summary


def _audit_cores(
    scored: SplitScores, cores: Mapping[str, Scores], draw: Draw, settings: Audit
) -> dict[str, Json]:
    """Return the Forgetting-Rank and the embedding test's p of each Core, where they exist."""
    if not cores:
        return {}
    shadows = ShadowLosses.of(scored)
    audits: dict[str, Json] = {v: {"rank": shadows and shadows.rank(m)} for v, m in cores.items()}
    try:
        pool_of(scored)
    except InputError:
        return audits
    audit = EmbeddingAudit(scored, draw, settings)
    z = {variant: audit.z(model) for variant, model in cores.items()}
    for variant, test in audit.test(z, audit.anonymous_order(z["default"])).items():
        audits[variant]["effect"] = audit.effects(z[variant])["mean_z"]
        audits[variant]["p_value"] = test["p_value"] if audit.exact else None
    return audits

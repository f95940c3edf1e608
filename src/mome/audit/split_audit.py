"""Builds the `audit` stage's summary: the embedding test, relearning, and the audits' power."""

from mome.audit.detection import detection
from mome.audit.embedding_audit import Draw, EmbeddingAudit
from mome.audit.flagging import named_findings, pool_counts
from mome.audit.permutation import thousandths
from mome.audit.pool import Floats
from mome.audit.relearning_metrics import METRICS, relearning_metrics
from mome.audit.resolution import resolution
from mome.audit.scores import SplitScores
from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.progress import Progress, warn
from mome.config.audits import Attacks, Audit

_TRAINED_ON_RETAIN = ("core", "core_cotrained", "retrain", "retrain_matched")


def audit_split(
    scored: SplitScores,
    draw: Draw,
    settings: Audit,
    attacks: Attacks,
    seed: int,
    relearnt: Json | None = None,
) -> tuple[Json, Json]:
    """Return a summary that names no one, and the names of the identities that it counts."""
    core = scored.methods["core"]
    summary: Json = {
        "data": scored.data,
        "settings": settings.model_dump(),
        "controls": "held-out" if core.with_role("control").any() else "gallery",
        "exact": draw.exact,
        "unavailable": None,
        "not_relearnt": relearnt and relearnt["unavailable"],
    }
    audit, z, tested, named = None, dict[str, Floats](), dict[str, Json](), dict[str, Json]()
    try:
        audit = EmbeddingAudit(scored, draw, settings)
    except InputError as error:  # too few controls are no reason to lose the other tables
        if "not-finite" in error.codes:
            raise
        summary["unavailable"] = str(error)
        if not core.classifies:
            warn(f"The embedding audit cannot run: {error}", "no-embedding-audit")
    measured = relearning_metrics(relearnt, settings) if relearnt else {}
    summary["metrics"] = METRICS if measured else {}

    if audit:
        targets = scored.methods | scored.violations
        progress = Progress("auditing embeddings", len(targets))
        for name, model in targets.items():
            on_retain = name in scored.violations or name.partition("__")[0] in _TRAINED_ON_RETAIN
            z[name] = audit.z(model, from_original=not on_retain)
            progress.update(len(z))
        order, rate = audit.anonymous_order(z["core"]), settings.false_discovery_rate
        named = {name: named_findings(audit.pool, z[name][0], rate) for name in targets}
        for name, test in audit.test(z, order).items():
            counts = {key: len(named[name][key]) for key in ("flagged", "above_controls")}
            tested[name] = test | audit.effects(z[name]) | counts
        for model in (*scored.shadows, *scored.references):
            name = f"{model.path.parent.name}/{model.path.stem}"
            measured[name] = measured.get(name, {}) | audit.effects(audit.z(model))
        summary["pool"] = pool_counts(audit.pool, rate)
        # The report pools these over a row's seeds and splits.
        summary["z"] = {name: thousandths(z[name][:, order]).tolist() for name in scored.methods}

    summary["methods"] = {name: tested[name] for name in scored.methods if audit}
    summary["measured"] = measured
    embedding = {name: tested[name] | named[name] for name in tested}
    summary["violations"] = detection(scored, embedding, attacks, seed, exact=draw.exact)
    pool = audit.pool if audit and audit.exact else None
    summary["request_size"] = [] if core.classifies else resolution(scored, pool, z, settings)
    return summary, {"data": scored.data, "models": named}

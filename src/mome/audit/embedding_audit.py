"""The embedding audit of every model of a split, with the measurements of its own power."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np

from mome.audit.detection import detection
from mome.audit.embedding import findings, z_scores
from mome.audit.pool import AuditPool, Floats, pool_of
from mome.audit.relearning import METRICS, relearning_metrics
from mome.audit.resolution import resolution
from mome.audit.rules import verdicts_of
from mome.audit.scores import Scores, SplitScores
from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.progress import Progress, log
from mome.config.audits import Attacks, Audit

_NAMING = ("flagged", "above_controls", "z")
_P = {"embedding_p": {"title": "Embedding p", "better": None, "kind": "p"}}


def audit_split(
    scored: SplitScores,
    settings: Audit,
    seed: int,
    *,
    drawn: bool,
    attacks: Attacks | None = None,
    relearnt: Json | None = None,
) -> tuple[Json, Json]:
    """A summary that names no one, and the identities that it counts.

    `drawn` says that the forgotten people were drawn at random, not named in a request.
    """
    core = scored.methods["core"]
    held_out = bool(core.with_role("control").any())
    summary: Json = {
        "data": scored.data,
        "settings": settings.model_dump(),
        "controls": "held-out" if held_out else "gallery",
        "exact": held_out and drawn,
        "unavailable": None,
    }
    pool, z = None, {}
    try:
        pool = pool_of(scored)
    except InputError as error:  # too small a gallery is no reason to lose the other tables
        summary["unavailable"] = str(error)
        if not core.classifies:
            log.warning(f"The embedding audit cannot run: {error}")
    else:
        z = z_of(pool, scored.methods | scored.violations, scored.shadows, settings.score)
    found = {name: findings(pool, own, settings) for name, own in z.items()} if pool else {}

    summary["methods"] = {name: _anonymous(found[name]) for name in scored.methods if found}
    summary |= _judged(scored, summary["methods"], relearnt, settings)
    summary["violations"] = (
        detection(scored, found, settings, seed, attacks) if scored.shadows else []
    )
    summary["request_size"] = [] if core.classifies else resolution(scored, pool, z, settings)
    named = {name: {key: own[key] for key in _NAMING} for name, own in found.items()}
    return summary, {"data": scored.data, "models": named}


def _judged(scored: SplitScores, tested: Json, relearnt: Json | None, settings: Audit) -> Json:
    """Each model's verdict, and the numbers behind it."""
    measured = relearning_metrics(relearnt, settings) if relearnt else {}
    metrics = (_P if tested else {}) | (METRICS if measured else {})
    for name, own in tested.items():
        measured[name] = {"embedding_p": own["p_value"], **measured.get(name, {})}
    verdicts = verdicts_of(tested, measured) if tested else {}
    return {
        "metrics": metrics,
        "measured": measured,
        "verdicts": dict.fromkeys(scored.methods, "unknown") | verdicts,
        "not_relearnt": relearnt["unavailable"] if relearnt else "its stage needs `mome upgrade`.",
    }


def z_of(
    pool: AuditPool, targets: Mapping[str, Scores], shadows: Sequence[Scores], kind: str
) -> dict[str, Floats]:
    models = [*shadows, *targets.values()]
    progress, scores = Progress("ranking", len(models)), []
    known: dict[bytes, Floats] = {}  # the two Cores share an embedding, as do violator twins
    for model in models:
        rows, embedding = model.embedded()
        if (key := hashlib.sha256(embedding.data).digest()) not in known:
            known[key] = pool.scores(embedding.astype(np.float32), model.identity[rows], kind)
        scores.append(known[key])
        progress.update(len(scores))
    honest, own = scores[: len(shadows)], scores[len(shadows) :]
    return {name: z_scores(one, honest) for name, one in zip(targets, own, strict=True)}


def _anonymous(found: Json) -> Json:
    counts = {key: len(found[key]) for key in ("flagged", "above_controls")}
    return {key: value for key, value in found.items() if key not in _NAMING} | counts

"""Runs the embedding audit on files of embeddings, for `mome audit`."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from mome.audit.arrays import Arrays, read_arrays
from mome.audit.cosines import unit_vectors
from mome.audit.embedding import findings, z_scores
from mome.audit.pool import AuditPool
from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.progress import warn
from mome.config.audits import Audit
from mome.datasets.labels import JUNK
from mome.datasets.requests.reading import match_request


def audit_files(
    target: Path, shadows: Sequence[Path], request: Path, settings: Audit, column: str | None = None
) -> Json:
    """Audit the target. The files' rows may be in any order, and their widths may differ."""
    models = [read_arrays(path) for path in (target, *shadows)]
    for shadow in models[1:]:
        _require_same_images(models[0], shadow)
    for model in models:
        if not np.ptp(unit_vectors(model.embedding), axis=0).any():
            raise InputError(
                f"{model.file}: every embedding is the same. Embed the images again.",
                "constant-embeddings",
            )
    rows = {model.file: sorted(hash(row.tobytes()) for row in model.embedding) for model in models}
    for first, second in combinations(models, 2):
        if rows[first.file] == rows[second.file]:
            raise InputError(
                f"{first.file} and {second.file} hold the same embeddings. Each shadow must be "
                "a model of its own, trained under another seed.",
                "same-embeddings",
            )
    identity = models[0].identity
    if {JUNK, "0"} <= set(identity.tolist()):
        warn(
            "If identity 0 is Market-1501's distractors, leave them out: it is a control here.",
            "distractor-identity",
        )
    pool = AuditPool.of(identity, match_request(request, set(identity.tolist()), column))
    target_scores, *others = (
        pool.scores(model.embedding, model.identity, settings.score) for model in models
    )
    return {**findings(pool, z_scores(target_scores, others), settings), "shadows": len(others)}


def _require_same_images(target: Arrays, shadow: Arrays) -> None:
    shared = [
        n for n in ("sha256", "path") if all(getattr(a, n) is not None for a in (target, shadow))
    ]
    first, second = (
        Counter(
            zip(a.identity.tolist(), *(getattr(a, n).tolist() for n in shared[:1]), strict=True)
        )
        for a in (target, shadow)
    )
    if odd := (first - second) + (second - first):
        raise InputError(
            f"{target.file} and {shadow.file} cover different images ({odd.total()} are in only "
            f"one, as of identity {min(odd)[0]}). Embed the same images with every model.",
            "different-images",
        )

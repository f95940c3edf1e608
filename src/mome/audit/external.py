"""Runs the embedding audit on files of embeddings, for `mome audit`."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mome.audit.arrays import Arrays, read_arrays
from mome.audit.cosines import unit_vectors
from mome.audit.flagging import named_findings, pool_counts
from mome.audit.permutation import Sample, effect_size, permutation_test, smallest_p
from mome.audit.pool import AuditPool, Floats
from mome.audit.rules import LEVEL, NOTHING_FOUND, OVERSHOOTS, REMEMBERS, UNKNOWN, verdict_of
from mome.audit.separation import person_features, z_scores
from mome.base.errors import InputError
from mome.base.files import Json, digest_text
from mome.base.progress import warn
from mome.config.audits import Audit
from mome.datasets.labels import JUNK
from mome.datasets.requests.reading import match_request


def audit_files(
    target: Path,
    shadows: Sequence[Path],
    request: Path,
    settings: Audit,
    column: str | None = None,
    *,
    exact: bool = False,
) -> Json:
    """Audit the target. The files' rows may be in any order, and their widths may differ.

    `exact` says that one random draw gave both the request and the controls.
    """
    if len(shadows) < 2:
        raise InputError(
            f"too few shadows: the audit needs two or more, not {len(shadows)}.", "too-few-shadows"
        )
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
    features, photos = zip(
        *(_features(m, models, pool, settings, exact) for m in models), strict=True
    )
    # Each shadow is audited against the others, which shows what an honest model gives here.
    z, *honest = (
        z_scores(model, [[other for other in features[1:] if other is not model]], photos[0])
        for model in features
    )
    sample, rate = Sample(pool.forgotten, {"": [z[None]]}), settings.false_discovery_rate
    test = permutation_test([sample], settings.permutations, settings.seed)[""]
    smallest = smallest_p([pool.forgotten], settings.permutations)
    return {
        "verdict": verdict_of(test, exact=exact, smallest_p=smallest, unlearns=True),
        "exact": exact,
        **test,
        **effect_size("mean_z", z, pool.forgotten),
        "honest_mean_z": [effect_size("z", other, pool.forgotten)["z"] for other in honest],
        **pool_counts(pool, rate),
        "shadows": len(shadows),
        **named_findings(pool, z, rate),
    }


def _image_key(models: Sequence[Arrays]) -> str | None:
    """Return the array that identifies an image in all of these files, if they have one."""
    keys = (k for k in ("sha256", "path") if all(getattr(m, k) is not None for m in models))
    return next(keys, None)


def _features(
    model: Arrays, models: Sequence[Arrays], pool: AuditPool, settings: Audit, exact: bool
) -> tuple[Floats, NDArray[np.int64]]:
    """Return the features of each person, and the number of photos that they rest on."""
    rows, codes = pool.members(model.identity)
    if not exact:
        if key := _image_key(models):  # so that every file keeps the same photos
            order = np.argsort([digest_text(name) for name in getattr(model, key)[rows].tolist()])
            rows, codes = rows[order], codes[order]
        equal = pool.equal_counts(codes)
        rows, codes = rows[equal], codes[equal]
    return person_features(model.embedding[rows], codes, settings.score), np.bincount(codes)


def _require_same_images(target: Arrays, shadow: Arrays) -> None:
    keys = ["identity", *filter(None, [_image_key([target, shadow])])]
    first, second = (
        Counter(zip(*(getattr(arrays, key).tolist() for key in keys), strict=True))
        for arrays in (target, shadow)
    )
    if odd := (first - second) + (second - first):
        raise InputError(
            f"{target.file} and {shadow.file} cover different images ({odd.total()} are in only "
            f"one, as of identity {min(odd)[0]}). Embed the same images with every model.",
            "different-images",
        )


def describe(findings: Json) -> str:
    """Put the result of `audit_files` into sentences."""
    p, honest, fewest = findings["p_value"], findings["honest_mean_z"], findings["fewest_flaggable"]
    verdicts = {
        REMEMBERS: f"The model remembers the requested people (exact p = {p:.4f}).",
        OVERSHOOTS: f"The model overshoots (exact p = {findings['p_looser']:.4f}).",
        NOTHING_FOUND: f"The test found no memory of the requested people (exact p = {p:.4f}). It "
        "can miss a small leak, so this is not proof.",
        UNKNOWN: f"There is no verdict, because too few people were tested for p to reach {LEVEL}.",
    }
    lines = [verdicts[findings["verdict"]]]
    if not findings["exact"]:
        lines = [
            "There is no verdict: p is approximate, and can be far off, unless one random draw "
            "gave both the request and the controls. If it did, add --random-draw."
        ]
    lines.append(
        f"The effect is {findings['mean_z']:+.2f} standard deviations (95% interval "
        f"{findings['mean_z_low']:+.2f} to {findings['mean_z_high']:+.2f}); above 0, the model "
        f"sets the requested people apart. On the same people, the shadows have {min(honest):+.2f} "
        f"to {max(honest):+.2f}."
    )
    if findings["p_looser"] <= LEVEL:
        lines.append(
            "The model groups the requested people less tightly than the controls. Such an "
            "overshoot also marks them out to an attacker."
        )
    lines += [
        f"It tested {findings['forgotten']} requested identities against {findings['controls']} "
        f"controls, with {findings['shadows']} shadows, and left out {findings['single_image']} "
        "that have one image.",
        f"Flagged: {', '.join(findings['flagged']) or 'nobody'}. With this many controls, "
        + (f"no fewer than {fewest} can be." if fewest else "nobody can be."),
        f"Above every control: {', '.join(findings['above_controls']) or 'nobody'}. "
        f"By chance, {findings['expected_above_controls']:.1f} would be.",
    ]
    return "\n".join(lines)

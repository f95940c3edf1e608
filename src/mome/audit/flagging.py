"""Flags the forgotten people whose z-scores stand out from the controls'."""

import math

import numpy as np

from mome.audit.pool import AuditPool, Flags, Floats
from mome.base.files import Json


def identity_p_values(z: Floats, forgotten: Flags) -> Floats:
    """Return each forgotten identity's p-value, which is its rank among the controls."""
    controls = np.sort(z[~forgotten])
    as_large = len(controls) - np.searchsorted(controls, z[forgotten], "left")
    return (1 + as_large) / (1 + len(controls))


def benjamini_hochberg(p: Floats, rate: float) -> Flags:
    ascending = np.sort(p)
    passing = ascending[ascending <= rate * np.arange(1, len(p) + 1) / len(p) + 1e-12]
    return p <= passing.max(initial=-1)


def fewest_flaggable(forgotten: int, controls: int, rate: float) -> int | None:
    """Return the fewest people who can be flagged, since no p is under 1 / (1 + controls)."""
    fewest = max(1, math.ceil(forgotten / (rate * (1 + controls)) - 1e-9))
    return fewest if fewest <= forgotten else None


def pool_counts(pool: AuditPool, rate: float) -> Json:
    """Describe the pool, and what its size allows, without naming anyone."""
    forgotten, controls = int(pool.forgotten.sum()), int((~pool.forgotten).sum())
    return {
        "forgotten": forgotten,
        "controls": controls,
        "single_image": pool.single,
        "fewest_flaggable": fewest_flaggable(forgotten, controls, rate),
        "expected_above_controls": forgotten / (1 + controls),
    }


def named_findings(pool: AuditPool, z: Floats, rate: float) -> Json:
    """Name the people who are flagged or lie above every control, and give each one's z-score."""
    forgotten, names = pool.forgotten, pool.identities[pool.forgotten]
    return {
        "flagged": names[benjamini_hochberg(identity_p_values(z, forgotten), rate)].tolist(),
        "above_controls": names[z[forgotten] > z[~forgotten].max()].tolist(),
        "z": dict(zip(names.tolist(), z[forgotten].round(6).tolist(), strict=True)),
    }

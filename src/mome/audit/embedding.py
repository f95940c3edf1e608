"""A test of the embedding that ships: does a model group the forgotten people's images more
tightly than honest models do, and more so than it groups people whom nobody trained on?"""

import math
from collections.abc import Sequence

import numpy as np

from mome.audit.pool import AuditPool, Flags, Floats
from mome.base.errors import InputError
from mome.base.files import Json
from mome.config.audits import Audit
from mome.datasets.splits.roles import ceil_share
from mome.numerics.draws import generator
from mome.numerics.exact import mean, variance

_BLOCK = 4_000_000  # values held at once


def z_scores(target: Floats, shadows: Sequence[Floats]) -> Floats:
    """Large where the target groups an identity more tightly than the shadows do."""
    if len(shadows) < 2:
        raise InputError(
            f"too few shadows: the audit needs two or more, not {len(shadows)}.", "too-few-shadows"
        )
    variances = variance(np.stack(shadows), 0, correction=1)
    # A few shadows give a noisy variance, so each identity's is pulled towards the common one.
    # The floor is for shadows that all group everyone perfectly.
    spread = np.sqrt((variances + mean(variances)) / 2).clip(min=1e-6)
    return (mean(np.stack(shadows), 0) - target) / spread


def permutation_test(z: Floats, forgotten: Flags, settings: Audit) -> Json:
    """The mean sees a leak that is spread thin; the top few see one that is concentrated.

    `p_looser` is for the other side: that the forgotten are grouped less tightly than controls.
    """
    order = np.argsort(-z, kind="stable")
    descending, count = z[order], int(forgotten.sum())
    top = ceil_share(settings.top_share, count)

    def statistics(labels: Flags) -> Floats:
        chosen = np.broadcast_to(descending, labels.shape)[labels].reshape(-1, count)
        overall = mean(chosen, 1)
        return np.stack([overall, mean(chosen[:, :top], 1), -overall], axis=1)

    observed = statistics(forgotten[order][None])
    rng, reached = generator(settings.seed), np.zeros(3)
    block = max(1, _BLOCK // len(z))
    for start in range(0, settings.permutations, block):
        draws = np.tile(np.sort(forgotten), (min(block, settings.permutations - start), 1))
        reached += (statistics(rng.permuted(draws, axis=1)) >= observed - 1e-12).sum(axis=0)
    p_mean, p_top, p_looser = ((1 + reached) / (1 + settings.permutations)).tolist()
    p_value = min(1.0, 2 * min(p_mean, p_top))
    return {"p_value": p_value, "p_mean": p_mean, "p_top": p_top, "p_looser": p_looser}


def identity_p_values(z: Floats, forgotten: Flags) -> Floats:
    """For each forgotten identity, its place among the controls."""
    controls = np.sort(z[~forgotten])
    as_large = len(controls) - np.searchsorted(controls, z[forgotten], "left")
    return (1 + as_large) / (1 + len(controls))


def benjamini_hochberg(p: Floats, rate: float) -> Flags:
    ascending = np.sort(p)
    passing = ascending[ascending <= rate * np.arange(1, len(p) + 1) / len(p) + 1e-12]
    return p <= passing.max(initial=-1)


def fewest_flaggable(forgotten: int, controls: int, rate: float) -> int | None:
    """No identity's p is under 1 / (1 + controls), so flags come in groups of at least this."""
    fewest = max(1, math.ceil(forgotten / (rate * (1 + controls)) - 1e-9))
    return fewest if fewest <= forgotten else None


def findings(pool: AuditPool, z: Floats, settings: Audit) -> Json:
    """All that the audit says of one model. `flagged`, `above_controls` and `z` name people."""
    forgotten, rate = pool.forgotten, settings.false_discovery_rate
    names, controls = pool.identities[forgotten], int((~forgotten).sum())
    return {
        **permutation_test(z, forgotten, settings),
        "flagged": names[benjamini_hochberg(identity_p_values(z, forgotten), rate)].tolist(),
        "fewest_flaggable": fewest_flaggable(len(names), controls, rate),
        "above_controls": names[z[forgotten] > z[~forgotten].max()].tolist(),
        "expected_above_controls": len(names) / (1 + controls),
        "forgotten": len(names),
        "controls": controls,
        "single_image": pool.single,
        "mean_z": float(mean(z[forgotten]) - mean(z[~forgotten])),
        "z": dict(zip(names.tolist(), z[forgotten].round(6).tolist(), strict=True)),
    }

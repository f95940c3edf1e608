"""A test of the embedding that ships: does a model group the forgotten people's images more
tightly than honest models do, and more so than it groups people whom nobody trained on?"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mome.audit.cosines import cosine_rows
from mome.base.errors import InputError
from mome.base.files import Json
from mome.config.audits import Audit
from mome.config.data import FEWEST_CONTROLS
from mome.datasets.labels import DISTRACTOR, JUNK
from mome.deletion.split import ceil_share
from mome.numerics.draws import generator
from mome.numerics.exact import mean, variance
from mome.numerics.functions import log

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

LEVEL = 0.05
_STRANGERS = 10
_BLOCK = 4_000_000  # values held at once


@dataclass(frozen=True)
class Pool:
    """The identities under test, in order of name: the forgotten, and the controls."""

    identities: NDArray[np.str_]
    forgotten: Flags
    single: int  # identities left out for having one image

    @classmethod
    def of(cls, identity: NDArray[np.str_], forget: Collection[str]) -> "Pool":
        """`identity` has an entry per image. Whoever is not in `forget` is a control."""
        names, images = np.unique(identity, return_counts=True)
        forgotten = np.isin(names, list(forget))
        people = forgotten | ~np.isin(names, [JUNK, DISTRACTOR])
        usable = people & (images > 1)
        pool = cls(names[usable], forgotten[usable], int((people & ~usable).sum()))
        requested, controls = int(pool.forgotten.sum()), int((~pool.forgotten).sum())
        if not requested:
            raise InputError("no forgotten identity has two images, which the audit needs.")
        if controls < (needed := controls_needed(requested)):
            raise InputError(
                f"too few controls: {controls} identities outside the request have two images or "
                f"more, and auditing {requested} needs {needed}. Add people whom no model saw."
            )
        return pool

    def scores(
        self, embedding: NDArray[np.floating], identity: NDArray[np.str_], kind: str = "rank"
    ) -> Floats:
        """Per identity, the mean logarithm over its pairs of images: low if they lie close.

        No score reads who is forgotten, which is what keeps the permutation test exact.
        """
        ratios_of = {"rank": _ranks, "margin": _margins}[kind]
        inside = np.isin(identity, self.identities)
        vectors, codes = embedding[inside], np.searchsorted(self.identities, identity[inside])
        mates = [np.flatnonzero(codes == code) for code in range(len(self.identities))]
        ratios = []
        for row, cosines in enumerate(cosine_rows(vectors, vectors)):
            cosines[row] = -np.inf
            own = mates[codes[row]]
            ratios.append(ratios_of(cosines, own[own != row]))
        pairs = codes.repeat([len(one) for one in ratios])
        return np.bincount(pairs, log(np.concatenate(ratios))) / np.bincount(pairs)


def _ranks(cosines: NDArray[np.float32], mates: NDArray[np.int64]) -> Floats:
    """Of the identity's other images, in the whole pool. Ties share a rank."""
    own = cosines[mates]
    near = np.sort(cosines[cosines >= own.min()])
    below = np.searchsorted(near, own, "left") + np.searchsorted(near, own, "right")
    return len(near) - (below - 1) / 2


def _margins(cosines: NDArray[np.float32], mates: NDArray[np.int64]) -> Floats:
    """Their distance over the nearest strangers'. It still moves when every rank is perfect."""
    strangers = np.delete(cosines, mates)
    count = min(_STRANGERS, len(strangers) - 1)  # one of them is the image itself, at -inf
    nearest = math.fsum(np.partition(strangers, -count)[-count:]) / count
    distances = (1 - np.append(cosines[mates].astype(float), nearest)).clip(min=1e-6)
    return distances[:-1] / distances[-1]


def controls_needed(forgotten: int) -> int:
    """With fewer, no outcome whatever could give p at or under `LEVEL`."""
    controls = FEWEST_CONTROLS
    while 2 / math.comb(forgotten + controls, controls) > LEVEL:
        controls += 1
    return controls


def z_scores(target: Floats, shadows: Sequence[Floats]) -> Floats:
    """Large where the target groups an identity more tightly than the shadows do."""
    if len(shadows) < 2:
        raise InputError(f"too few shadows: the audit needs two or more, not {len(shadows)}.")
    variances = variance(np.stack(shadows), 0, correction=1)
    # A few shadows give a noisy variance, so each identity's is pulled towards the common one.
    # The floor is for shadows that all group everyone perfectly.
    spread = np.sqrt((variances + mean(variances)) / 2).clip(min=1e-6)
    return (mean(np.stack(shadows), 0) - target) / spread


def permutation_test(z: Floats, forgotten: Flags, settings: Audit) -> Json:
    """The mean sees a leak that is spread thin; the top few see one that is concentrated."""
    order = np.argsort(-z, kind="stable")
    descending, count = z[order], int(forgotten.sum())
    top = ceil_share(settings.top_share, count)

    def statistics(labels: Flags) -> Floats:
        chosen = np.broadcast_to(descending, labels.shape)[labels].reshape(-1, count)
        return np.stack([mean(chosen, 1), mean(chosen[:, :top], 1)], axis=1)

    observed = statistics(forgotten[order][None])
    rng, reached = generator(settings.seed), np.zeros(2)
    block = max(1, _BLOCK // len(z))
    for start in range(0, settings.permutations, block):
        draws = np.tile(np.sort(forgotten), (min(block, settings.permutations - start), 1))
        reached += (statistics(rng.permuted(draws, axis=1)) >= observed - 1e-12).sum(axis=0)
    p_mean, p_top = ((1 + reached) / (1 + settings.permutations)).tolist()
    return {"p_value": min(1.0, 2 * min(p_mean, p_top)), "p_mean": p_mean, "p_top": p_top}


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


def findings(pool: Pool, z: Floats, settings: Audit) -> Json:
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

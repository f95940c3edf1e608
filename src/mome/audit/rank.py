"""Computes Forgetting-Rank, which ranks a model's losses on the forgotten images among shadows.

`mid_ranks` is the formula, and `audit_ranks` builds the stage's summary from it. A family is a set
of models that differ only in their seeds: Core with its shadows, or Retrain with the references.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mome.audit.finite import require_finite
from mome.audit.rules import honest_ranks, t_quantile
from mome.audit.scores import Scores, SplitScores
from mome.base.errors import InputError
from mome.base.files import Json
from mome.config.variants import BASELINES
from mome.datasets.splits.planted import violation_of
from mome.numerics.exact import mean, total, variance
from mome.numerics.functions import normal_quantile, number

Floats = NDArray[np.float64]
Images = NDArray[np.bool_] | slice
"""A selection of the forgotten images."""

_ALL = slice(None)


def mid_ranks(target: Floats, shadows: Floats, unseen: NDArray[np.bool_] | None = None) -> Floats:
    """Return each image's rank in (0, 1), which is low if the target knows the image best.

    `shadows` has the shape (model, image). `unseen` has the same shape, and says which shadows did
    not train on which image; by default none did. An image with fewer than two such shadows gets
    NaN.
    """
    if len(shadows) < 2:
        raise InputError(
            f"Forgetting-Rank needs two shadows or more, not {len(shadows)}.", "too-few-shadows"
        )
    require_finite(np.vstack([target, shadows]), "the losses on the forgotten images")
    unseen = np.ones(shadows.shape, bool) if unseen is None else unseen
    below = (((shadows < target) + 0.5 * (shadows == target)) * unseen).sum(axis=0)
    count = unseen.sum(axis=0)
    return np.where(count >= 2, (below + 0.5) / (count + 1), np.nan)


def _mean_rank(ranks: Floats) -> float:
    return float(mean(ranks[np.isfinite(ranks)]))


def forgetting_rank(
    target: Floats, shadows: Floats, unseen: NDArray[np.bool_] | None = None
) -> float:
    """Return the mean rank of the forgotten images, which is the paper's Forgetting-Rank."""
    return _mean_rank(mid_ranks(target, shadows, unseen))


def rank_interval(ranks: Floats, model: Scores) -> list[float] | None:
    """Return a 95% interval for the mean of the ranks, with the error clustered by identity."""
    ranked = np.isfinite(ranks)
    clusters = np.unique(model.cluster[model.with_role("forget")][ranked], return_inverse=True)[1]
    centre = _mean_rank(ranks)
    if (count := len(sums := np.bincount(clusters, ranks[ranked] - centre))) < 2:
        return None
    error = float(np.sqrt(total(sums * sums) * count / (count - 1))) / len(clusters)
    return [centre + sign * t_quantile(count - 1) * error for sign in (-1, 1)]


def floor(shadows: int) -> float:
    """Return the rank of a model whose loss is below every shadow's on every image."""
    return 0.5 / (shadows + 1)


def leave_one_out(family: Floats) -> list[float]:
    """Rank each model among the others. The ranks average 1/2, so only their spread informs."""
    return [_mean_rank(ranks) for ranks in _ranks_within(family)]


def _ranks_within(family: Floats) -> list[Floats]:
    return [mid_ranks(losses, np.delete(family, i, axis=0)) for i, losses in enumerate(family)]


def identity_z(ranks: Floats, identities: NDArray, models: int) -> Floats:
    """Return how far each identity's mean rank lies below 1/2, as a z-score, in order of name."""
    codes = np.unique(identities, return_inverse=True)[1]
    images = np.bincount(codes)
    means = np.bincount(codes, ranks) / images
    return (0.5 - means) * np.sqrt(images) / np.sqrt((models**2 - 1) / (12 * models**2))


def forget_losses(models: Sequence[Scores]) -> Floats:
    return np.stack([model.label_loss[model.with_role("forget")] for model in models])


def cell_summary(ranks: Sequence[Floats], identities: NDArray, models: int) -> Json:
    """Summarise the z-scores of all cells. A cell is one model's ranks on one identity."""
    z = np.stack([identity_z(values, identities, models) for values in ranks])
    threshold = -float(normal_quantile(number(0.025 / z.shape[1])))
    return {
        "cells": z.size,
        "mean": float(mean(z)),
        "sd": float(np.sqrt(variance(z))),
        "p99": float(np.quantile(z, 0.99)),
        "max": float(z.max()),
        "threshold": threshold,
        "above": int((z > threshold).sum()),
    }


@dataclass(frozen=True)
class ShadowLosses:
    """The shadows' losses on the forgotten images, and which images each shadow never saw."""

    losses: Floats
    unseen: NDArray[np.bool_]

    @classmethod
    def of(cls, scored: SplitScores) -> "ShadowLosses | None":
        if not (models := scored.shadows or scored.redrawn):
            return None
        losses = forget_losses(models)
        if scored.shadows:
            return cls(losses, np.ones(losses.shape, bool))
        forgotten = models[0].identity[models[0].with_role("forget")]
        return cls(losses, np.stack([~np.isin(forgotten, m.header["trained"]) for m in models]))

    def ranks(self, model: Scores) -> Floats:
        return mid_ranks(forget_losses([model])[0], self.losses, self.unseen)

    def rank(self, model: Scores) -> float:
        return _mean_rank(self.ranks(model))

    @property
    def floor(self) -> float:
        counts = self.unseen.sum(axis=0)
        return _mean_rank(np.array([floor(count) for count in counts[counts >= 2]]))

    def leave_one_out(self, core: Scores, images: Images = _ALL) -> list[float]:
        """Rank Core, and then each shadow that shares a deleted class with two other models."""
        losses = np.vstack([forget_losses([core]), self.losses])[:, images]
        unseen, means = np.vstack([np.ones(losses.shape[1], bool), self.unseen[:, images]]), []
        for index, deleted in enumerate(unseen):
            others = np.arange(len(losses)) != index
            ranks = mid_ranks(losses[index], losses[others], unseen[others])[deleted]
            means += [_mean_rank(ranks)] if np.isfinite(ranks).any() else []
        return means


def retrain_losses(scored: SplitScores) -> Floats:
    """Return the losses of Retrain and of as many references as there are shadows."""
    others = scored.references[: len(scored.shadows or scored.redrawn) or None]
    return forget_losses([scored.methods["retrain"], *others])


def honest_range(scored: SplitScores) -> list[float] | None:
    if not (shadows := ShadowLosses.of(scored)):
        return None
    cores = shadows.leave_one_out(scored.methods["core"])
    return range_of(cores, leave_one_out(retrain_losses(scored)), shadows.floor)


def range_of(cores: list[float], retrains: list[float], lowest: float) -> list[float] | None:
    """Return the range of honest ranks. It ignores Core's rank, which a leak would move."""
    return honest_ranks([(cores[1:], lowest), (retrains, floor(len(retrains) - 1))])


def _cells(scored: SplitScores, retrains: Floats) -> list[Json]:
    core = scored.methods["core"]
    identities = core.identity[core.with_role("forget")]

    def among(family: Floats) -> Json:
        return cell_summary(_ranks_within(family), identities, len(family))

    def against_shadows(model: Scores) -> Json:
        ranks = mid_ranks(forget_losses([model])[0], shadows)
        return cell_summary([ranks], identities, len(shadows) + 1)

    cells = [{"of": "retrain", **among(retrains)}]
    if not scored.shadows:  # z needs every image to be ranked among the same number of models
        return cells
    shadows = forget_losses(scored.shadows)
    cells.append({"of": "core", **among(np.vstack([forget_losses([core]), shadows]))})
    if "full" in scored.methods:
        cells.append({"of": "full", **against_shadows(scored.methods["full"])})
    for name in sorted(scored.violations, key=violation_of):
        percent, hidden = violation_of(name)
        violator = {"of": "violation", "percent": percent, "hidden": hidden}
        cells.append(violator | against_shadows(scored.violations[name]))
    return cells


def _density(ranks: Floats, others: int) -> list[float]:
    """Return the share of the images at each level that a rank among `others` models can take."""
    counts = np.histogram(ranks[np.isfinite(ranks)], others + 1, (0, 1))[0]
    return (counts / counts.sum()).round(6).tolist()


def user_methods(scored: SplitScores) -> list[str]:
    """Return the rows of the user's own methods, which the figures draw beside Core."""
    rows = (name for name, model in scored.methods.items() if model.path.parent.name == "baselines")
    custom = (name for name in rows if name.partition("__")[0] not in BASELINES)
    return [name for name in custom if "__seed_" not in name]


def audit_ranks(scored: SplitScores) -> Json:
    """Compute Forgetting-Rank for one split. The result names and depicts no one."""
    methods, retrains = scored.methods, retrain_losses(scored)
    summary: Json = {
        "data": scored.data,
        "families": {"retrain": leave_one_out(retrains)},
        "core_against_retrains": forgetting_rank(forget_losses([methods["core"]])[0], retrains),
        "retrains_floor": floor(len(retrains)),
        "cells": _cells(scored, retrains),
    }
    if not (shadows := ShadowLosses.of(scored)):
        return summary
    size = int(shadows.unseen.sum(axis=0).max())
    if size < 2:
        raise InputError(
            "shadows.redrawn: no deleted class was deleted by two shadows as well, so nothing can "
            "be ranked. List more seeds.",
            "too-few-shadows",
        )
    ranks = {name: shadows.ranks(model) for name, model in methods.items()}
    drawn = [name for name in ("core", "full", *user_methods(scored)) if name in methods]
    summary["families"]["core"] = shadows.leave_one_out(methods["core"])
    return summary | {
        "floor": shadows.floor,
        "honest": honest_range(scored),
        "against_shadows": {name: _mean_rank(ranks[name]) for name in methods},
        "intervals": {name: rank_interval(ranks[name], methods[name]) for name in methods},
        "densities": {
            "retrain": _density(_ranks_within(retrains)[0], len(retrains) - 1),
            **{name: _density(ranks[name], size) for name in drawn},
        },
    }

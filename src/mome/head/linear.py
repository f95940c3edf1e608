"""This linear head can forget rows, and records how much of its budget each removal spends."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cho_factor, cho_solve

from mome.base.errors import InputError, Problem, Problems, format_list
from mome.base.files import Json
from mome.config.head import HeadSettings
from mome.datasets.names import Known, normalise
from mome.head.noise import draw_noise
from mome.head.objective import (
    Floats,
    LabelledRows,
    conjugate_gradients,
    minimise,
    preconditioner_of,
)

KEPT_VALUES = 2**25  # a head keeps up to 268 MB of Hessians; a larger one solves without them
_STALE = 0.01  # the share of rows that may go before the Hessians are computed afresh
_SAME_FEATURES = 1e-11  # fp32 rounding moves the cosine between two runs on a photo this much
_ROUNDING = 1e-14  # the error allowed in a measured residual, relative to the terms that it sums


@dataclass(frozen=True)
class RemovalRecord:
    """This records one request in the head's history. It names nobody."""

    request: int  # 0 is the first fit
    rows: int  # how many were removed
    columns: int  # how many classes were dropped
    bound: float  # an upper bound on what this request's step added to the residual
    residual: float  # the gradient's norm afterwards
    spent: float
    left: float
    retrained: bool  # with fresh noise, since `bound` did not fit in what was left


class FitState(NamedTuple):
    """These arrays are the result of a fit. All but the Hessians are width x columns."""

    weights: Floats
    noise: Floats
    gradient: Floats  # of the perturbed objective, at `weights`
    # The rest is for speed, and never stored: earlier weights would give a removed row away.
    anchor: Floats  # the weights at which the Hessians were taken
    hessians: Floats  # empty if they would be too large, or have not been needed yet
    drift: int  # rows removed since then

    @classmethod
    def without_hessians(cls, weights: Floats, noise: Floats, gradient: Floats) -> "FitState":
        return cls(weights, noise, gradient, weights, np.empty((0, 0, 0)), 0)


class Classifier(NamedTuple):
    """This is the part of a head that may be shared."""

    classes: list[str]
    weights: Floats

    def predict(self, features: ArrayLike) -> NDArray[np.str_]:
        if (rows := unit_rows(features)).shape[1] != len(self.weights):
            raise InputError(
                f"the head takes {len(self.weights)} features, not {rows.shape[1]}.", "wrong-shape"
            )
        return np.array(self.classes)[(rows @ self.weights).argmax(1)]


@dataclass
class Head:
    """Only `classes` and `weights` may be shared. The rest holds the rows and the secret noise."""

    settings: HeadSettings
    classes: list[str]
    data: LabelledRows
    about: dict[str, NDArray]  # each row's `identity`, `row`, `path`, `sha256` and `learnt`
    fitted: FitState
    model: str | None = None  # the digest of what made the features
    history: list[RemovalRecord] = field(default_factory=list)

    @classmethod
    def fit(
        cls,
        features: ArrayLike,
        identities: Sequence[Any] | NDArray,
        labels: Sequence[Any] | NDArray | None = None,
        settings: HeadSettings | None = None,
        *,
        paths: Sequence[str] | NDArray | None = None,
        learnt: ArrayLike | None = None,
        model: str | None = None,
        digests: Sequence[str] | NDArray | None = None,
    ) -> "Head":
        """Fit a head whose classes are the `labels`, or else the identities.

        `learnt` marks the rows that the features' model trained on, which cannot be removed.
        Rows with equal `digests` are copies of one photo, and are removed together.
        """
        count = len(features := unit_rows(features))
        settings = (settings or HeadSettings()).for_rows(count)
        about = {
            "identity": _names(identities),
            "row": np.arange(count),
            "path": np.full(count, "") if paths is None else np.array(paths, str),
            "sha256": np.full(count, "") if digests is None else np.array(digests, str),
            "learnt": np.zeros(count, bool) if learnt is None else np.array(learnt, bool),
        }
        classes, columns = np.unique(
            about["identity"] if labels is None else _names(labels), return_inverse=True
        )
        if any(len(values) != count for values in (columns, *about.values())):
            raise InputError(f"{count} rows of features need {count} of each label.", "wrong-shape")
        if len(classes) < 2:
            raise InputError(
                f"a head needs two classes, and has only {classes[0]}.", "too-few-classes"
            )
        data = LabelledRows(settings.loss, features, columns.astype(np.int64))
        fitted, spent = _train(data, len(classes), settings, fit=0)
        head = cls(settings, classes.tolist(), data, about, fitted, model)
        head._record(0, 0, spent, spent, retrained=False)
        return head

    @property
    def weights(self) -> Floats:
        """The weights are width x classes, and apply to features of unit length."""
        return self.fitted.weights

    def predict(self, features: ArrayLike) -> NDArray[np.str_]:
        return Classifier(self.classes, self.weights).predict(features)

    def status(self) -> Json:
        last, settings = self.history[-1], self.settings
        return {
            "rows": len(self.data),
            "classes": len(self.classes),
            "width": len(self.weights),
            "spent": last.spent,
            "budget": settings.budget,
            "left": last.left,
            "retrains": sum(entry.retrained for entry in self.history),
            **settings.model_dump(exclude={"seed"}),
            "seeded": settings.seed is not None,
            "model": self.model,
            "ledger": [asdict(entry) for entry in self.history],
        }

    def remove(
        self, identities: Iterable[Any] = (), rows: Iterable[int] = (), paths: Iterable[str] = ()
    ) -> RemovalRecord:
        """Remove these as one request. If that fails, the head does not change.

        `rows` count from 0 in the features that the head was first fitted on.
        """
        gone = self._with_copies(self._select_rows(identities, rows, paths))
        kept = np.bincount(self.data.columns[~gone], minlength=len(self.classes)) > 0
        if kept.sum() < 2:
            raise InputError(
                "fewer than two classes would be left. Delete the head.", "too-few-classes"
            )
        renumbered = np.where(kept, np.cumsum(kept) - 1, -1)[self.data.columns]
        data, settings = LabelledRows(self.data.loss, self.data.features, renumbered), self.settings

        before = self.fitted if kept.all() else _keep_columns(self.fitted, kept, settings.loss)
        fitted = _newton_step(before, data, gone, settings.l2)
        # Each step's change to the gradient is measured, so their sum is a true upper bound.
        bound = _norm(fitted.gradient - before.gradient) + _rounding_allowance(
            fitted, len(data), settings.l2
        )
        spent = self.history[-1].spent + bound
        if retrained := not spent <= settings.budget:
            fitted, spent = _train(data.take(~gone), int(kept.sum()), settings, len(self.history))

        self.classes = [name for name, stays in zip(self.classes, kept, strict=True) if stays]
        self.fitted, self.data = fitted, data
        self._drop(gone)
        return self._record(int(gone.sum()), int((~kept).sum()), bound, spent, retrained=retrained)

    def _select_rows(
        self, identities: Iterable[Any], rows: Iterable[int], paths: Iterable[str]
    ) -> NDArray[np.bool_]:
        asked: dict[str, list] = {
            "identity": [normalise(str(name)) for name in as_list(identities)],
            "row": as_list(rows),
            "path": as_list(paths),
        }
        if any(type(row) is not int for row in asked["row"]):
            raise InputError(
                "rows are whole numbers. Turn a mask into them with numpy.flatnonzero.",
                "rows-not-numbers",
            )
        gone, problems = np.zeros(len(self.data), bool), []
        for key, wanted in ((key, wanted) for key, wanted in asked.items() if wanted):
            values = self.about[key]
            matching = np.isin(values, wanted) & (values != "" if key == "path" else True)
            present = set(values[matching].tolist())
            for value in (value for value in wanted if value not in present):
                hint = Known(set(values.tolist())).hint(value) if key == "identity" else ""
                message = f"{key} {value!r} is unknown, or was already removed.{hint}"
                problems.append(Problem(message, "not-in-head"))
            gone |= matching
        if problems:
            raise Problems(problems)
        if not gone.any():
            raise InputError(
                "say what to remove: --request, --row or --paths.", "nothing-to-remove"
            )
        if learnt := sorted(set(self.about["identity"][gone & self.about["learnt"]].tolist())):
            raise InputError(
                f"the Core that made these features trained on {format_list(learnt)}, so no change "
                "to the head can certify their removal. Put them in the study's request, build a "
                "new Core, and fit a new head.",
                "core-trained-on-them",
            )
        return gone

    def _with_copies(self, gone: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Add each photo's copies. A head from 0.2.0 has no digests, so its features are used."""
        digests, features = self.about["sha256"], self.data.features
        if (digests != "").any():
            return gone | (np.isin(digests, digests[gone]) & (digests != ""))
        copies = gone.copy()
        for row in np.flatnonzero(gone & (self.about["path"] != "")):
            copies |= features @ features[row] > 1 - _SAME_FEATURES
        return copies

    def _drop(self, gone: NDArray[np.bool_]) -> None:
        """Move the last rows into the gaps, which avoids copying all the features."""
        count = int((~gone).sum())
        gaps, last = np.flatnonzero(gone[:count]), count + np.flatnonzero(~gone[count:])
        for array in (self.data.features, self.data.columns, *self.about.values()):
            array[gaps] = array[last]
            array[count:] = np.zeros((), array.dtype)
        self.data = self.data.take(slice(count))
        self.about = {key: values[:count] for key, values in self.about.items()}

    def _record(
        self, rows: int, columns: int, bound: float, spent: float, *, retrained: bool
    ) -> RemovalRecord:
        residual, left = _norm(self.fitted.gradient), self.settings.budget - spent
        entry = RemovalRecord(
            len(self.history), rows, columns, bound, residual, spent, left, retrained
        )
        self.history.append(entry)
        return entry


def as_list(values: Any) -> list[Any]:
    """Return one value or several as a list of plain Python values."""
    many = isinstance(values, Iterable) and not isinstance(values, str)
    return [v.item() if isinstance(v, np.generic) else v for v in (values if many else [values])]


def unit_rows(features: ArrayLike) -> Floats:
    """Return a copy with each row scaled to unit length, which the guarantee requires."""
    rows = np.array(features, np.float64, order="C")
    if rows.ndim != 2 or not rows.size:
        raise InputError(
            f"features need a row per image, not the shape {rows.shape}.", "wrong-shape"
        )
    if len(bad := np.flatnonzero(~np.isfinite(rows).all(axis=1))):
        raise InputError(f"{len(bad)} rows are not finite, first row {bad[0]}.", "not-finite")
    peaks = np.maximum(rows.max(axis=1), -rows.min(axis=1))[:, None]
    rows /= np.where(peaks > 0, peaks, 1)  # so that squaring cannot overflow
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=1)[:, None]
    return rows


def _names(values: Sequence[Any] | NDArray) -> NDArray[np.str_]:
    distinct, places = np.unique(np.asarray(values).astype(str), return_inverse=True)
    return np.array([normalise(name) for name in distinct.tolist()], str)[places]


def _norm(gradient: Floats) -> float:
    """Return the norm of all the columns as one vector, because they share one budget."""
    return float(np.linalg.norm(gradient))


def _rounding_allowance(fitted: FitState, rows: int, l2: float) -> float:
    size = _norm(fitted.weights)
    return _ROUNDING * (
        rows * (fitted.weights.shape[1] ** 0.5 + (1 + l2) * size) + _norm(fitted.noise)
    )


def _train(
    data: LabelledRows, columns: int, settings: HeadSettings, fit: int
) -> tuple[FitState, float]:
    """Train from zero with fresh noise. Also return the budget that the residual spends."""
    width = data.features.shape[1]
    noise = draw_noise((width, columns), settings.sigma or 0, settings.seed, fit)
    weights, gradient = minimise(data, settings.l2, noise)
    fitted = FitState.without_hessians(weights, noise, gradient)
    if (
        not (spent := _norm(gradient) + _rounding_allowance(fitted, len(data), settings.l2))
        <= settings.budget
    ):
        converged = spent < 1e-8 * len(data)
        raise InputError(
            f"the budget, {settings.budget:.3g}, cannot be met: training itself leaves a residual "
            f"of {spent:.3g}. Fit the head with a larger {'sigma' if converged else 'l2'}.",
            "budget-too-small",
        )
    return fitted, spent


def _keep_columns(fitted: FitState, kept: NDArray[np.bool_], loss: str) -> FitState:
    shared = loss == "ridge" or not len(fitted.hessians)
    weights, noise, gradient, anchor = (array[:, kept] for array in fitted[:4])
    hessians = fitted.hessians if shared else fitted.hessians[kept]
    return FitState(weights, noise, gradient, anchor, hessians, fitted.drift)


def _newton_step(
    before: FitState, data: LabelledRows, gone: NDArray[np.bool_], l2: float
) -> FitState:
    """Take the Newton step, and measure the true gradient over the rows that stay."""
    removed, weights = data.take(gone), before.weights
    penalty, anchor, drift = l2 * (len(data) - len(removed)), before.anchor, before.drift
    share = removed.gradient(weights, l2)  # with their part of the penalty, which is easy to miss
    logistic, hessians = data.loss == "logistic", before.hessians
    small = len(weights) * (weights.size if logistic else len(weights)) <= KEPT_VALUES
    # Forming the Hessians costs more than one solve without them, so wait for a second removal.
    if small and (logistic and drift > _STALE * len(data) if len(hessians) else drift):
        hessians, anchor, drift = data.hessians(weights), weights, 0
    if not len(hessians):
        curvatures = data.curvatures(weights) * ~gone[:, None]
        precondition = preconditioner_of(data.features, penalty)(curvatures)
        step = conjugate_gradients(data.features, curvatures, penalty, share, 1e-12, precondition)
    else:
        hessians = hessians - removed.hessians(anchor)
        step = _solve(hessians, penalty, share)
    weights = weights + step
    gradient = data.gradient(weights, l2) - removed.gradient(weights, l2) + before.noise
    return FitState(weights, before.noise, gradient, anchor, hessians, drift + len(removed))


def _solve(hessians: Floats, penalty: float, target: Floats) -> Floats:
    """Solve with one Hessian for each column, or with one that all columns share."""
    parts = []
    for hessian, columns in zip(hessians, np.hsplit(target, len(hessians)), strict=True):
        penalised = hessian.copy()
        penalised.flat[:: len(hessian) + 1] += penalty
        try:
            factor = cho_factor(penalised.T, lower=True, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError:  # l2 is lost in rounding; the residual forces a retrain
            return np.zeros_like(target)
        parts.append(cho_solve(factor, columns, check_finite=False))
    return np.hstack(parts)

"""A linear head that can forget rows, and the ledger of what that has cost."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cho_factor, cho_solve

from mome.base.errors import InputError, Problems, format_list
from mome.base.files import Json
from mome.config.head import HeadSettings
from mome.datasets.names import Known, normalise
from mome.head.noise import draw_noise
from mome.head.objective import Floats, Rows, conjugate_gradients, minimise, preconditioner_of

KEPT_VALUES = 2**25  # of Hessians, 268 MB; a larger head solves without them
_STALE = 0.01  # the share of rows that may go before the Hessians are computed afresh
_SAME_FEATURES = 1e-11  # of the cosine: what fp32 rounding leaves between two runs on one photo
_ROUNDING = 1e-14  # allowed for in a measured residual, relative to the terms that it sums


@dataclass(frozen=True)
class RemovalRecord:
    """One line of the ledger. It names nobody."""

    request: int  # 0 is the first fit
    rows: int  # removed
    columns: int  # dropped
    bound: float  # on what this request's step added to the residual
    residual: float  # the gradient's norm afterwards
    spent: float
    left: float
    retrained: bool  # with fresh noise, since `bound` did not fit in what was left


class Fitted(NamedTuple):
    """Each is width x columns, but for the Hessians."""

    weights: Floats
    noise: Floats
    gradient: Floats  # of the perturbed objective, at `weights`
    # The rest is for speed, and never stored: earlier weights would give a removed row away.
    anchor: Floats  # the weights at which the Hessians were taken
    hessians: Floats  # or none, where they would be too large or have not been needed
    drift: int  # rows removed since then

    @classmethod
    def without_hessians(cls, weights: Floats, noise: Floats, gradient: Floats) -> "Fitted":
        return cls(weights, noise, gradient, weights, np.empty((0, 0, 0)), 0)


class Classifier(NamedTuple):
    """The part of a head that may be shared."""

    classes: list[str]
    weights: Floats

    def predict(self, features: ArrayLike) -> NDArray[np.str_]:
        if (rows := unit_rows(features)).shape[1] != len(self.weights):
            raise InputError(f"the head takes {len(self.weights)} features, not {rows.shape[1]}.")
        return np.array(self.classes)[(rows @ self.weights).argmax(1)]


@dataclass
class Head:
    """Only `classes` and `weights` may be shared. The rest holds the rows and the secret noise."""

    settings: HeadSettings
    classes: list[str]
    data: Rows
    about: dict[str, NDArray]  # each row's `identity`, `row`, `path`, `sha256` and `learnt`
    fitted: Fitted
    model: str | None = None  # the digest of what made the features
    ledger: list[RemovalRecord] = field(default_factory=list)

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
        """Classes are the `labels`, or else the identities.

        `learnt` marks the rows that the features' own model trained on, which cannot be removed.
        Rows with equal `digests` are copies of one photo, and go together.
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
            raise InputError(f"there are {count} rows of features, so give {count} of each label.")
        if len(classes) < 2:
            raise InputError(f"a head needs two classes or more, and there is only {classes[0]}.")
        data = Rows(settings.loss, features, columns.astype(np.int64))
        fitted, spent = _trained(data, len(classes), settings, fit=0)
        head = cls(settings, classes.tolist(), data, about, fitted, model)
        head._note(0, 0, spent, spent, retrained=False)
        return head

    @property
    def weights(self) -> Floats:
        """Width x classes. They apply to features of unit length."""
        return self.fitted.weights

    def predict(self, features: ArrayLike) -> NDArray[np.str_]:
        return Classifier(self.classes, self.weights).predict(features)

    def status(self) -> Json:
        last, settings = self.ledger[-1], self.settings
        return {
            "rows": len(self.data),
            "classes": len(self.classes),
            "width": len(self.weights),
            "spent": last.spent,
            "budget": settings.budget,
            "left": last.left,
            "retrains": sum(entry.retrained for entry in self.ledger),
            **settings.model_dump(exclude={"seed"}),
            "seeded": settings.seed is not None,
            "model": self.model,
            "ledger": [asdict(entry) for entry in self.ledger],
        }

    def remove(
        self, identities: Iterable[Any] = (), rows: Iterable[int] = (), paths: Iterable[str] = ()
    ) -> RemovalRecord:
        """One request. `rows` count from 0 in the features as first given.

        If it fails, the head is as it was.
        """
        gone = self._with_copies(self._chosen(identities, rows, paths))
        kept = np.bincount(self.data.columns[~gone], minlength=len(self.classes)) > 0
        if kept.sum() < 2:
            raise InputError("that would leave fewer than two classes. Delete the head instead.")
        renumbered = np.where(kept, np.cumsum(kept) - 1, -1)[self.data.columns]
        data, settings = Rows(self.data.loss, self.data.features, renumbered), self.settings

        before = self.fitted if kept.all() else _narrowed(self.fitted, kept, settings.loss)
        fitted = _stepped(before, data, gone, settings.l2)
        # The step's own change to the gradient is measured, so the sum of these is a true bound.
        bound = _norm(fitted.gradient - before.gradient) + _slack(fitted, len(data), settings.l2)
        spent = self.ledger[-1].spent + bound
        if retrained := not spent <= settings.budget:
            fitted, spent = _trained(data.take(~gone), int(kept.sum()), settings, len(self.ledger))

        self.classes = [name for name, stays in zip(self.classes, kept, strict=True) if stays]
        self.fitted, self.data = fitted, data
        self._drop(gone)
        return self._note(int(gone.sum()), int((~kept).sum()), bound, spent, retrained=retrained)

    def _chosen(
        self, identities: Iterable[Any], rows: Iterable[int], paths: Iterable[str]
    ) -> NDArray[np.bool_]:
        asked: dict[str, list] = {
            "identity": [normalise(str(name)) for name in listed(identities)],
            "row": listed(rows),
            "path": listed(paths),
        }
        if any(type(row) is not int for row in asked["row"]):
            raise InputError(
                "rows are whole numbers. Turn a mask into them with numpy.flatnonzero."
            )
        gone, problems = np.zeros(len(self.data), bool), []
        for key, wanted in ((key, wanted) for key, wanted in asked.items() if wanted):
            own = np.isin(self.about[key], wanted) & (
                self.about[key] != "" if key == "path" else True
            )
            found = set(self.about[key][own].tolist())
            for value in (value for value in wanted if value not in found):
                hint = Known(set(self.about[key].tolist())).hint(value) if key == "identity" else ""
                problems.append(f"{key} {value!r} is unknown, or was already removed.{hint}")
            gone |= own
        if problems:
            raise Problems(problems)
        if not gone.any():
            raise InputError("name an identity, a row or a path to remove.")
        if learnt := sorted(set(self.about["identity"][gone & self.about["learnt"]].tolist())):
            raise InputError(
                f"the Core that made these features trained on {format_list(learnt)}, so no change to the "
                "head can certify their removal. Put them in the study's request, build a new "
                "Core, and fit a new head."
            )
        return gone

    def _with_copies(self, gone: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """A head of release 0.2.0 has no digests, but a photo's copy has its features too."""
        digests, features = self.about["sha256"], self.data.features
        if (digests != "").any():
            return gone | (np.isin(digests, digests[gone]) & (digests != ""))
        copies = gone.copy()
        for row in np.flatnonzero(gone & (self.about["path"] != "")):
            copies |= features @ features[row] > 1 - _SAME_FEATURES
        return copies

    def _drop(self, gone: NDArray[np.bool_]) -> None:
        """The last rows fill the gaps, which spares a copy of all the features."""
        count = int((~gone).sum())
        gaps, last = np.flatnonzero(gone[:count]), count + np.flatnonzero(~gone[count:])
        for array in (self.data.features, self.data.columns, *self.about.values()):
            array[gaps] = array[last]
            array[count:] = np.zeros((), array.dtype)
        self.data = self.data.take(slice(count))
        self.about = {key: values[:count] for key, values in self.about.items()}

    def _note(
        self, rows: int, columns: int, bound: float, spent: float, *, retrained: bool
    ) -> RemovalRecord:
        residual, left = _norm(self.fitted.gradient), self.settings.budget - spent
        entry = RemovalRecord(
            len(self.ledger), rows, columns, bound, residual, spent, left, retrained
        )
        self.ledger.append(entry)
        return entry


def listed(values: Any) -> list[Any]:
    """One value stands for a list of it. NumPy's scalars become Python's."""
    many = isinstance(values, Iterable) and not isinstance(values, str)
    return [v.item() if isinstance(v, np.generic) else v for v in (values if many else [values])]


def unit_rows(features: ArrayLike) -> Floats:
    """A copy. The guarantee needs norms of at most 1, and this reads no other row."""
    rows = np.array(features, np.float64, order="C")
    if rows.ndim != 2 or not rows.size:
        raise InputError(f"features must have a row per image, not the shape {rows.shape}.")
    if len(bad := np.flatnonzero(~np.isfinite(rows).all(axis=1))):
        raise InputError(f"{len(bad)} rows of features are not finite, first row {bad[0]}.")
    peaks = np.maximum(rows.max(axis=1), -rows.min(axis=1))[:, None]
    rows /= np.where(peaks > 0, peaks, 1)  # so that squaring cannot overflow
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=1)[:, None]
    return rows


def _names(values: Sequence[Any] | NDArray) -> NDArray[np.str_]:
    distinct, places = np.unique(np.asarray(values).astype(str), return_inverse=True)
    return np.array([normalise(name) for name in distinct.tolist()], str)[places]


def _norm(gradient: Floats) -> float:
    """Over all the columns as one vector: they share one budget."""
    return float(np.linalg.norm(gradient))


def _slack(fitted: Fitted, rows: int, l2: float) -> float:
    size = _norm(fitted.weights)
    return _ROUNDING * (
        rows * (fitted.weights.shape[1] ** 0.5 + (1 + l2) * size) + _norm(fitted.noise)
    )


def _trained(data: Rows, columns: int, settings: HeadSettings, fit: int) -> tuple[Fitted, float]:
    """From nothing, with fresh noise; and what the optimiser's own residual spends."""
    width = data.features.shape[1]
    noise = draw_noise((width, columns), settings.sigma or 0, settings.seed, fit)
    weights, gradient = minimise(data, settings.l2, noise)
    fitted = Fitted.without_hessians(weights, noise, gradient)
    if not (spent := _norm(gradient) + _slack(fitted, len(data), settings.l2)) <= settings.budget:
        converged = spent < 1e-8 * len(data)
        raise InputError(
            f"the budget, {settings.budget:.3g}, cannot be met: training itself leaves a residual "
            f"of {spent:.3g}. Fit the head with a larger {'sigma' if converged else 'l2'}."
        )
    return fitted, spent


def _narrowed(fitted: Fitted, kept: NDArray[np.bool_], loss: str) -> Fitted:
    shared = loss == "ridge" or not len(fitted.hessians)
    weights, noise, gradient, anchor = (array[:, kept] for array in fitted[:4])
    hessians = fitted.hessians if shared else fitted.hessians[kept]
    return Fitted(weights, noise, gradient, anchor, hessians, fitted.drift)


def _stepped(before: Fitted, data: Rows, gone: NDArray[np.bool_], l2: float) -> Fitted:
    """The Newton step, and the true gradient over the rows that stay."""
    removed, weights = data.take(gone), before.weights
    penalty, anchor, drift = l2 * (len(data) - len(removed)), before.anchor, before.drift
    share = removed.gradient(weights, l2)  # with their part of the penalty, which is easy to miss
    logistic, hessians = data.loss == "logistic", before.hessians
    small = len(weights) * (weights.size if logistic else len(weights)) <= KEPT_VALUES
    # They cost more than one solve without them, so they wait for a second removal.
    if small and (logistic and drift > _STALE * len(data) if len(hessians) else drift):
        hessians, anchor, drift = data.hessians(weights), weights, 0
    if not len(hessians):
        curvatures = data.curvatures(weights) * ~gone[:, None]
        precondition = preconditioner_of(data.features, penalty)(curvatures)
        step = conjugate_gradients(data.features, curvatures, penalty, share, 1e-12, precondition)
    else:
        hessians = hessians - removed.hessians(anchor)
        step = _solved(hessians, penalty, share)
    weights = weights + step
    gradient = data.gradient(weights, l2) - removed.gradient(weights, l2) + before.noise
    return Fitted(weights, before.noise, gradient, anchor, hessians, drift + len(removed))


def _solved(hessians: Floats, penalty: float, target: Floats) -> Floats:
    """With a Hessian for each column, or one for all."""
    parts = []
    for hessian, own in zip(hessians, np.hsplit(target, len(hessians)), strict=True):
        penalised = hessian.copy()
        penalised.flat[:: len(hessian) + 1] += penalty
        try:
            factor = cho_factor(penalised.T, lower=True, overwrite_a=True, check_finite=False)
        except (
            np.linalg.LinAlgError
        ):  # l2 is lost in rounding; the residual will call for a retrain
            return np.zeros_like(target)
        parts.append(cho_solve(factor, own, check_finite=False))
    return np.hstack(parts)

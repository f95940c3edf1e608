"""Writes the first split's curves as small CSV files, which `dvc plots diff` compares."""

import csv
import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mome.base.files import write_text
from mome.numerics.functions import log, number
from mome.report.results import Results

_TRAINED = ("original", "retrain", "core", "full_cotrained", "full")
_ATTACKED = ("original", "retrain", "core", "full")


def write_plots(folder: Path, results: Results) -> None:
    curves, roc = results.curves["training"], results.curves["roc"]
    percents = np.arange(2, 101, 2)
    training: dict[str, list] = {"percent": percents.tolist()}
    for method in _TRAINED:
        curve = np.array([point for point in curves.get(method, ()) if point[1] is not None])
        training[method] = [""] * len(percents)
        if len(curve):
            losses = _along(100 * curve[:, 0] / curve[-1, 0], curve[:, 1], percents)
            training[method] = losses.round(4).tolist()
    _write(folder / "training.csv", training)
    rates = roc["core"]["rmia"][0]
    detected = {m: roc[m]["rmia"][1] if m in roc else [""] * len(rates) for m in _ATTACKED}
    decades = log(np.array(rates)) / log(number(10))
    _write(folder / "roc.csv", {"log10_fpr": decades.round(4).tolist(), **detected})


def _along(x: NDArray, y: NDArray, at: NDArray) -> NDArray:
    """Interpolate as `np.interp` does, but without the multiply-add that some machines fuse."""
    after = np.searchsorted(x, at).clip(max=len(x) - 1)
    before = (after - 1).clip(min=0)
    share = (x[after] - at) / np.where(after > before, x[after] - x[before], np.inf)
    return y[after] + (y[before] - y[after]) * share


def _write(path: Path, columns: dict[str, list]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
    write_text(path, text.getvalue())

"""The small files that `dvc plots diff` compares between commits, for the first split."""

import csv
import io
from pathlib import Path

import numpy as np

from mome.base.files import write_text
from mome.report.results import Results

_TRAINED = ("original", "retrain", "core", "full_cotrained", "full")
_ATTACKED = ("original", "retrain", "core", "full")


def write_plots(folder: Path, results: Results) -> None:
    methods, percents = results.first["methods"], np.arange(2, 101, 2)
    training: dict[str, list] = {"percent": percents.tolist()}
    for method in _TRAINED:
        curve = np.array([point for point in methods[method]["curve"] if point[1] is not None])
        training[method] = [""] * len(percents)
        if len(curve):
            losses = np.interp(percents, 100 * curve[:, 0] / curve[-1, 0], curve[:, 1])
            training[method] = losses.round(4).tolist()
    _write(folder / "training.csv", training)
    rates = methods["core"]["roc"]["rmia"][0]
    found = {method: methods[method]["roc"]["rmia"][1] for method in _ATTACKED}
    _write(folder / "roc.csv", {"log10_fpr": np.log10(rates).round(4).tolist(), **found})


def _write(path: Path, columns: dict[str, list]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
    write_text(path, text.getvalue())

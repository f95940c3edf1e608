"""Draws a study's figures. Each function returns `None` if the study has nothing to draw."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from mome.base.files import Json
from mome.config.variants import BASELINES, METHODS
from mome.report.results import Results
from mome.report.style import GREY, MARKERS, PALETTE, WIDTH, look_of, name_of, save, styled
from mome.report.tradeoff import tradeoff

_MAIN = ("original", "retrain", "core", "full")


def _line(method: str) -> dict[str, Any]:
    """Return a line's style. A user's method also gets markers, since its line is solid."""
    marks = {"marker": None} if method in METHODS else {"markevery": 0.15, "ms": 4}
    return look_of(method) | marks | {"linewidth": 1.4, "label": name_of(method)}


def _panels(results: Results, curves: Json, ours: Sequence[str]) -> dict[str, Any]:
    """Select the curves of some of our methods, and of the chosen row of each user's method."""
    users = {method: key for method, key in results.chosen.items() if method not in BASELINES}
    keys = {method: method for method in ours} | users
    return {method: curves[key] for method, key in keys.items() if key in curves}


def _grid(height: float, count: int, across: int, **options: Any) -> tuple[Figure, Any]:
    across = min(across, count)
    rows = -(-count // across)
    figure = Figure((WIDTH, height * rows))
    panels = figure.subplots(rows, across, squeeze=False, **options).flatten()
    for unused in panels[count:]:
        unused.remove()
    return figure, panels[:count]


def _legend(figure: Figure, panel: Any, **options: Any) -> None:
    figure.legend(*panel.get_legend_handles_labels(), **{"loc": "outside upper center", **options})


def embeddings(results: Results) -> Figure | None:
    if not (geometry := results.curves["embeddings"]):
        return None
    models = _panels(
        results, geometry["models"], [key for key in geometry["models"] if key in METHODS]
    )
    figure, panels = _grid(2.2, len(models), 4)
    for panel, (method, model) in zip(panels, models.items(), strict=True):
        groups = np.split(np.array(model["points"]), list(accumulate(geometry["sizes"]))[:-1])
        for points, marker, colour in zip(groups, MARKERS, PALETTE, strict=False):
            panel.plot(*points.T, marker=marker, color=colour, ls="", ms=3.5, mew=0, alpha=0.85)
        ratio = "undefined" if model["ratio"] is None else f"{model['ratio']:.2f}"
        panel.set(title=f"{name_of(method)}\nwithin / between {ratio}", xticks=[], yticks=[])
        panel.spines[:].set(visible=True, color=GREY)
    return figure


def scales(results: Results) -> Figure | None:
    if not (spectrum := results.curves["scales"]):
        return None
    sites, held = spectrum["sites"], 100 * np.cumsum(spectrum["spectrum"])
    figure, (left, right) = _grid(max(2.6, 0.9 + 0.125 * len(sites)), 2, 2)
    components, needed = np.arange(1, len(held) + 1), 1 + int((held < 95).sum())
    left.plot(components, held, color=PALETTE[0], marker="o", ms=3, label="Learnt")
    left.plot(components, 100 * components / len(held), color=GREY, ls="--", label="Uniform")
    left.set(xlabel="Singular directions", ylabel="Energy held, %", ylim=(0, 103))
    left.set_title(f"{needed} of {len(held)} directions hold 95%")
    left.xaxis.set_major_locator(MaxNLocator(integer=True))
    left.legend(loc="lower right")
    right.barh(range(len(sites)), 100 * np.array(spectrum["energy"]), color=PALETTE[0])
    right.set_yticks(range(len(sites)), [site[-34:] for site in sites], fontsize=7)
    right.set(xlabel="Share of the energy, %", ylim=(len(sites) - 0.4, -0.6))
    right.set_title("By normalisation site")
    return figure


def ranks(results: Results) -> Figure | None:
    if not (splits := list(results.curves["ranks"].values())):
        return None
    splits = [_panels(results, split, ("retrain", "core", "full")) for split in splits]
    figure, panels = _grid(2.2, len(splits[0]), 3, sharey=True)
    for panel, (method, first) in zip(panels, splits[0].items(), strict=True):
        alike = [split[method] for split in splits if len(split.get(method, ())) == len(first)]
        shares, sd = np.mean(alike, axis=0), np.std(alike, 0, ddof=1) if alike[1:] else None
        others = "the references" if method == "retrain" else "the shadows"
        levels = (np.arange(len(shares)) + 0.5) / len(shares)
        panel.bar(levels, shares, 0.85 / len(shares), color=look_of(method)["color"], yerr=sd)
        panel.axhline(1 / len(shares), color="black", ls="--", lw=0.8)
        panel.set(
            title=f"{name_of(method)}, among {others}", xlabel="Rank of the loss", xlim=(0, 1)
        )
    panels[0].set_ylabel("Share of forgotten images")
    return figure


def roc(results: Results) -> Figure:
    methods = results.curves["roc"]
    attacks = {k: t for k, t in results.attacks.items() if k in methods["core"]}
    figure, panels = _grid(2.6, len(attacks), 4, sharex=True, sharey=True)
    for panel, (attack, title) in zip(panels, attacks.items(), strict=True):
        least = min(methods["core"][attack][0][0], 0.1)
        panel.loglog([least, 1], [least, 1], color=GREY, lw=0.6, ls=":")
        baselines = [k for m, k in results.chosen.items() if k in methods and m in BASELINES]
        for number, key in enumerate(baselines):
            label = None if number else "Baselines"
            panel.plot(*methods[key][attack], color="#bbbbbb", lw=0.6, label=label)
        for method, curves in _panels(results, methods, _MAIN).items():
            panel.plot(*curves[attack], **_line(method))
        panel.set(title=title, xlabel="False positive rate", xlim=(least, 1), ylim=(least, 1.15))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
            axis.set_minor_formatter(NullFormatter())
    panels[0].set_ylabel("True positive rate")
    _legend(figure, panels[0], ncols=6, handlelength=3)
    return figure


def training(results: Results) -> Figure | None:
    curves = results.curves["training"]
    if not curves["core"]:
        return None
    figure, (plain, payloads) = _grid(2.8, 2, 2)
    for method, curve in _panels(
        results, curves, [k for k in results.rows if k in METHODS]
    ).items():
        panel = payloads if method in ("full", "full_cotrained") else plain
        panel.plot(*np.array(curve or np.empty((0, 2)), float).T, **_line(method))
    for panel, title in ((plain, "Networks"), (payloads, "Payloads")):
        panel.set(title=title, xlabel="Updates", ylabel="Training loss", ylim=(0, None))
        if panel.lines:
            panel.legend(handlelength=3)
    return figure


def certified_removal(results: Results) -> Figure | None:
    if len(requests := results.measured.rows("certified_removal")) < 2:
        return None

    def series(key: str, flag: str | None = None) -> Any:
        value = results.measured.value
        lines = (
            line
            for line in requests
            if value(line["row"], key) is not None and (not flag or value(line["row"], flag))
        )
        return (
            np.array([(line["request"], value(line["row"], key)) for line in lines])
            .reshape(-1, 2)
            .T
        )

    figure, (left, right) = _grid(3.1, 2, 2)
    budget = series("budget")[1][0]
    left.axhline(budget, color="black", ls=(0, (1, 1.2)), label="Budget")
    left.plot(*series("spent"), color=PALETTE[1], ls="--", label="Bound")
    left.plot(*series("residual"), color=PALETTE[0], label="True residual")
    retrains = series("spent", "retrained")[0]
    left.plot(retrains, [budget] * len(retrains), "kv", ms=5, label="Retrained")
    left.set(ylabel="Norm of the gradient", ylim=(0, 1.08 * budget))
    right.plot(*series("accuracy"), color=PALETTE[0], label="After removals")
    right.plot(*series("retrain_accuracy"), "D", color=PALETTE[2], ms=5, label="A retrain")
    right.set(ylabel="Accuracy, %")
    for panel in (left, right):
        panel.set_xlabel("Requests")
        panel.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return figure


FIGURES = (tradeoff, embeddings, scales, ranks, roc, certified_removal, training)


def write_figures(folder: Path, results: Results) -> None:
    with styled():
        for draw in FIGURES:
            if figure := draw(results):
                save(figure, folder / draw.__name__, results.about)

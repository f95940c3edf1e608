"""The figures of a study. Each is `None` where the study has nothing to draw."""

import textwrap
from itertools import accumulate, cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from mome.audit.attacks import ATTACKS
from mome.config.variants import BASELINES
from mome.report.measures import column_of
from mome.report.results import METHODS, Results
from mome.report.style import GREY, LOOKS, MARKERS, PALETTE, WIDTH, save, styled

_MAIN = ("original", "retrain", "core", "full")


def _figure(height: float, panels: int, **options: Any) -> tuple[Figure, Any]:
    figure = Figure((WIDTH, height))
    return figure, figure.subplots(1, panels, squeeze=False, **options)[0]


def _line(method: str) -> dict[str, Any]:
    return {**LOOKS[method], "marker": None, "linewidth": 1.6, "label": METHODS[method]}


def _legend(figure: Figure, panel: Any, **options: Any) -> None:
    figure.legend(*panel.get_legend_handles_labels(), **{"loc": "outside upper center", **options})


def tradeoff(results: Results) -> Figure:
    figure, panels = _figure(3.9, 2, sharey=True)
    for panel, attack in zip(panels, ("entropy", "rmia"), strict=True):

        def point(method: str, attack: str = attack) -> tuple[float, float] | None:
            x, y = (results.measure(method, key) for key in (f"auc_{attack}", results.utility))
            return (x.value, y.value) if x and y else None

        if retrain := point("retrain"):
            panel.axvline(retrain[0], **{**_line("retrain"), "linewidth": 0.8, "label": None})
        for method in (key for key in results.methods if key in METHODS):
            look = {**LOOKS[method], "linestyle": "", "markeredgecolor": "white"}
            size = 15 if look["marker"] == "*" else 8
            panel.plot(*point(method) or (), **look, ms=size, mew=0.5, label=METHODS[method])
        looks = zip(results.chosen.items(), cycle(MARKERS), cycle(PALETTE[:6]), strict=False)
        for (name, chosen), marker, colour in looks:
            look = {"color": colour, "marker": marker, "fillstyle": "none", "zorder": 3}
            own = [point(key) for key, row in results.baselines.items() if row.method == name]
            if len(swept := [one for one in own if one]) > 1:
                panel.plot(*zip(*swept, strict=True), **look, ms=3, lw=0.6, alpha=0.6)
            label = BASELINES.get(name, name) + ("" if point(chosen) else ", diverged")
            panel.plot(*point(chosen) or ([], []), **look, ms=7, mew=1.2, ls="", label=label)
        panel.set_xlabel(f"{ATTACKS[attack][0].upper()}{ATTACKS[attack][1:]} attack, AUC")
        panel.grid(color="#eeeeee")
        panel.set_axisbelow(True)
    panels[0].set_ylabel(f"{column_of(results.utility).title}, %")
    columns = 1 + (len(results.chosen) + len(METHODS)) // 24
    _legend(figure, panels[0], loc="outside right upper", ncols=columns, handletextpad=0.2)
    return figure


def embeddings(results: Results) -> Figure | None:
    if not (found := results.experiments.get("geometry")):
        return None
    figure, panels = _figure(2.45, len(found["models"]))
    for panel, (method, own) in zip(panels, found["models"].items(), strict=True):
        groups = np.split(np.array(own["points"]), list(accumulate(found["sizes"]))[:-1])
        for points, marker, colour in zip(groups, MARKERS, PALETTE, strict=False):
            panel.plot(*points.T, marker=marker, color=colour, ls="", ms=3.5, mew=0, alpha=0.85)
        ratio = "undefined" if own["ratio"] is None else f"{own['ratio']:.2f}"
        panel.set(title=f"{METHODS[method]}\nwithin / between {ratio}", xticks=[], yticks=[])
        panel.spines[:].set(visible=True, color=GREY)
    return figure


def scales(results: Results) -> Figure | None:
    if not (found := results.distances.get("scales")):
        return None
    sites, held = found["sites"], 100 * np.cumsum(found["spectrum"])
    figure, (left, right) = _figure(max(2.6, 0.9 + 0.125 * len(sites)), 2)
    components, needed = np.arange(1, len(held) + 1), 1 + int((held < 95).sum())
    left.plot(components, held, color=PALETTE[0], marker="o", ms=3, label="Learnt")
    left.plot(components, 100 * components / len(held), color=GREY, ls="--", label="Uniform")
    left.set(xlabel="Singular directions", ylabel="Energy held, %", ylim=(0, 103))
    left.set_title(f"{needed} of {len(held)} directions hold 95%")
    left.xaxis.set_major_locator(MaxNLocator(integer=True))
    left.legend(loc="lower right")
    right.barh(range(len(sites)), 100 * np.array(found["energy"]), color=PALETTE[0])
    right.set_yticks(range(len(sites)), [site[-34:] for site in sites], fontsize=7)
    right.set(xlabel="Share of the energy, %", ylim=(len(sites) - 0.4, -0.6))
    right.set_title("By normalisation site")
    return figure


def ranks(results: Results) -> Figure | None:
    splits = [split["densities"] for split in results.ranks.values() if "densities" in split]
    if not splits:
        return None
    figure, panels = _figure(2.4, 3, sharey=True)
    among = {"retrain": "the references", "core": "the shadows", "full": "the shadows"}
    for panel, (method, others) in zip(panels, among.items(), strict=True):
        alike = [split[method] for split in splits if len(split[method]) == len(splits[0][method])]
        shares = np.mean(alike, axis=0)
        levels = (np.arange(len(shares)) + 0.5) / len(shares)
        panel.bar(levels, shares, 0.85 / len(shares), color=LOOKS[method]["color"])
        panel.axhline(1 / len(shares), color="black", ls="--", lw=0.8)
        panel.set(
            title=f"{METHODS[method]}, among {others}", xlabel="Rank of the loss", xlim=(0, 1)
        )
    panels[0].set_ylabel("Share of forgotten images")
    return figure


def roc(results: Results) -> Figure | None:
    methods = results.first["methods"]
    if "roc" not in methods["core"]:
        return None
    figure, panels = _figure(3.0, len(ATTACKS), sharex=True, sharey=True)
    for panel, (attack, title) in zip(panels, ATTACKS.items(), strict=True):
        least = min(methods["core"]["roc"][attack][0][0], 0.1)
        panel.loglog([least, 1], [least, 1], color=GREY, lw=0.6, ls=":")
        baselines = [key for key in results.chosen.values() if key in methods]
        for number, key in enumerate(baselines):
            label = None if number else "Baselines"
            panel.plot(*methods[key]["roc"][attack], color="#bbbbbb", lw=0.6, label=label)
        for method in _MAIN:
            panel.plot(*methods[method]["roc"][attack], **_line(method))
        panel.set(title=title, xlabel="False positive rate", xlim=(least, 1), ylim=(least, 1.15))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
            axis.set_minor_formatter(NullFormatter())
    panels[0].set_ylabel("True positive rate")
    _legend(figure, panels[0], ncols=5, handlelength=3)
    return figure


def training(results: Results) -> Figure | None:
    curves = {key: row.get("curve") for key, row in results.first["methods"].items()}
    if not curves["core"]:
        return None
    figure, (plain, payloads) = _figure(2.8, 2)
    for method in (key for key in results.methods if key in METHODS and curves[key]):
        panel = payloads if method.startswith("full") else plain
        panel.plot(*np.array(curves[method], float).T, **_line(method))
    for panel, title in ((plain, "Networks"), (payloads, "Payloads")):
        panel.set(title=title, xlabel="Updates", ylabel="Training loss", ylim=(0, None))
        panel.legend(handlelength=3)
    return figure


def certified_removal(results: Results) -> Figure | None:
    if len(requests := results.removal.get("requests", [])) < 2:
        return None

    def series(key: str, flag: str | None = None) -> Any:
        lines = (line for line in requests if key in line and (flag is None or line[flag]))
        return np.array([(line["request"], line[key]) for line in lines]).reshape(-1, 2).T

    figure, (left, right) = _figure(3.1, 2)
    budget = results.removal["budget"]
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
                figure.supxlabel(textwrap.fill(results.about, 125), fontsize=7, color="#555555")
                save(figure, folder / draw.__name__)

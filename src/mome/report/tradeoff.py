"""Draws accuracy against leakage for every method, as in the paper's Figure 1.

The panels share their vertical axis, so one column of labels serves them all.
"""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mome.audit.rules import OVERSHOOTS, REMEMBERS
from mome.config.variants import METHODS
from mome.report.estimates import Interval, mean_of
from mome.report.measures import column_of
from mome.report.results import Results
from mome.report.style import GREY, WIDTH, look_of, name_of

_LINE = 0.15  # the height of a label, in inches
_BAND: dict[str, Any] = {"color": "#009E73", "alpha": 0.14, "linewidth": 0}


def tradeoff(results: Results) -> Figure:
    attacks = [key for key in ("entropy", "rmia", "embedding") if key in results.attacks]
    shown = {key: key for key in results.rows if key in METHODS} | results.chosen
    figure = Figure((WIDTH, max(3.4, 1.1 + _LINE * len(shown))))
    ratios = [*[1] * len(attacks), 0.22]
    *panels, margin = figure.subplots(1, len(ratios), sharey=True, width_ratios=ratios)
    heights = {m: mean_of(results.measured, row, results.utility) for m, row in shown.items()}
    flagged = [
        m for m, row in shown.items() if results.verdicts.get(row) in (REMEMBERS, OVERSHOOTS)
    ]

    for panel, attack in zip(panels, attacks, strict=True):
        metric = f"auc_{attack}"
        if (retrain := mean_of(results.measured, "retrain", metric)) and retrain.ends:
            panel.axvspan(*retrain.ends, **_BAND)
        for method, row in shown.items():
            _sweep(panel, results, method, metric)
            if (x := mean_of(results.measured, row, metric)) and (y := heights[method]):
                _point(panel, method, x, y)
        title = results.attacks[attack]
        panel.set_xlabel(f"{title[0].upper()}{title[1:]} attack, AUC")
        panel.margins(0.07)
        panel.locator_params("x", nbins=4)
    panels[0].set_ylabel(f"{column_of(results.utility).title}, %")
    margin.set_ylim(panels[0].get_ylim())  # so that the labels' lines meet the points' heights
    _labels(margin, heights, flagged, _LINE / (figure.get_figheight() - 0.9))

    keys = {"Retrain's 95% interval": Patch(**_BAND)}
    if flagged:
        keys["† Flagged by the embedding test"] = Patch(visible=False)
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=2)
    return figure


def _marker(method: str) -> dict[str, Any]:
    look = look_of(method)
    return look | {"linestyle": "", "ms": 10 if look["marker"] == "*" else 5.5, "zorder": 4}


def _point(panel: Any, method: str, x: Interval, y: Interval) -> None:
    bars = {"color": look_of(method)["color"], "linewidth": 0.7, "alpha": 0.7}
    panel.axhline(y.value, color="#ececec", linewidth=0.5, zorder=0)
    if x.ends:
        panel.plot([max(x.low, 0), min(x.high, 1)], [y.value] * 2, **bars)
    if y.ends:
        panel.plot([x.value] * 2, [max(y.low, 0), min(y.high, 100)], **bars)
    panel.plot(x.value, y.value, **_marker(method))


def _sweep(panel: Any, results: Results, method: str, metric: str) -> None:
    """Join the rows of a method's sweep with a thin line."""
    rows = (key for key, row in results.rows.items() if row.method == method)
    points = [
        [results.measured.value(key, name) for name in (metric, results.utility)] for key in rows
    ]
    if len(line := [point for point in points if None not in point]) > 1:
        thin = {"linestyle": "-", "ms": 2.5, "lw": 0.5, "alpha": 0.5}
        panel.plot(*zip(*line, strict=True), **look_of(method) | thin)


def _labels(
    margin: Any, heights: dict[str, Interval | None], flagged: list[str], gap: float
) -> None:
    """Label each method as near its height as possible. One that diverged goes at the bottom."""
    bottom, top = margin.get_ylim()
    places = {m: (y.value - bottom) / (top - bottom) if y else 0.0 for m, y in heights.items()}
    methods = sorted(places, key=places.__getitem__)
    options = {"transform": margin.transAxes, "clip_on": False}
    for method, place in zip(methods, spread([places[m] for m in methods], gap), strict=True):
        if heights[method]:
            margin.plot(
                [-0.55, -0.1, 0.6], [places[method]] * 2 + [place], color=GREY, lw=0.4, **options
            )
            margin.plot(0.85, place, **_marker(method), **options)
        label = (
            name_of(method) + " †" * (method in flagged) + ("" if heights[method] else ", diverged")
        )
        margin.text(1.15, place, label, va="center", size=8, **options)
    margin.set_axis_off()


def spread(places: Sequence[float], gap: float) -> list[float]:
    """Move ascending places in 0..1 as little as possible, until they are `gap` apart."""
    groups: list[list[float]] = []  # each group's places, less the room that those below need
    for index, place in enumerate(places):
        groups.append([place - index * gap])
        while groups[1:] and sum(groups[-2]) / len(groups[-2]) > sum(groups[-1]) / len(groups[-1]):
            groups[-2:] = [groups[-2] + groups[-1]]
    highest = 1 - (len(places) - 1) * gap
    bases = [min(max(sum(group) / len(group), 0), highest) for group in groups for _ in group]
    return [base + index * gap for index, base in enumerate(bases)]

"""Sets how the figures look. No series is told from another by colour alone."""

import textwrap
import zlib
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from mome.base.files import atomic_write
from mome.config.variants import BASELINES, METHODS

WIDTH = 7.0  # inches: a page's text, at which the type is 9 points

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777")
MARKERS = ("o", "s", "^", "v", "D", "P", "X", "<", ">", "p", "h", "d", "H", "8")
GREY = "#999999"

LOOKS: dict[str, dict[str, Any]] = {
    "original": {"color": "#000000", "linestyle": (0, (1, 1.2)), "marker": "s"},
    "retrain": {"color": "#009E73", "linestyle": (0, (5, 2)), "marker": "D"},
    "retrain_matched": {"color": "#009E73", "linestyle": (0, (2, 2)), "marker": "d"},
    "core": {"color": "#0072B2", "linestyle": "-", "marker": "*"},
    "core_cotrained": {"color": "#56B4E9", "linestyle": (0, (3, 1)), "marker": "*"},
    "full_cotrained": {"color": "#E69F00", "linestyle": (0, (4, 1, 1, 1, 1, 1)), "marker": "v"},
    "full": {"color": "#D55E00", "linestyle": (0, (5, 1.5, 1, 1.5)), "marker": "^"},
}

# A user's method may have any of these styles, which avoid Retrain's diamonds and its green.
_FREE = [n for n in range(84) if MARKERS[n % 14] not in "Dd" and (n + n // 42) % 6 != 2]

_SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a user's name for a method is text, dollar signs and all
    "figure.constrained_layout.use": True,
}


def styled() -> Any:
    return rc_context(_SETTINGS)


def name_of(method: str) -> str:
    return (METHODS | BASELINES).get(method, method)


def look_of(method: str) -> dict[str, Any]:
    """Return a method's style, which depends only on its name and so is the same in every study.

    The baselines are hollow, and a user's method is half filled.
    """
    if method in LOOKS:
        return LOOKS[method] | {"markeredgecolor": "white", "markeredgewidth": 0.5}
    if method in BASELINES:
        number, fill = list(BASELINES).index(method), "none"
    else:
        half, place = divmod(zlib.crc32(method.encode()), len(_FREE))
        number, fill = _FREE[place], ("left", "right", "top", "bottom")[half % 4]
    colour = PALETTE[(number + number // 42) % 6]  # 42 is where both lists would start again
    marker = MARKERS[number % len(MARKERS)]
    return {"color": colour, "marker": marker, "fillstyle": fill, "linestyle": "-", "zorder": 3}


def save(figure: Figure, stem: Path, about: str = "") -> None:
    """Save a figure as PDF and PNG, without a date, so that the same numbers give the same bytes.

    The PNG has `about` as a footer. The PDF is for a paper, whose caption will say it instead.
    """
    with atomic_write(stem.with_suffix(".pdf")) as temporary:
        figure.savefig(temporary, format="pdf", metadata={"CreationDate": None, "Subject": about})
    figure.set_layout_engine("none")  # it is laid out now
    figure.text(0.5, 0, textwrap.fill(about, 140), ha="center", va="top", size=7, color="#555555")
    with atomic_write(stem.with_suffix(".png")) as temporary:
        figure.savefig(temporary, format="png", dpi=200, bbox_inches="tight")

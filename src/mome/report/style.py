"""How the figures look. No series is told from another by colour alone."""

from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from mome.base.files import replacing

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


def save(figure: Figure, stem: Path) -> None:
    """As PDF and PNG, without a date, so that the same numbers give the same bytes."""
    for kind, metadata in (("pdf", {"CreationDate": None}), ("png", {})):
        with replacing(stem.with_suffix(f".{kind}")) as temporary:
            figure.savefig(temporary, format=kind, dpi=200, metadata=metadata)
        figure.set_layout_engine("none")  # it is laid out now

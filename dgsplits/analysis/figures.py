"""The pieces that the figures of analyses share: labels in plain words, curves, legends and heatmaps."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dgsplits._utils.figure_style import short_names
from dgsplits.metrics.caveats import FEW_ROWS_MARK

_LABELS = {
    "alignment_and_similarity": "mean of alignment and similarity",
    "source_similarity": "similarity to the other domains",
    "auroc": "AUROC",
    "within_class": "AUROC within classes",
    "frechet": "Fréchet distance",
    "mmd": "squared MMD",
    "mmd_to_neighbors": "to the neighbours in the corpus",
    "mmd_to_sources": "to the other domains",
    "ip": "IP",
    "oop": "OOP",
}
MOST_BANDS = 6  # more intervals than this hide each other
_LONGEST_NAME = 60
_MOST_TICKS = 150
_INCHES_PER_TICK = 0.16


def axis_label(column: str) -> str:
    return _LABELS.get(column, column.replace("_", " "))


def line_style(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "linestyle": ("-", "--", ":", "-.")[index // 10 % 4]}


def plot_curve(panel: Any, x: np.ndarray, y: np.ndarray, is_small: np.ndarray, index: int) -> Any:
    """Points that rest on few images are hollow and stand alone, so that they make no cliff in the line."""
    style = line_style(index)
    (line,) = panel.plot(x, np.where(is_small, np.nan, y), marker=".", **style)
    if is_small.any():
        panel.plot(x[is_small], y[is_small], "o", markersize=4, fillstyle="none", color=style["color"], alpha=0.6)
        panel.figure.set_caption([f"A hollow point stands for the mark{FEW_ROWS_MARK}."])
    return line


def add_legend(figure: Figure, handles: dict[str, Any]) -> None:
    names = short_names(list(handles), _LONGEST_NAME)
    longest = max(map(len, names), default=0)
    figure.set_figwidth(figure.get_figwidth() + 0.6 + 0.065 * min(longest, 3 * _LONGEST_NAME))
    figure.legend(handles.values(), names, loc="outside right upper", frameon=False, fontsize=8)


def _ticks(names: list[str]) -> tuple[range, list[str]]:
    """Every name or, of very many, every few."""
    step = -(-len(names) // _MOST_TICKS)
    return range(0, len(names), step), short_names(names, 30)[::step]


def heatmap(
    axes: Any, values: Any, rows: list[str], columns: list[str], digits: str = ".3g", limits: Any = None
) -> None:
    picture = axes.imshow(values, cmap="Blues", aspect="auto", interpolation="nearest", clim=limits)
    column_places, column_names = _ticks(columns)
    row_places, row_names = _ticks(rows)
    slant = {"rotation": 90} if len(columns) > 12 else {"rotation": 30, "ha": "right"}
    axes.set_xticks(column_places, column_names, **slant)
    axes.set_yticks(row_places, row_names)
    # The figure grows until no name touches the next.
    figure = axes.figure
    panel_rows, panel_columns = axes.get_gridspec().get_geometry()
    figure.set_figwidth(max(figure.get_figwidth(), panel_columns * (3 + _INCHES_PER_TICK * len(column_places))))
    figure.set_figheight(max(figure.get_figheight(), panel_rows * (2 + _INCHES_PER_TICK * len(row_places))))
    if len(rows) > 15 or len(columns) > 12:
        axes.figure.colorbar(picture)
        return
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if picture.norm(value) > 0.6 else "black"
        text = "-" if np.isnan(value) else format(value, digits)
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)

"""How figures look. They go into papers, so labels are plain words and fonts are embedded as TrueType."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.text import Text

from dgsplits.analysis.fonts import drawable, families_for
from dgsplits.metrics.caveats import Kind

P = ParamSpec("P")
R = TypeVar("R")
_STYLE: Any = {
    "text.parse_math": False,  # a name with dollar signs in it is not mathematics
    "pdf.fonttype": 42,  # many venues refuse the default, Type 3
    "ps.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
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


def styled(function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        with matplotlib.rc_context(_STYLE):
            return function(*args, **kwargs)

    return wrapper


class StyledFigure(Figure):
    """Fonts are chosen as a figure is saved, so the style must hold when a user saves it too."""

    savefig = styled(Figure.savefig)

    def draw(self, renderer: Any) -> None:
        for text in self.findobj(Text):
            if families := families_for(text.get_text()):
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))
        super().draw(renderer)


def axis_label(column: str) -> str:
    return _LABELS.get(column, column.replace("_", " "))


def short_names(names: Sequence[str], longest: int) -> list[str]:
    """Users' names as a figure shows them. Long ones lose their middle, unless two would then look alike."""
    names = [drawable(name) for name in names]
    half = longest // 2
    short = [name if len(name) <= longest else f"{name[:half]}…{name[-half:]}" for name in names]
    return short if len(set(short)) == len(set(names)) else list(names)


def panels(columns: int = 1, rows: int = 1, size: tuple[float, float] = (5.0, 3.6)) -> tuple[Figure, list[Any]]:
    figure = StyledFigure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def wrapped_panels(count: int, size: tuple[float, float]) -> tuple[Figure, list[Any]]:
    """`count` panels, two to a row."""
    figure, axes = panels(min(count, 2), (count + 1) // 2, size)
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def line_style(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "linestyle": ("-", "--", ":", "-.")[index // 10 % 4]}


def plot_curve(panel: Any, x: np.ndarray, y: np.ndarray, is_small: np.ndarray, index: int) -> Any:
    """Points that rest on few images are hollow and stand alone, so that they make no cliff in the line."""
    style = line_style(index)
    (line,) = panel.plot(x, np.where(is_small, np.nan, y), marker=".", **style)
    if is_small.any():
        panel.plot(x[is_small], y[is_small], "o", markersize=4, fillstyle="none", color=style["color"], alpha=0.6)
        panel.figure.supxlabel(f"A hollow point: {Kind.FEW_ROWS.sentence}", fontsize=8, color="0.35")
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


def heatmap(axes: Any, values: Any, rows: list[str], columns: list[str], digits: str = ".3g") -> None:
    picture = axes.imshow(values, cmap="Blues", aspect="auto", interpolation="nearest")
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
        axes.text(column, row, format(value, digits), ha="center", va="center", color=colour, fontsize=8)

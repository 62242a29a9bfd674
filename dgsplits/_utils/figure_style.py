"""How figures look. They go into papers, so fonts are embedded as TrueType."""

import textwrap
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text

from dgsplits._utils.files import PathLike
from dgsplits._utils.fonts import drawable, families_for
from dgsplits.errors import DgsplitsError

P = ParamSpec("P")
R = TypeVar("R")
DPI = 150
_LETTERS_PER_INCH = 16
_INCHES_PER_LINE = 0.14
_STYLE: Any = {
    "text.parse_math": False,  # a name with dollar signs in it is not mathematics
    "pdf.fonttype": 42,  # many venues refuse the default, Type 3
    "ps.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def styled(function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        with matplotlib.rc_context(_STYLE):
            return function(*args, **kwargs)

    return wrapper


class StyledFigure(Figure):
    """Fonts are chosen as a figure is saved, so the style must hold when a user saves it too."""

    savefig = styled(Figure.savefig)
    _legend_lines: Sequence[str] = ()
    _caveat_lines: Sequence[str] = ()
    _caption_inches = 0.0

    @styled
    def set_caption(self, legend: Sequence[str] | None = None, caveats: Sequence[str] | None = None) -> None:
        """How to read the figure, and then its caveats. What is not given stays, and the figure grows to fit."""
        self._legend_lines = self._legend_lines if legend is None else legend
        self._caveat_lines = self._caveat_lines if caveats is None else caveats
        width = int(_LETTERS_PER_INCH * self.get_figwidth())
        lines = [piece for line in (*self._legend_lines, *self._caveat_lines) for piece in textwrap.wrap(line, width)]
        inches = _INCHES_PER_LINE * len(lines)
        self.set_figheight(self.get_figheight() - self._caption_inches + inches)
        self._caption_inches = inches
        self.supxlabel(drawable("\n".join(lines)), fontsize=8, color="0.25")

    def draw(self, renderer: Any) -> None:
        for text in self.findobj(Text):
            if families := families_for(text.get_text()):
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))
        super().draw(renderer)


def short_names(names: Sequence[str], longest: int) -> list[str]:
    """Users' names as a figure shows them. Long ones lose their middle, unless two would then look alike."""
    names = [drawable(name) for name in names]
    half = longest // 2
    short = [name if len(name) <= longest else f"{name[:half]}…{name[-half:]}" for name in names]
    return short if len(set(short)) == len(set(names)) else list(names)


def panels(columns: int = 1, rows: int = 1, size: tuple[float, float] = (5.0, 3.6)) -> tuple[StyledFigure, list[Any]]:
    figure = StyledFigure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def wrapped_panels(count: int, size: tuple[float, float]) -> tuple[StyledFigure, list[Any]]:
    """`count` panels, two to a row."""
    figure, axes = panels(min(count, 2), (count + 1) // 2, size)
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def save_figure(figure: Figure, folder: PathLike, name: str) -> list[Path]:
    if Path(folder).is_file():
        raise DgsplitsError(f"--figures {folder} is a file. Choose a folder.")
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [Path(folder, f"{name}.{suffix}") for suffix in ("png", "pdf")]
    for path in paths:
        figure.savefig(path, dpi=DPI)
    return paths

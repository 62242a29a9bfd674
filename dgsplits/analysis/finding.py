"""What every analysis returns: a table and a figure."""

import csv
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import matplotlib
import polars as pl
from matplotlib.figure import Figure

from dgsplits._utils.files import PathLike
from dgsplits._utils.text import plain_table, spreadsheet_text
from dgsplits.errors import DgsplitsError

P = ParamSpec("P")
R = TypeVar("R")
# A name with dollar signs in it must not be read as mathematics.
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


def styled(function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        with matplotlib.rc_context(_STYLE):
            return function(*args, **kwargs)

    return wrapper


@dataclass(frozen=True)
class Finding:
    name: str
    table: pl.DataFrame
    figure: Figure
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        rows = [[show(cell) for cell in row] for row in self.table.rows()]
        return "\n".join([plain_table(self.table.columns, rows), *self.notes])

    @styled
    def save(self, folder: PathLike) -> list[Path]:
        """Write the table as CSV, and the figure as PNG and PDF."""
        if Path(folder).is_file():
            raise DgsplitsError(f"--figures {folder} is a file. Choose a folder.")
        Path(folder).mkdir(parents=True, exist_ok=True)
        paths = [Path(folder, f"{self.name}.{suffix}") for suffix in ("csv", "png", "pdf")]
        with open(paths[0], "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(map(spreadsheet_text, row) for row in [self.table.columns, *self.table.rows()])
        for path in paths[1:]:
            self.figure.savefig(path, dpi=150)
        return paths


def show(cell: object) -> object:
    return "-" if cell is None else f"{cell:.4g}" if isinstance(cell, float) else cell


def panels(columns: int = 1, rows: int = 1, size: tuple[float, float] = (5.0, 3.6)) -> tuple[Figure, list[Any]]:
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def line_style(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "linestyle": ("-", "--", ":", "-.")[index // 10 % 4]}


def add_legend(figure: Figure, handles: dict[str, Any]) -> None:
    figure.set_figwidth(figure.get_figwidth() + 0.6 + 0.065 * min(60, max(map(len, handles), default=0)))
    figure.legend(
        handles.values(), [name[:60] for name in handles], loc="outside right upper", frameon=False, fontsize=8
    )


def heatmap(axes: Any, values: Any, rows: list[str], columns: list[str], digits: str = ".3g") -> None:
    picture = axes.imshow(values, cmap="Blues", aspect="auto", interpolation="nearest")
    if len(columns) <= 40:
        axes.set_xticks(range(len(columns)), columns, rotation=30, ha="right")
    if len(rows) <= 40:
        axes.set_yticks(range(len(rows)), rows)
    if len(rows) <= 15 and len(columns) <= 12:
        for row, line in enumerate(values):
            for column, value in enumerate(line):
                colour = "white" if picture.norm(value) > 0.6 else "black"
                axes.text(column, row, format(value, digits), ha="center", va="center", color=colour, fontsize=8)
    else:
        axes.figure.colorbar(picture)

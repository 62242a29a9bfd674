"""What every analysis returns: a table and a figure."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, TypeVar

import polars as pl
from matplotlib.figure import Figure
from matplotlib.text import Text

from dgsplits._utils.figure_style import StyledFigure, save_figure
from dgsplits._utils.files import PathLike
from dgsplits._utils.text import percent, plain_table, spreadsheet_text
from dgsplits.metrics.caveats import FEW_ROWS_MARK, Caveat, Footnotes, merged
from dgsplits.tables.grids import Entry, Grid
from dgsplits.tables.latex import latex_table


@dataclass(frozen=True)
class Finding:
    """The result of an analysis. Printing it gives the table and the notes.

    Args:
        name: The stem of the files that `save` writes.
        table: The numbers. Accuracies are fractions.
        figure: A matplotlib figure of them.
        notes: What a reader of the table should know.
        percent_columns: The columns that are printed in percent.
        caveats: Why its numbers may mislead. The notes end with these.

    Example:
        >>> finding = dgsplits.analysis.score_auroc("releases/pacs")
        >>> finding.table["auroc"], finding.save("figures")
    """

    name: str
    table: pl.DataFrame
    figure: Figure
    notes: list[str] = field(default_factory=list)
    percent_columns: Sequence[str] = ()
    caveats: Sequence[Caveat] = ()
    _has_latex: ClassVar[bool] = True  # not if its notes are about another layout than that of `table`

    def __str__(self) -> str:
        return "\n".join([plain_table(*as_text(self._printed_table(), self.percent_columns)), *self.notes])

    def _printed_table(self) -> pl.DataFrame:
        return self.table

    def _latex(self) -> str:
        header, rows = as_text(self._printed_table(), self.percent_columns)
        grid = Grid(self.name, self.name, header, [[Entry(str(cell)) for cell in row] for row in rows])
        return latex_table(grid, " ".join(self.notes), self.name)

    def _saved_text(self) -> str:
        return str(self)

    def _printed_file(self, folder: PathLike) -> Path:
        return Path(folder, f"{self.name}.txt")

    def save(self, folder: PathLike) -> list[Path]:
        """Write the table as CSV, and the figure as PNG and PDF.

        The printed form goes beside them as text and as LaTeX, since its notes say what they lack.

        Args:
            folder: Where to write. It is made if need be.

        Returns:
            The table and the two figures.

        Example:
            >>> dgsplits.analysis.shift("releases/pacs").save("figures")
        """
        figures = save_figure(self.figure, folder, self.name)
        table = Path(folder, f"{self.name}.csv")
        with open(table, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(map(spreadsheet_text, row) for row in [self.table.columns, *self.table.rows()])
        self._printed_file(folder).write_text(f"{self._saved_text()}\n", "utf-8")
        if self._has_latex:
            Path(folder, f"{self.name}.tex").write_text(f"{self._latex()}\n", "utf-8")
        return [table, *figures]


AnyFinding = TypeVar("AnyFinding", bound=Finding)


def with_caveats(finding: AnyFinding, caveats: Iterable[Caveat]) -> AnyFinding:
    """In addition to its own. They go under its figure too, which may travel alone."""
    caveats = merged([*finding.caveats, *caveats])
    lines = Footnotes(caveats).lines()
    if isinstance(finding.figure, StyledFigure):
        unmarked = [caveat.text for caveat in caveats]
        finding.figure.set_caption(caveats=lines if _has_marks(finding.figure) else unmarked)
    notes = finding.notes[: len(finding.notes) - len(finding.caveats)]
    return replace(finding, notes=[*notes, *lines], caveats=caveats)


def _has_marks(figure: StyledFigure) -> bool:
    return any("†" in text.get_text() for part in (*figure.axes, *figure.legends) for text in part.findobj(Text))


def as_text(table: pl.DataFrame, percent_columns: Sequence[str] = ()) -> tuple[list[str], list[list[object]]]:
    """A table's header and rows, to print."""
    header = [f"{name} (%)" if name in percent_columns else name for name in table.columns]
    formats = [percent if name in percent_columns else _FORMATS.get(name, _show) for name in table.columns]
    return header, [[show(cell) for show, cell in zip(formats, row, strict=True)] for row in table.rows()]


def _show(cell: object) -> object:
    if cell is None:
        return "-"
    if isinstance(cell, bool):
        return "*" if cell else ""
    return f"{cell:.4g}" if isinstance(cell, float) else cell


_FORMATS = dict.fromkeys(("small", "matched_small"), lambda is_small: FEW_ROWS_MARK if is_small else "")

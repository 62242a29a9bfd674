"""What every analysis returns: a table and a figure."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from dgsplits._utils.files import PathLike
from dgsplits._utils.text import percent, plain_table, spreadsheet_text
from dgsplits.errors import DgsplitsError


@dataclass(frozen=True)
class Finding:
    """The result of an analysis. Printing it gives the table and the notes.

    Args:
        name: The stem of the files that `save` writes.
        table: The numbers. Accuracies are fractions.
        figure: A matplotlib figure of them.
        notes: What a reader of the table should know.
        percent_columns: The columns that are printed in percent.

    Example:
        >>> finding = dgsplits.analysis.score_auroc("releases/pacs")
        >>> finding.table["auroc"], finding.save("figures")
    """

    name: str
    table: pl.DataFrame
    figure: Figure
    notes: list[str] = field(default_factory=list)
    percent_columns: Sequence[str] = ()

    def __str__(self) -> str:
        return "\n".join([plain_table(*as_text(self.table, self.percent_columns)), *self.notes])

    def save(self, folder: PathLike) -> list[Path]:
        """Write the table as CSV, and the figure as PNG and PDF.

        Args:
            folder: Where to write. It is made if need be.

        Returns:
            The three files.

        Example:
            >>> dgsplits.analysis.shift("releases/pacs").save("figures")
        """
        if Path(folder).is_file():
            raise DgsplitsError(f"--figures {folder} is a file. Choose a folder.")
        Path(folder).mkdir(parents=True, exist_ok=True)
        paths = [Path(folder, f"{self.name}.{suffix}") for suffix in ("csv", "png", "pdf")]
        with open(paths[0], "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(map(spreadsheet_text, row) for row in [self.table.columns, *self.table.rows()])
        for path in paths[1:]:
            self.figure.savefig(path, dpi=150)
        return paths


def as_text(table: pl.DataFrame, percent_columns: Sequence[str] = ()) -> tuple[list[str], list[list[object]]]:
    """A table's header and rows, to print."""
    header = [f"{name} (%)" if name in percent_columns else name for name in table.columns]
    formats = [percent if name in percent_columns else _show for name in table.columns]
    return header, [[show(cell) for show, cell in zip(formats, row, strict=True)] for row in table.rows()]


def _show(cell: object) -> object:
    if cell is None:
        return "-"
    if isinstance(cell, bool):
        return "*" if cell else ""
    return f"{cell:.4g}" if isinstance(cell, float) else cell

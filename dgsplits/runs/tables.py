"""The tables of some runs, in each format."""

import csv
import io
import json
from dataclasses import asdict, dataclass, field, fields

from dgsplits._utils.text import markdown_text, plain_table, spreadsheet_text
from dgsplits.errors import check_choice
from dgsplits.runs.grids import (
    SMALL_MARK,
    SMALL_NOTE,
    Cell,
    Entry,
    Grid,
    WinningDraw,
    draws_grid,
    lay_out,
    most_seeds,
    one_table,
)
from dgsplits.runs.latex import latex_table, latex_text
from dgsplits.runs.measurements import GAPS, METRICS

FORMATS = ("markdown", "latex", "csv", "json")


@dataclass(frozen=True)
class Tables:
    """`cells` hold fractions, as do the CSV and JSON forms. Markdown and LaTeX are in percent."""

    cells: list[Cell]
    missing: list[str]
    metric: str = "accuracy"
    winning_draws: list[WinningDraw] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return self.render()

    def render(self, format: str = "markdown") -> str:
        check_choice("--format", format, FORMATS)
        if format == "json":
            return json.dumps(asdict(self), indent=2)
        if format == "csv":
            return self._csv()
        return self._latex() if format == "latex" else self._markdown()

    def grids(self) -> dict[str, tuple[list[str], list[list[str]]]]:
        """Each table's header and rows as plain text, by its title."""
        names = dict.fromkeys(cell.table for cell in self.cells)
        tables = ([cell for cell in self.cells if cell.table == name] for name in names)
        grids = [one_table(cells, marks_best=False, seeds=most_seeds(self.cells)) for cells in tables]
        return {grid.title: (grid.header, [[entry.text for entry in row] for row in grid.rows]) for grid in grids}

    def notes(self, grids: list[Grid]) -> list[str]:
        """What a reader needs in order to read these grids."""
        entries = [entry for grid in grids for row in grid.rows for entry in row[1:]]
        unit = "points" if self.metric in GAPS else "percent"
        notes = [f"{METRICS[self.metric]} in {unit}{_basis(most_seeds(self.cells))}."]
        if any("(n=" in entry.text for entry in entries):
            notes.append("An entry with fewer seeds gives their number as n.")
        if any(entry.is_best for entry in entries):
            rivals = " of those that never saw the target" if any(cell.saw_target for cell in self.cells) else ""
            notes.append(f"Bold marks the highest mean{rivals}, which need not be a significant lead.")
        if any(SMALL_MARK in entry.text for entry in entries):
            notes.append(SMALL_NOTE)
        if any(cell.paper for cell in self.cells):
            notes.append("A paper's figure, in brackets, is from its own setting.")
        if any(entry.text.startswith("- ") or entry.text == "-" for entry in entries):
            notes.append("A dash is a cell with no rows, or a mean for which no seed has a number on every domain.")
        return notes + self.remarks

    def _laid_out(self) -> list[Grid]:
        higher_is_better = self.metric not in GAPS
        return list(lay_out(self.cells, higher_is_better))

    def _csv(self) -> str:
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        writer.writerow([*(column.name for column in fields(Cell)), "metric"])
        writer.writerows([*map(spreadsheet_text, asdict(cell).values()), self.metric] for cell in self.cells)
        return buffer.getvalue().rstrip("\n")

    def _markdown(self) -> str:
        grids = self._laid_out()
        notes = self.notes(grids) + [f"Missing run: {folder}" for folder in self.missing]
        if self.winning_draws:
            grids.append(draws_grid(self.winning_draws))
        blocks = [_markdown_grid(grid) for grid in grids]
        return "\n\n".join([*blocks, "\n".join(f"- {markdown_text(note)}" for note in notes)])

    def _latex(self) -> str:
        incomplete = [f"{len(self.missing)} planned run(s) are missing."] if self.missing else []
        blocks = [r"% Needs \usepackage{booktabs}."]
        for grid in self._laid_out():
            blocks.append(latex_table(grid, " ".join([f"{grid.title}.", *self.notes([grid]), *incomplete])))
        if self.winning_draws:
            grid = draws_grid(self.winning_draws)
            blocks.append(latex_table(grid, f"{grid.title}."))
        blocks += [f"% Missing run: {latex_text(folder)}" for folder in self.missing]
        return "\n\n".join(blocks)


def _basis(seeds: int) -> str:
    if seeds > 1:
        return f": the mean over {seeds} seeds and its standard error"
    return ": from one seed" if seeds else ""


def _markdown_grid(grid: Grid) -> str:
    header = [markdown_text(name) for name in grid.flat_header()]
    rows = [[_markdown_entry(entry) for entry in row] for row in grid.rows]
    return f"**{markdown_text(grid.title)}**\n\n{plain_table(header, rows, 'pipe')}"


def _markdown_entry(entry: Entry) -> str:
    text = markdown_text(entry.text)
    return f"**{text}**" if entry.is_best else text

"""The tables of some runs, in each format."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from dgsplits._utils.text import markdown_text, plain_table, spreadsheet_text
from dgsplits.errors import check_choice
from dgsplits.metrics.caveats import Caveat, Footnotes, Kind, merged
from dgsplits.metrics.display import METRIC_NAMES
from dgsplits.metrics.ipoop.counts import GAPS, LOSSES
from dgsplits.metrics.rows import is_pooled
from dgsplits.runs.predictions import Result, caveats_of
from dgsplits.tables.grids import (
    ABOVE,
    BELOW,
    BENCHMARK_TABLES,
    Entry,
    Grid,
    Statistic,
    WinningDraw,
    as_text,
    draws_grid,
    footnotes_of,
    lay_out,
)
from dgsplits.tables.latex import latex_table
from dgsplits.tables.training_notes import training_notes

FORMATS = ("markdown", "latex", "csv", "json")
POOLED_NOTE = "An accuracy on CWDG's or a dataset's own test rows is pooled over them, not a mean over domains."
_UNEVEN_NOTE = (
    "IP and OOP hold different classes here, which alone can make or hide a gap. The matched gap is IP minus OOP "
    "accuracy within each domain and class, in points."
)
_CSV_COLUMNS = (
    *("table", "method", "column", "mean", "standard_error", "seeds"),
    *("paper", "scope", "small", "saw_target", "metric", "caveats"),
)
_BASELINE_COLUMNS = ("difference", "low", "high", "p_value", "differs")


@dataclass(frozen=True)
class Tables:
    """`cells` hold fractions, as do the CSV and JSON forms. Markdown and LaTeX are in percent."""

    cells: list[Statistic]
    missing: list[str]
    metric: str = "accuracy"
    winning_draws: list[WinningDraw] = field(default_factory=list)
    split: str | None = None  # the release that the predictions are scored on, where that is not their own
    baseline: str | None = None
    untested: list[Caveat] = field(default_factory=list)  # why some rows are absent, or not set against the baseline
    # Each result with the tables that it is in, so that any choice of cells has the notes of its own runs.
    results: list[tuple[Result, set[str]]] = field(default_factory=list, compare=False, repr=False)
    latex_names: dict[str, str] = field(default_factory=dict)  # the user's own LaTeX for names of rows and columns

    @cached_property
    def caveats(self) -> list[Caveat]:
        """One that only some runs have marks the numbers that rest on them."""
        unmeasured = [result for result, tables in self.results if not tables]
        metrics = {cell.metric for cell in self.cells}
        of_runs = [
            replace(caveat, is_marked=bool(caveat.methods))
            for caveat in caveats_of(self._results_behind + unmeasured, self.metric, self.missing)
            # Selecting by a benchmark's own metric needs no remark where a table shows that metric too.
            if not (caveat.kind is Kind.OTHER_SELECTION_METRIC and metrics.issuperset(caveat.names))
        ]
        reasons = (caveat for cell in self.cells for caveat in cell.reasons)
        of_numbers = [caveat for caveat in reasons if caveat.is_marked or caveat.kind is Kind.SEEDS_LEFT_OUT]
        return merged([*of_runs, *of_numbers, *self.untested])

    @cached_property
    def _results_behind(self) -> list[Result]:
        rows = {(cell.table, cell.method) for cell in self.cells}
        if not rows:  # the winning draws alone
            return [result for result, tables in self.results if tables]
        return [result for result, tables in self.results if any((name, result.method) in rows for name in tables)]

    @cached_property
    def footnotes(self) -> Footnotes:
        return footnotes_of(self.cells, self.caveats)

    @cached_property
    def seeds(self) -> int:
        return max((cell.seeds for cell in self.cells), default=0)

    @property
    def remarks(self) -> list[str]:
        return [caveat.text for caveat in self.caveats]

    def __str__(self) -> str:
        return self.render()

    def render(self, format: str = "markdown") -> str:
        check_choice("--format", format, FORMATS)
        if format == "json":
            return self._json()
        if format == "csv":
            return self._csv()
        return self._latex() if format == "latex" else self._markdown()

    @property
    def basis(self) -> str:
        if self.seeds > 1:
            return f": the mean over {self.seeds} seeds and its standard error"
        return ": from one seed" if self.seeds else ""

    def text(self, cell: Statistic | None) -> str:
        return as_text(cell, self.seeds, self.footnotes)

    def laid_out(self) -> list[Grid]:
        return list(lay_out(self.cells, self.text))

    def only(self, name: str) -> "Tables":
        choices = {grid.name: {entry.statistic for row in grid.rows for entry in row} for grid in self.laid_out()}
        # Where a benchmark reports another metric than accuracy, that is its summary.
        summaries = [key for key in choices if key in ("benchmark", *BENCHMARK_TABLES)]
        summaries = summaries or [key for key in choices if key.endswith("summary")]
        for cell in self.cells:
            choices.setdefault(cell.table, set()).add(cell)
        if len(summaries) == 1:
            choices = {"summary": choices[summaries[0]]} | choices
        check_choice("--only", name, [*choices, *(["draws"] if self.winning_draws else [])])
        if name == "draws":
            return replace(self, cells=[])
        return replace(self, cells=[cell for cell in self.cells if cell in choices[name]], winning_draws=[])

    def notes(self, grids: list[Grid]) -> list[str]:
        """A line each on the numbers, on the training and on the signs in these grids, and then the caveats."""
        entries = [entry for grid in grids for row in grid.rows for entry in row[1:]]
        lines = map(" ".join, (self._on_numbers(), training_notes(self._results_behind), self.signs(entries)))
        return [*filter(None, lines), *self.footnotes.lines()]

    def _on_numbers(self) -> Iterator[str]:
        added = {cell.metric for cell in self.cells if cell.part == "gap"} - {self.metric}
        metrics = ({cell.metric for cell in self.cells} - added) or added or {self.metric}
        first, *others = (name for metric, name in METRIC_NAMES.items() if metric in metrics)
        names = ", ".join([first, *(name[0].lower() + name[1:] for name in others)])
        unit = "points" if metrics.issubset(GAPS) else "nats" if self.metric == "nll" else "percent"
        yield f"{names} in {unit}{self.basis}."
        if self.metric in LOSSES:
            yield "Lower is better."
        if self.metric == "ece":
            yield "Few rows raise it, so the brackets give what a calibrated model would get on as many."
        if any(cell.label and not (cell.domain or is_pooled(str(cell.protocol))) for cell in self.cells):
            yield "A class's number is a mean over domains."
        if added == {"matched_gap"}:  # which a table has unasked only on an uneven split
            yield _UNEVEN_NOTE
        if any(cell.pools_assignments for cell in self.cells):
            yield "The error of a mean over CWDG assignments covers the choice of assignment as well as the seeds."
        if self.split:
            yield f"The stored predictions are scored on the split of {self.split}."
        if any(cell.protocol and is_pooled(cell.protocol) for cell in self.cells) and self.metric != "matched_gap":
            yield POOLED_NOTE.replace("An accuracy", "A number") if self.metric in LOSSES else POOLED_NOTE

    def signs(self, entries: Sequence[Entry] = ()) -> Iterator[str]:
        if any(0 < cell.seeds < self.seeds for cell in self.cells):
            yield "An entry with fewer seeds gives their number as n."
        if any(entry.is_best for entry in entries):
            rivals = " of those that never saw the target" if any(cell.saw_target for cell in self.cells) else ""
            best = "lowest" if self.metric in LOSSES else "highest"
            yield f"Bold marks the {best} mean{rivals}, which need not be a significant lead."
        if any(cell.difference is not None for cell in self.cells):
            sides = "above (worse) or below (better)" if self.metric in LOSSES else "above or below"
            yield (
                f"{ABOVE} and {BELOW} mark a method {sides} {self.baseline}, by a test over seeds and test "
                "images at the 5% level, with Holm's correction in each column. An unmarked entry may still differ."
            )
        if any(cell.paper for cell in self.cells):
            yield "A paper's figure, in brackets, is from its own setting."
        if any(entry.statistic is None or entry.statistic.mean is None for entry in entries):
            yield "A dash is a cell with no rows, or a mean for which no seed has a number on every domain."

    def _json(self) -> str:
        content = {key: getattr(self, key) for key in ("missing", "metric", "split", "baseline", "remarks")}
        content["winning_draws"] = list(map(asdict, self.winning_draws))
        content["caveats"] = [caveat.as_dict() for caveat in self.caveats]
        content["training"] = list(training_notes(self._results_behind))
        return json.dumps({"cells": list(map(_fields, self.cells))} | content, indent=2)

    def _csv(self) -> str:
        buffer = io.StringIO()
        columns = [*_CSV_COLUMNS, *(_BASELINE_COLUMNS if self.baseline else ())]
        columns += ["if_calibrated"] if self.metric == "ece" else []
        writer = csv.DictWriter(buffer, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        of_cells = {code for cell in self.cells for code in cell.caveats}
        shared = tuple(caveat.code for caveat in self.footnotes.caveats if caveat.code not in of_cells)
        for cell in self.cells:
            values = _fields(cell) | {"caveats": " ".join(cell.caveats + shared)}
            writer.writerow({key: spreadsheet_text(value) for key, value in values.items()})
        return buffer.getvalue().rstrip("\n")

    def _markdown(self) -> str:
        grids = self.laid_out()
        notes = self.notes(grids)
        if self.winning_draws:
            grids.append(draws_grid(self.winning_draws))
        blocks = [_markdown_grid(grid) for grid in grids]
        return "\n\n".join([*blocks, "\n".join(f"- {markdown_text(note)}" for note in notes)])

    def _latex(self) -> str:
        blocks = [r"% Needs \usepackage{booktabs,graphicx}."]
        for name in (grid.name for grid in self.laid_out()):
            alone = self.only(name)  # so that its caption gives its own seeds and footnotes
            (grid,) = alone.laid_out()
            label = name if self.metric == "accuracy" else f"{name}-{self.metric}"
            label += "-by-class" if any(cell.label is not None for cell in self.cells) else ""
            blocks.append(
                latex_table(grid, " ".join([f"{grid.title}.", *alone.notes([grid])]), label, self.latex_names)
            )
        if self.winning_draws:
            grid = draws_grid(self.winning_draws)
            blocks.append(latex_table(grid, f"{grid.title}.", grid.name, self.latex_names))
        return "\n\n".join(blocks)


def _fields(cell: Statistic) -> dict[str, Any]:
    return {key: value for key, value in vars(cell).items() if key != "reasons"} | {"caveats": cell.caveats}


def _markdown_grid(grid: Grid) -> str:
    header = [markdown_text(name) for name in grid.flat_header()]
    rows = [[_markdown_entry(entry) for entry in row] for row in grid.rows]
    return f"**{markdown_text(grid.title)}**\n\n{plain_table(header, rows, 'pipe')}"


def _markdown_entry(entry: Entry) -> str:
    text = markdown_text(entry.text)
    return f"**{text}**" if entry.is_best else text

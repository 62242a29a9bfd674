"""The tables of some runs, in each format."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from statistics import mode

from dgsplits._utils.text import markdown_text, plain_table, spreadsheet_text
from dgsplits.errors import check_choice
from dgsplits.metrics.caveats import Caveat, Kind
from dgsplits.metrics.display import METRIC_NAMES
from dgsplits.metrics.ipoop.counts import GAPS
from dgsplits.runs.predictions import Result, caveats_of
from dgsplits.tables.grids import (
    ABOVE,
    BELOW,
    BENCHMARK_TABLES,
    MATCHED_TABLES,
    Entry,
    Grid,
    Statistic,
    WinningDraw,
    draws_grid,
    lay_out,
    metric_of,
    most_seeds,
    one_table,
)
from dgsplits.tables.latex import latex_table
from dgsplits.tables.training_facts import training_facts

FORMATS = ("markdown", "latex", "csv", "json")
POOLED_NOTE = "An accuracy on CWDG's or a dataset's own test rows is pooled over them, not a mean over domains."
_UNEVEN_NOTE = (
    "IP and OOP hold different classes here, which alone can make or hide a gap. The matched gap is IP minus OOP "
    "accuracy within each domain and class, in points."
)
_SELECTIONS = {
    "validation": "validation on source rows",
    "last": "taking the last step",
    "leave-one-domain-out": "leaving out each source domain in turn",
    "oracle": "the target's own validation rows",
    "test": "the test rows",
}
_CSV_COLUMNS = (
    *("table", "method", "column", "mean", "standard_error", "seeds"),
    *("paper", "scope", "small", "saw_target", "metric", "caveats"),
)
_BASELINE_COLUMNS = ("difference", "low", "high", "p_value", "differs")
_OF_THE_WHOLE = (
    Kind.UNEQUAL_SEARCH,
    Kind.MISSING_RUNS,
    Kind.ONE_SEED,
    Kind.OTHER_SELECTION_METRIC,
    Kind.MIXED_VERSIONS,
)


@dataclass(frozen=True)
class Tables:
    """`cells` hold fractions, as do the CSV and JSON forms. Markdown and LaTeX are in percent."""

    cells: list[Statistic]
    missing: list[str]
    metric: str = "accuracy"
    winning_draws: list[WinningDraw] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    selections: list[str] = field(default_factory=list)  # the rules of its trained methods
    searches: list[str | None] = field(default_factory=list)  # their budgets; None stands for no search
    split: str | None = None  # the release that the predictions are scored on, where that is not their own
    baseline: str | None = None
    backbones: list[str] = field(default_factory=list)  # of the runs that dgsplits trained
    steps: dict[str, list[int]] = field(default_factory=dict)  # their lengths by row, the shortest first
    most_targets: int = 1  # the most domains that one run held out, of the runs whose columns are single domains
    # Each result with the tables that it is in, so that one table's notes can be of its own runs.
    results: list[tuple[Result, set[str]]] = field(default_factory=list, compare=False, repr=False)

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

    def grids(self) -> dict[str, tuple[list[str], list[list[str]]]]:
        """Each table's header and rows as plain text, by its title."""
        grids = self._each_table()
        return {grid.title: (grid.header, [[entry.text for entry in row] for row in grid.rows]) for grid in grids}

    def laid_out(self) -> list[Grid]:
        return list(lay_out(self.cells, self.metric))

    def only(self, name: str) -> "Tables":
        grids = {grid.name: grid for grid in (*self.laid_out(), *self._each_table())}
        # Where a benchmark reports another metric than accuracy, that is its summary.
        summaries = [grid for grid in self.laid_out() if grid.name in ("benchmark", *BENCHMARK_TABLES)]
        summaries = summaries or [grid for grid in self.laid_out() if grid.name.endswith("summary")]
        if len(summaries) == 1:
            grids = {"summary": summaries[0]} | grids
        check_choice("--only", name, [*grids, *(["draws"] if self.winning_draws else [])])
        if name == "draws":
            return replace(self, cells=[])
        shown = {entry.statistic for row in grids[name].rows for entry in row}
        cells = [cell for cell in self.cells if cell in shown]
        results = self._results_behind(cells)
        caveats = list(self._caveats_of(cells, results))
        return replace(self, cells=cells, winning_draws=[], caveats=caveats, **training_facts(results))

    def _results_behind(self, cells: list[Statistic]) -> list[Result]:
        rows = {(cell.table, cell.method) for cell in cells}
        return [result for result, tables in self.results if any((name, result.method) in rows for name in tables)]

    def _caveats_of(self, cells: list[Statistic], results: list[Result]) -> Iterator[Caveat]:
        """Without what concerns only the other tables, and counting only these results."""
        of_runs = {caveat.kind for caveat in caveats_of(self._results_behind(self.cells), self.metric)}
        recounted = {caveat.kind: caveat for caveat in caveats_of(results, self.metric)}
        for caveat in self.caveats:
            is_of_all = caveat.kind not in of_runs and not _has(self.cells, caveat)
            if caveat.kind in recounted:
                yield replace(recounted[caveat.kind], is_marked=caveat.is_marked)
            elif is_of_all or _has(cells, caveat):
                yield caveat

    def _each_table(self) -> Iterator[Grid]:
        for name in dict.fromkeys(cell.table for cell in self.cells):
            cells = [cell for cell in self.cells if cell.table == name]
            yield one_table(cells, marks_best=False, seeds=most_seeds(self.cells), metric=self.metric)

    def notes(self, grids: list[Grid]) -> list[str]:
        """How to read these grids, and then the caveats."""
        entries = [entry for grid in grids for row in grid.rows for entry in row[1:]]
        shown = [entry.statistic for entry in entries]
        seeds = most_seeds(self.cells)
        unit = "points" if self.metric in GAPS else "percent"
        asked = [cell for cell in shown if cell and cell.table not in MATCHED_TABLES]
        metrics = {metric_of(cell.table, self.metric) for cell in asked or shown if cell} or {self.metric}
        first, *others = (name for metric, name in METRIC_NAMES.items() if metric in metrics)
        names = ", ".join([first, *(name[0].lower() + name[1:] for name in others)])
        notes = [f"{names} in {unit}{_basis(seeds)}."]
        if any(cell and cell.table in MATCHED_TABLES for cell in shown):
            notes.append(_UNEVEN_NOTE)
        if self.steps:
            notes.append(_training_note(self.backbones, self.steps))
        if self.most_targets > 1:
            notes.append(f"A run held out up to {self.most_targets} domains at once, which left fewer to train on.")
        if self.selections:
            notes.append(_selection_note(self.selections, self.searches))
        if any(cell and cell.pools_assignments for cell in shown):
            notes.append(
                "The error of a mean over CWDG assignments covers the choice of assignment as well as the seeds."
            )
        if self.split:
            notes.append(f"The stored predictions are scored on the split of {self.split}.")
        if any(cell and cell.table.startswith(("cwdg", "given")) for cell in shown) and self.metric != "matched_gap":
            notes.append(POOLED_NOTE)
        if any(cell and 0 < cell.seeds < seeds for cell in shown):
            notes.append("An entry with fewer seeds gives their number as n.")
        if any(entry.is_best for entry in entries):
            rivals = " of those that never saw the target" if any(cell.saw_target for cell in self.cells) else ""
            notes.append(f"Bold marks the highest mean{rivals}, which need not be a significant lead.")
        if self.baseline:
            notes.append(baseline_note(self.baseline))
        if any(cell.paper for cell in self.cells):
            notes.append("A paper's figure, in brackets, is from its own setting.")
        if any(cell is None or cell.mean is None for cell in shown):
            notes.append("A dash is a cell with no rows, or a mean for which no seed has a number on every domain.")
        codes = {code for cell in shown if cell for code in cell.caveats}
        applying = [caveat for caveat in self.caveats if not caveat.is_marked or caveat.code in codes]
        return notes + [caveat.line for caveat in applying]

    def _json(self) -> str:
        caveats = {"caveats": [caveat.as_dict() for caveat in self.caveats], "remarks": self.remarks}
        fields = asdict(replace(self, results=[]))
        del fields["results"]
        return json.dumps(fields | caveats, indent=2)

    def _csv(self) -> str:
        buffer = io.StringIO()
        columns = [*_CSV_COLUMNS, *(_BASELINE_COLUMNS if self.baseline else ())]
        writer = csv.DictWriter(buffer, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        for cell in self.cells:
            metric = metric_of(cell.table, self.metric)
            values = asdict(cell) | {"metric": metric, "caveats": " ".join(cell.caveats + self._shared_codes())}
            writer.writerow({key: spreadsheet_text(value) for key, value in values.items()})
        return buffer.getvalue().rstrip("\n")

    def _shared_codes(self) -> tuple[str, ...]:
        return tuple(caveat.code for caveat in self.caveats if caveat.kind in _OF_THE_WHOLE)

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
            alone = self.only(name)  # so that its caption gives its own seeds
            (grid,) = alone.laid_out()
            label = name if self.metric == "accuracy" else f"{name}-{self.metric}"
            blocks.append(latex_table(grid, " ".join([f"{grid.title}.", *alone.notes([grid])]), label))
        if self.winning_draws:
            grid = draws_grid(self.winning_draws)
            blocks.append(latex_table(grid, f"{grid.title}.", grid.name))
        return "\n\n".join(blocks)


def _has(cells: list[Statistic], caveat: Caveat) -> bool:
    return any(caveat.code in cell.caveats for cell in cells)


def baseline_note(baseline: str) -> str:
    return (
        f"{ABOVE} and {BELOW} mark a method above or below {baseline}, by a test over seeds and test images at the 5% "
        "level, corrected for the comparisons in its column (Holm). An unmarked entry may still differ."
    )


def _training_note(backbones: list[str], steps: dict[str, list[int]]) -> str:
    lengths = {row: _length(own) for row, own in steps.items()}
    usual = mode(lengths.values())
    others = ", and ".join(f"{length} for {row}" for row, length in lengths.items() if length != usual)
    note = f"dgsplits trained its runs for {usual} steps, on {' or '.join(backbones)}."
    return f"{note} The number of steps is set to {others}." if others else note


def _length(steps: list[int]) -> str:
    return f"{steps[0]:,}" if len(steps) == 1 else f"{steps[0]:,} to {steps[-1]:,}"


def _selection_note(selections: list[str], searches: list[str | None]) -> str:
    unnamed_first = sorted(selections, key=lambda selection: selection != "validation")
    rule, *others = (_SELECTIONS.get(selection, "a rule that we did not see") for selection in unnamed_first)
    note = f"Models are selected by {rule}{_search_clause(searches)}."
    if others:
        note += f" Where a row's name says so, they are selected by {', or by '.join(others)}."
    return note


def _search_clause(searches: list[str | None]) -> str:
    budgets = " or ".join(filter(None, searches))
    if not budgets:
        return ", with no random search" if searches else ""
    return f", after a random search of {budgets}{', or of none for some rows' if None in searches else ''}"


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

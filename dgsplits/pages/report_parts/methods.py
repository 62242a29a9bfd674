"""The report's tables of methods, which rearrange the numbers of `baselines table`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dgsplits.metrics.caveats import merged
from dgsplits.metrics.ipoop.counts import PARTS
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.runs.grids import GAP_TITLES, TITLES, Entry, Grid, Statistic, lay_out, most_seeds, one_table
from dgsplits.runs.measurements import table_name
from dgsplits.runs.results import Result
from dgsplits.runs.tabulate import tabulate

_PROTOCOL_TITLES = {
    HELD_OUT: "Mean over the held-out domains",
    "cwdg": "Pooled over the held-out cells",
    "given": "Pooled over the official test rows",
}


@dataclass(frozen=True)
class MethodTables:
    summaries: list[Grid]  # one for each protocol
    details: list[Grid]  # by domain, and whatever else the runs tracked
    notes: list[str]

    @property
    def lacks_a_mean(self) -> bool:
        rows = (row[1:] for grid in self.summaries for row in grid.rows)
        return any(all(entry.statistic is None or entry.statistic.mean is None for entry in row) for row in rows)


def method_tables(results: Sequence[Result]) -> MethodTables:
    tables = tabulate(results)
    gap_cells = []
    caveats = list(tables.caveats)
    for metric, title in GAP_TITLES.items():
        gaps = tabulate(results, metric=metric)
        gap_cells += [replace(cell, column=title) for cell in gaps.cells if cell.scope == "dataset"]
        caveats += [caveat for caveat in gaps.caveats if caveat.is_marked]
    summaries = []
    for protocol in dict.fromkeys(result.protocol for result in results):
        methods = list(dict.fromkeys(result.method for result in results if result.protocol == protocol))
        summaries.append(_summary(protocol, methods, tables.cells, gap_cells))
    details = _details(tables.cells)
    return MethodTables(summaries, details, replace(tables, caveats=merged(caveats)).notes(summaries + details))


def tables_across_configs(results: Sequence[Result]) -> MethodTables:
    tables = tabulate(results)
    grids = list(lay_out(tables.cells))
    return MethodTables(grids[:1], grids[1:], tables.notes(grids))


def _summary(protocol: str, methods: list[str], cells: list[Statistic], gap_cells: list[Statistic]) -> Grid:
    """Every method's IP, OOP and All side by side, with the best marked, and then its gaps, which have no best."""
    accuracies = [
        replace(cell, column=TITLES[part])
        for part in PARTS
        for cell in cells
        if cell.table == table_name(protocol, part) and cell.scope == "dataset"
    ]
    gaps = [cell for cell in gap_cells if cell.table == table_name(protocol, "gap")]
    header = ["method"]
    rows = [[Entry(method)] for method in methods]
    for own, marks_best in ((accuracies, True), (gaps, False)):
        if own:
            grid = one_table([replace(cell, table="all") for cell in own], marks_best, most_seeds(cells))
            header += grid.header[1:]
            entries = {row[0].text: row[1:] for row in grid.rows}
            for row in rows:
                row += entries.get(row[0].text, [Entry("-")] * len(grid.header[1:]))
    return Grid(protocol, _PROTOCOL_TITLES[protocol], header, rows)


def _details(cells: list[Statistic]) -> list[Grid]:
    """The tables that the summaries do not already hold."""
    names = dict.fromkeys(cell.table for cell in cells if cell.table in (*PARTS, "lowest", "highest"))
    return [one_table([cell for cell in cells if cell.table == name], True, most_seeds(cells)) for name in names]

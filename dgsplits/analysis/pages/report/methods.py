"""The report's tables of methods, which rearrange the numbers of `baselines table`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dgsplits.analysis.correctness import official_zero_shot_result
from dgsplits.analysis.split_view import SplitView
from dgsplits.metrics.caveats import merged
from dgsplits.metrics.ipoop.counts import PARTS
from dgsplits.metrics.rows import BENCHMARK_METRICS, HELD_OUT
from dgsplits.runs.predictions import Result
from dgsplits.runs.record import ZERO_SHOT, Targets
from dgsplits.runs.row_names import RowName
from dgsplits.tables.grids import (
    BENCHMARK_HEADINGS,
    GAP_TITLES,
    TITLES,
    Entry,
    Grid,
    Statistic,
    lay_out,
    most_seeds,
    one_table,
)
from dgsplits.tables.measurements import table_name
from dgsplits.tables.tabulate import tabulate

OWN_CLASSIFIER_RUN = RowName(ZERO_SHOT, ("run",))  # which repeats the release's own predictions
_PROTOCOL_TITLES = {
    HELD_OUT: "Mean over the held-out domains",
    "cwdg": "Pooled over the held-out cells",
    "given": "Pooled over the official test rows",
}


@dataclass(frozen=True)
class MethodTables:
    summaries: list[Grid]  # for each protocol
    details: list[Grid]  # by domain, and whatever else the runs tracked
    notes: list[str]
    cells: list[Statistic]

    @property
    def lacks_a_mean(self) -> bool:
        rows = (row[1:] for grid in self.summaries for row in grid.rows)
        return any(all(entry.statistic is None or entry.statistic.mean is None for entry in row) for row in rows)


def with_official_zero_shot(view: SplitView, config: str, results: Sequence[Result]) -> list[Result]:
    """The release's classifier stands beside the methods on their official test rows."""
    if view.rule is None:
        return list(results)
    sets = {result.targets for result in results if result.protocol == "given"}
    table = view.table(config)
    has_test_rows = "source_split" in table and "test" in table["source_split"]
    if has_test_rows and view.release.dataset(config).known in BENCHMARK_METRICS:
        sets.add(())
    official = [official_zero_shot_result(view, config, targets) for targets in sorted(sets)]
    return official + [result for result in results if not (result.run and result.run.name == OWN_CLASSIFIER_RUN)]


def method_tables(results: Sequence[Result]) -> MethodTables:
    tables = tabulate(results)
    gap_cells = []
    caveats = list(tables.caveats)
    for metric, title in GAP_TITLES.items():
        gaps = tabulate(results, metric=metric)
        gap_cells += [replace(cell, column=title) for cell in gaps.cells if _is_total(cell)]
        caveats += [caveat for caveat in gaps.caveats if caveat.is_marked]
    summaries = []
    details: list[Grid] = []
    cells = tables.cells
    for protocol in dict.fromkeys(result.protocol for result in results):
        if own := [result for result in results if result.protocol == protocol and not result.targets]:
            summaries.append(_summary(own, (), cells, gap_cells))
    of_targets = [cell for cell in cells if cell.table == "given" and cell.targets]
    sets = dict.fromkeys(cell.targets for cell in of_targets)
    if len(sets) > 1:
        grid = one_table(of_targets, True, most_seeds(cells))
        summaries.append(replace(grid, title=f"{_PROTOCOL_TITLES['given']} of each target"))
    for targets in sets:
        own = [result for result in results if result.targets in targets]
        is_detail = len(sets) > 1 and len(targets) == 1
        (details if is_detail else summaries).append(_summary(own, targets, cells, gap_cells))
    summaries.sort(key=lambda grid: grid.name != "given")
    details += _details(cells)
    return MethodTables(summaries, details, replace(tables, caveats=merged(caveats)).notes(summaries + details), cells)


def tables_across_configs(results: Sequence[Result]) -> MethodTables:
    tables = tabulate(results)
    grids = list(lay_out(tables.cells))
    return MethodTables(grids[:1], grids[1:], tables.notes(grids), tables.cells)


def ranked_column(grid: Grid) -> int:
    """A benchmark's own metric, OOP where domains are held out, and otherwise all the rows or the last mean."""
    places = {title: place for place, title in enumerate(grid.header)}
    part = "oop" if grid.name in (HELD_OUT, "summary") else "all"
    wanted = (*BENCHMARK_HEADINGS.values(), TITLES[part], TITLES["all"])
    return next((places[title] for title in wanted if title in places), len(grid.header) - 1)


def _is_total(cell: Statistic) -> bool:
    """Whether it is of a whole dataset or of a set of targets, and not of one domain."""
    return cell.scope == "dataset" or bool(cell.targets)


def _title(results: Sequence[Result], targets: tuple[Targets, ...]) -> str:
    if len(targets) > 1:
        return "Mean over the targets, each on its official test rows"
    if results[0].protocol == HELD_OUT and not any(result.is_trained for result in results):
        return "Mean over the domains, each on all its rows"  # nothing was held out
    return _PROTOCOL_TITLES[results[0].protocol] + (f" of {'+'.join(targets[0])}" if targets else "")


def _summary(
    results: Sequence[Result], targets: tuple[Targets, ...], cells: list[Statistic], gap_cells: list[Statistic]
) -> Grid:
    """Every method's accuracies side by side, with the best marked, and then its gaps, which have no best."""
    protocol = results[0].protocol
    methods = dict.fromkeys(result.method for result in results)
    accuracies = [
        replace(cell, column=TITLES[part])
        for part in PARTS
        for cell in cells
        if cell.table == table_name(protocol, part) and _is_total(cell) and cell.targets == targets
    ]
    if protocol == "given" and not targets:
        of_benchmark = (cell for cell in cells if cell.table in BENCHMARK_HEADINGS)
        accuracies = [*(replace(cell, column=BENCHMARK_HEADINGS[cell.table]) for cell in of_benchmark), *accuracies]
    gaps = [cell for cell in gap_cells if cell.table == table_name(protocol, "gap") and cell.targets == targets]
    header = ["method"]
    rows = [[Entry(method)] for method in methods]
    for own, marks_best in ((accuracies, True), (gaps, False)):
        if own:
            grid = one_table([replace(cell, table="all") for cell in own], marks_best, most_seeds(cells))
            header += grid.header[1:]
            entries = {row[0].text: row[1:] for row in grid.rows}
            for row in rows:
                row += entries.get(row[0].text, [Entry("-")] * len(grid.header[1:]))
    return Grid(protocol, _title(results, targets), header, rows)


def _details(cells: list[Statistic]) -> list[Grid]:
    """The tables that the summaries do not already hold."""
    names = dict.fromkeys(cell.table for cell in cells if cell.table in (*PARTS, "lowest", "highest"))
    return [one_table([cell for cell in cells if cell.table == name], True, most_seeds(cells)) for name in names]

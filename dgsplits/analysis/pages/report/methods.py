"""The report's tables of methods, which rearrange the numbers of `baselines table`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dgsplits.analysis.correctness import official_zero_shot_result
from dgsplits.analysis.split_view import SplitView
from dgsplits.metrics.ipoop.counts import PARTS
from dgsplits.metrics.rows import BENCHMARK_METRICS, HELD_OUT
from dgsplits.runs.predictions import Result
from dgsplits.runs.record import ZERO_SHOT, Targets
from dgsplits.runs.row_names import RowName
from dgsplits.tables.grids import BENCHMARK_HEADINGS, GAP_TITLES, TITLES, Entry, Grid, Statistic, one_table
from dgsplits.tables.measurements import table_name
from dgsplits.tables.rendering import Tables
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
    tables: Tables

    @property
    def notes(self) -> list[str]:
        return self.tables.notes(self.summaries + self.details)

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
    gaps = [cell for metric in GAP_TITLES for cell in tabulate(results, metric=metric).cells if _is_total(cell)]
    tables = replace(tables, cells=tables.cells + gaps)
    summaries = []
    details: list[Grid] = []
    for protocol in dict.fromkeys(result.protocol for result in results):
        if own := [result for result in results if result.protocol == protocol and not result.targets]:
            summaries.append(_summary(own, (), tables))
    of_targets = [cell for cell in tables.cells if cell.table == "given" and cell.targets]
    sets = dict.fromkeys(cell.targets for cell in of_targets)
    if len(sets) > 1:
        grid = one_table(of_targets, tables.text)
        summaries.append(replace(grid, title=f"{_PROTOCOL_TITLES['given']} of each target"))
    for targets in sets:
        own = [result for result in results if result.targets in targets]
        is_detail = len(sets) > 1 and len(targets) == 1
        (details if is_detail else summaries).append(_summary(own, targets, tables))
    summaries.sort(key=lambda grid: grid.name != "given")
    return MethodTables(summaries, details + _details(tables), tables)


def tables_across_configs(results: Sequence[Result]) -> MethodTables:
    tables = tabulate(results)
    grids = tables.laid_out()
    return MethodTables(grids[:1], grids[1:], tables)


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


def _summary(results: Sequence[Result], targets: tuple[Targets, ...], tables: Tables) -> Grid:
    """Every method's accuracies side by side, after a benchmark's own metrics, and then its gaps."""
    protocol = results[0].protocol
    totals = [
        cell for cell in tables.cells if cell.protocol == protocol and cell.targets == targets and _is_total(cell)
    ]
    titles = BENCHMARK_HEADINGS | {table_name(protocol, part): TITLES[part] for part in PARTS}
    cells = [replace(cell, column=title) for name, title in titles.items() for cell in totals if cell.table == name]
    cells += [replace(cell, column=GAP_TITLES[cell.metric]) for cell in totals if cell.part == "gap"]
    header, rows = ["method"], {}
    if cells:
        grid = one_table([replace(cell, table="all") for cell in cells], tables.text)
        header, rows = grid.header, {row[0].text: row for row in grid.rows}
    methods = dict.fromkeys(result.method for result in results)
    blank = [Entry("-")] * (len(header) - 1)
    return Grid(protocol, _title(results, targets), header, [rows.get(name, [Entry(name), *blank]) for name in methods])


def _details(tables: Tables) -> list[Grid]:
    """The tables that the summaries do not already hold."""
    names = dict.fromkeys(cell.table for cell in tables.cells if cell.table in (*PARTS, "lowest", "highest"))
    return [one_table([cell for cell in tables.cells if cell.table == name], tables.text) for name in names]

"""The report's tables of methods. Runs go through the code of `baselines table`, and the rest through `evaluate`'s."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from dgsplits.analysis.correctness import Predicted
from dgsplits.analysis.gaps import IS_KEPT, counts_at
from dgsplits.analysis.split_view import SplitView
from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.release_runs import ZERO_SHOT
from dgsplits.metrics.ipoop.scoring import PARTS
from dgsplits.metrics.rows import score_rows
from dgsplits.pages.report_parts.split_numbers import split_numbers
from dgsplits.release.manifest import config_digest
from dgsplits.runs.gather import Run
from dgsplits.runs.grids import MEAN, Cell, Entry, Grid, lay_out, most_seeds, one_table
from dgsplits.runs.tables import Tables
from dgsplits.runs.tabulate import tabulate_runs

_PART_TITLES = {"ip": "IP", "oop": "OOP", "all": "All"}
_GAP_TITLES = {"gap": "Gap", "matched_gap": "Matched gap"}
_PROTOCOL_TITLES = {
    None: "Mean over the held-out domains",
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
        return any(all(entry.text == "-" for entry in row[1:]) for grid in self.summaries for row in grid.rows)


def method_tables(view: SplitView, config: str, predictions: Sequence[Predicted]) -> MethodTables:
    table = view.table(config)
    runs = [predicted.run for predicted in predictions if predicted.run]
    of_runs = _tabulate(view, runs)
    cells: list[Cell] = []
    gap_cells: list[Cell] = []
    for predicted in predictions:
        if predicted.run is None:
            rows = predicted.rows.join(table, on="id")
            cells += _accuracy_cells(predicted, rows, table["domain"].n_unique())
            gap_cells += _gap_cells(predicted, rows, table["domain"].n_unique())
    cells += of_runs.cells
    if runs and "subset" in table:
        gap_cells += _gap_cells_of_runs(view, runs)
    summaries = []
    for protocol in dict.fromkeys(predicted.pooled_by for predicted in predictions):
        methods = list(dict.fromkeys(own.method for own in predictions if own.pooled_by == protocol))
        summaries.append(_summary(protocol, methods, cells, gap_cells))
    details = _details(cells)
    notes = Tables(cells, [], remarks=of_runs.remarks).notes(summaries + details)
    if any(predicted.pooled_by is None for predicted in predictions):
        notes += _one_sided_note(table)
    return MethodTables(summaries, details, notes)


def tables_across_configs(view: SplitView, runs: list[Run]) -> MethodTables:
    tables = _tabulate(view, runs)
    grids = list(lay_out(tables.cells, marks_best=True))
    return MethodTables(grids[:1], grids[1:], tables.notes(grids))


def _tabulate(view: SplitView, runs: list[Run]) -> Tables:
    """A run's recorded numbers hold only for the split that it was scored on."""
    if not runs:
        return Tables([], [])
    tables = {config: view.table(config) for config in {run.config for run in runs}}
    digests = {config: config_digest(table) for config, table in tables.items()}
    is_current = all(run.record.data.split_digest == digests[run.config] for run in runs)
    has_subsets = all("subset" in table for table in tables.values())
    return tabulate_runs(runs, [], release=view.as_release() if has_subsets and not is_current else None)


def _gap_cells_of_runs(view: SplitView, runs: list[Run]) -> Iterator[Cell]:
    for metric, title in _GAP_TITLES.items():
        with suppress(DgsplitsError):  # no domain has both IP and OOP rows
            cells = tabulate_runs(runs, [], metric=metric, release=view.as_release()).cells
            yield from (replace(cell, column=title) for cell in cells if cell.scope == "dataset")


def _table_name(protocol: str | None, part: str) -> str:
    if protocol is None:
        return part
    return protocol if part == "all" else f"{protocol}_{part}"


def _cell(predicted: Predicted, part: str, column: str, value: float | None, small: bool, scope: str) -> Cell:
    seeds = 0 if predicted.method == ZERO_SHOT or value is None else 1  # zero-shot has no seed to vary
    name = _table_name(predicted.pooled_by, part)
    return Cell(name, predicted.method, column, value, None, seeds, scope=scope, small=small)


def _has_summary(predicted: Predicted, rows: pl.DataFrame, domain_count: int) -> bool:
    """A mean over fewer domains must not pass for a mean over all."""
    return predicted.pooled_by is not None or rows["domain"].n_unique() == domain_count


def _accuracy_cells(predicted: Predicted, rows: pl.DataFrame, domain_count: int) -> Iterator[Cell]:
    result = score_rows(rows.with_columns(domain=pl.lit("")) if predicted.pooled_by else rows, cwdg=False)
    for part in PARTS if "subset" in rows else ["all"]:
        by_domain = {domain: parts[part] for domain, parts in result["domains"].items()}
        if predicted.pooled_by is None:
            for domain, own in by_domain.items():
                column = f"{domain} (domain)" if domain.partition(" (domain)")[0] == MEAN else domain
                yield _cell(predicted, part, column, own["accuracy"], own["small"], "domain")
        if _has_summary(predicted, rows, domain_count):
            is_small = any(own["small"] for own in by_domain.values())
            yield _cell(predicted, part, MEAN, result[f"{part}_accuracy"], is_small, "dataset")


def _gap_cells(predicted: Predicted, rows: pl.DataFrame, domain_count: int) -> Iterator[Cell]:
    if "subset" not in rows or rows.filter(IS_KEPT).is_empty() or not _has_summary(predicted, rows, domain_count):
        return
    answers = rows.filter(IS_KEPT).with_columns(
        correct=(pl.col("prediction") == pl.col("label")).cast(pl.Float64),
        first_oop=(pl.col("subset") == "ip").cast(pl.Int64),
    )
    ((ip, oop),) = counts_at(answers, stop_count=1)
    numbers = split_numbers(ip, oop, predicted.pooled_by is not None)
    for title, number in zip(_GAP_TITLES.values(), (numbers.gap, numbers.matched_gap), strict=True):
        yield _cell(predicted, "gap", title, number.value, number.small, "dataset")


def _summary(protocol: str | None, methods: list[str], cells: list[Cell], gap_cells: list[Cell]) -> Grid:
    """Every method's IP, OOP and All side by side, with the best marked, and then its gaps, which have no best."""
    titles = {_table_name(protocol, part): title for part, title in _PART_TITLES.items()}
    accuracies = [
        replace(cell, table="all", column=title)
        for name, title in titles.items()
        for cell in cells
        if cell.table == name and cell.scope == "dataset"
    ]
    gaps = [cell for cell in gap_cells if cell.table == _table_name(protocol, "gap")]
    header = ["method"]
    rows = [[Entry(method)] for method in methods]
    for own, marks_best in ((accuracies, True), (gaps, False)):
        if own:
            grid = one_table(own, marks_best, most_seeds(cells))
            header += grid.header[1:]
            entries = {row[0].text: row[1:] for row in grid.rows}
            for row in rows:
                row += entries.get(row[0].text, [Entry("-")] * len(grid.header[1:]))
    return Grid(_PROTOCOL_TITLES[protocol], header, rows)


def _details(cells: list[Cell]) -> list[Grid]:
    """The tables that the summaries do not already hold."""
    grids = []
    for name in dict.fromkeys(cell.table for cell in cells):
        own = [cell for cell in cells if cell.table == name]
        if name in PARTS or name in ("lowest", "highest"):
            mean_last = sorted(own, key=lambda cell: (cell.scope != "domain", cell.column))
            by_method = {method: place for place, method in enumerate(dict.fromkeys(cell.method for cell in own))}
            grid = one_table(mean_last, marks_best=True, seeds=most_seeds(cells))
            grids.append(replace(grid, rows=sorted(grid.rows, key=lambda row: by_method[row[0].text])))
    return grids


def _one_sided_note(table: pl.DataFrame) -> list[str]:
    if "subset" not in table:
        return []
    sides = table.filter(IS_KEPT).group_by("domain").agg(pl.col("subset").n_unique())["subset"]
    if not (sides == 1).any():
        return []
    return [
        f"{(sides == 1).sum()} of the {len(sides)} domains have only IP or only OOP images. The gap leaves them out, "
        "so it differs from IP minus OOP."
    ]

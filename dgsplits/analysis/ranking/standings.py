"""Each method's accuracy on each split, and its difference from ERM's: the numbers of a table, rearranged."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import polars as pl

from dgsplits.analysis.ranking.folder import RankedRuns, ranked_runs, without_common_frozen_mark
from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Caveat
from dgsplits.metrics.ipoop.counts import PARTS
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.release.read import Release
from dgsplits.runs.gather import Run
from dgsplits.runs.predictions import ROW_COLUMNS, Result, result_of
from dgsplits.tables.baseline import against_baseline
from dgsplits.tables.grids import Statistic
from dgsplits.tables.measurements import table_name
from dgsplits.tables.rendering import Tables
from dgsplits.tables.tabulate import tabulate

REFERENCE = "erm"
SEEDS = (0, 1, 2)
_EXPORTED = (
    *("standard_error", "seeds", "difference", "low", "high"),
    *("small", "saw_target", "domains_left_out", "p_value", "differs"),
)
_FLOATS = ("accuracy", "standard_error", "difference", "low", "high", "p_value")


@dataclass(frozen=True)
class Standings:
    tables: Tables  # in which a cell's column is its split
    unranked: Sequence[str] = ()  # methods that have runs, but no number
    reference: str = REFERENCE  # the name of its row
    methods: Mapping[str, str] = field(default_factory=dict)  # of each row that was not imported, by its name
    other_data: Sequence[str] = ()  # the configs of the runs that were left out
    protocol: str = HELD_OUT  # of every column but CWDG

    @property
    def caveats(self) -> list[Caveat]:
        return self.tables.footnotes.caveats

    def rows_of(self, methods: Sequence[str]) -> list[str]:
        return [row for row, method in self.methods.items() if method in methods]

    @property
    def lacking_assignments(self) -> list[str]:
        """The ranked methods that have CWDG runs, but no number in that column."""
        tried = {result.method for result, _ in self.tables.results if result.protocol == "cwdg"}
        complete = {cell.method for cell in self.tables.cells if cell.protocol == "cwdg"}
        return sorted(tried - complete - set(self.unranked))

    @property
    def table(self) -> pl.DataFrame:
        """For export alone."""
        return self.as_rows(self.tables.cells)

    def as_rows(self, cells: Sequence[Statistic]) -> pl.DataFrame:
        runs = (result.run for result, _ in self.tables.results if result.run)
        early = Counter((run.row, run.record.is_cwdg, run.config) for run in runs if run.record.selected_before_start)
        rows = [
            {"method": cell.method, "split": cell.column, "accuracy": cell.mean}
            | {key: getattr(cell, key) for key in _EXPORTED}
            | {"early_runs": sum(early[cell.method, cell.protocol == "cwdg", config] for config in cell.configs)}
            | {"caveats": " ".join(cell.caveats)}
            for cell in cells
        ]
        return pl.DataFrame(rows, schema_overrides=dict.fromkeys(_FLOATS, pl.Float64))


def standings(root: Path, release: Release, matched: Release | None, config: str | None = None) -> Standings:
    gathered = ranked_runs(root, release, config)
    return rank(replace(gathered, runs=without_common_frozen_mark(gathered.runs)), release, matched)


def rank(gathered: RankedRuns, release: Release, matched: Release | None, reference: str | None = None) -> Standings:
    """The runs of the dataset's own protocol are scored on their own split and on `matched`."""
    missing = [path.as_posix() for path in gathered.missing]
    baseline = reference or reference_of(gathered.runs)

    def on_splits(results: Sequence[Result], splits: Mapping[str, str]) -> Tables:
        results = [replace(result, domains=gathered.domains or result.domains) for result in results]
        return compared(tabulate(results, missing, by="dataset"), splits, baseline)

    own_splits = {"cwdg": "cwdg"} | {table_name(gathered.protocol, part): part for part in PARTS}
    tables = on_splits([result_on(release, run) for run in gathered.runs], own_splits)
    if matched:
        splits = {table_name(gathered.protocol, part): f"matched_{part}" for part in ("ip", "oop")}
        own_runs = (run for run in gathered.runs if run.record.settings.protocol == gathered.protocol)
        more = on_splits([result_on(matched, run) for run in own_runs], splits)
        tables = replace(tables, cells=tables.cells + more.cells, untested=tables.untested + more.untested)
    return standings_of(tables, gathered, baseline)


def compared(tables: Tables, splits: Mapping[str, str], baseline: str) -> Tables:
    """`splits` names the column that each table gives: its mean over all its datasets and assignments."""
    cells = [cell for cell in tables.cells if cell.table in splits]
    widest = {cell.table: len(cell.configs) for cell in sorted(cells, key=lambda cell: len(cell.configs))}
    cells = [cell for cell in cells if len(cell.configs) == widest[cell.table] and cell.mean is not None]
    cells = [cell for cell in cells if len(cell.targets) != 1]  # of NICO++'s pairs, only their mean is ranked
    tables = against_baseline(replace(tables, cells=cells), [result for result, _ in tables.results], baseline)
    return replace(tables, cells=[replace(cell, column=splits[cell.table]) for cell in tables.cells])


def standings_of(tables: Tables, gathered: RankedRuns, baseline: str) -> Standings:
    if not tables.cells:
        raise DgsplitsError("No method finished a seed on every target, so there is nothing to rank.")
    unranked = sorted({run.row for run in gathered.runs} - {cell.method for cell in tables.cells})
    methods = {run.row: run.record.method for run in gathered.runs if not run.record.imported}
    return Standings(tables, unranked, baseline, methods, gathered.other_data, gathered.protocol)


def result_on(split: Release, run: Run) -> Result:
    """On the run's own split, its recorded counts spare the table its predictions, which a difference still reads."""
    result = result_of(run, split)
    if split.kind == "cwdg" and "subset" not in split.table(run.config):  # it has no subsets to give
        result = replace(result, read_rows=lambda: run.predictions().select(ROW_COLUMNS).drop("subset", strict=False))
    is_own = run.record.data.split_digest in {config.digest for config in split.manifest.configs.values()}
    is_as_recorded = is_own or run.record.is_cwdg  # whose column is of all its test rows, on any split
    return replace(result, is_as_recorded=is_as_recorded, read_rows=cache(result.read_rows))


def reference_of(runs: Sequence[Run]) -> str:
    return next((run.row for run in runs if run.record.method == REFERENCE and not run.record.imported), REFERENCE)

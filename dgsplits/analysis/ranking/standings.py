"""Each method's accuracy on each split, and its difference from ERM's: the numbers of a table, rearranged."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from dgsplits.analysis.ranking.folder import ranked_runs
from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Caveat, merged
from dgsplits.metrics.ipoop.counts import PARTS
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.release.read import Release
from dgsplits.runs.gather import Run
from dgsplits.runs.predictions import Result, result_of
from dgsplits.tables.baseline import against_baseline
from dgsplits.tables.grids import Statistic
from dgsplits.tables.measurements import table_name
from dgsplits.tables.tabulate import tabulate

REFERENCE = "erm"
SEEDS = (0, 1, 2)
_FLOATS = ("accuracy", "standard_error", "difference", "low", "high", "p_value")


@dataclass(frozen=True)
class Standings:
    table: pl.DataFrame
    caveats: list[Caveat]
    unranked: Sequence[str] = ()  # methods that have runs, but no number
    reference: str = REFERENCE  # the name of its row
    methods: Mapping[str, str] = field(default_factory=dict)  # of each row that was not imported, by its name
    other_data: Sequence[str] = ()  # the configs of the runs that were left out
    protocol: str = HELD_OUT  # of every column but CWDG


def standings(root: Path, release: Release, matched: Release | None) -> Standings:
    """The runs of the dataset's own protocol are scored on their own split and on `matched`."""
    gathered = ranked_runs(root, release)
    missing = [path.relative_to(root).as_posix() for path in gathered.missing]
    reference = _reference(gathered.runs)
    on_release = [(run, _result(run, release)) for run in gathered.runs]
    rows = []
    caveats = []
    own_splits = {table_name(gathered.protocol, part): part for part in PARTS} | {"cwdg": "cwdg"}
    matched_splits = {table_name(gathered.protocol, part): f"matched_{part}" for part in ("ip", "oop")}
    for split, names in [(release, own_splits), *([(matched, matched_splits)] if matched else [])]:
        # The CWDG runs join both times, so that a caveat marks the same runs in every column.
        results = [own if run.record.is_cwdg or split is release else _result(run, split) for run, own in on_release]
        tables = tabulate(results, missing, by="dataset")
        cells = [cell for cell in tables.cells if cell.table in names and cell.mean is not None]
        cells = [cell for cell in cells if len(cell.targets) != 1]  # of NICO++'s pairs, only their mean is ranked
        tables = against_baseline(replace(tables, cells=cells), results, reference)
        rows += _rows(tables.cells, results, names)
        shown = {code for cell in tables.cells for code in cell.caveats}
        caveats += [caveat for caveat in tables.caveats if caveat.code in shown or not caveat.is_marked]
    if not rows:
        raise DgsplitsError("No method finished a seed on every target, so there is nothing to rank.")
    table = pl.DataFrame(rows, schema_overrides=dict.fromkeys(_FLOATS, pl.Float64))
    unranked = sorted({run.row for run in gathered.runs} - set(table["method"]))
    methods = {run.row: run.record.method for run in gathered.runs if not run.record.imported}
    return Standings(table, merged(caveats), unranked, reference, methods, gathered.other_data, gathered.protocol)


def _result(run: Run, split: Release) -> Result:
    """On the run's own split, its recorded counts spare the table its predictions, which a difference still reads."""
    result = result_of(run, split)
    is_own = run.record.data.split_digest in {config.digest for config in split.manifest.configs.values()}
    return replace(result, is_as_recorded=is_own, read_rows=cache(result.read_rows))


def _reference(runs: Sequence[Run]) -> str:
    return next((run.row for run in runs if run.record.method == REFERENCE and not run.record.imported), REFERENCE)


def _rows(cells: Sequence[Statistic], results: Sequence[Result], names: Mapping[str, str]) -> list[dict[str, object]]:
    early = Counter(
        (result.method, result.protocol == "cwdg")
        for result in results
        if result.run and result.run.record.selected_before_start
    )
    return [
        {
            "method": cell.method,
            "split": names[cell.table],
            "accuracy": cell.mean,
            "standard_error": cell.standard_error,
            "seeds": cell.seeds,
            "difference": cell.difference,
            "low": cell.low,
            "high": cell.high,
            "small": cell.small,
            "saw_target": cell.saw_target,
            "early_runs": early[cell.method, cell.table == "cwdg"],
            "domains_left_out": cell.domains_left_out,
            "p_value": cell.p_value,
            "differs": cell.differs,
            "caveats": " ".join(cell.caveats),
            "marks": cell.marks,
        }
        for cell in cells
    ]


def as_statistic(row: Mapping[str, Any]) -> Statistic:
    """A row of the standings, which may have come back from its CSV file, as a table renders it."""
    same = ("method", "standard_error", "seeds", "saw_target", "difference", "low", "high", "differs")
    marks: dict[str, Any] = {"caveats": tuple((row["caveats"] or "").split()), "marks": row["marks"] or ""}
    return Statistic(
        row["split"], column=row["split"], mean=row["accuracy"], **marks, **{key: row[key] for key in same}
    )

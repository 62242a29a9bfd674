"""Tables whose columns come from several sets of results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dgsplits.metrics.caveats import merged
from dgsplits.runs.predictions import Result
from dgsplits.tables.baseline import against_baseline
from dgsplits.tables.grids import TITLES, Statistic
from dgsplits.tables.rendering import Tables


@dataclass(frozen=True)
class Section:
    results: Sequence[Result]
    tables: Tables


def joined(sections: Sequence[Section]) -> Tables:
    parts = [section.tables for section in sections]
    cells = [cell for part in parts for cell in part.cells]
    order = {name: place for place, name in enumerate(TITLES)}
    return replace(
        parts[0],
        cells=sorted(cells, key=lambda cell: order[cell.table]) if len(parts) > 1 else cells,
        winning_draws=[winner for part in parts for winner in part.winning_draws],
        untested=merged(caveat for part in parts for caveat in part.untested),
        results=[pair for part in parts for pair in part.results],
    )


def sections_against(tables: Tables, sections: Sequence[Section], baseline: str) -> Tables:
    """`tables` has some or all of the sections' cells. A column lies in one section, and so does its correction."""
    shown = set(tables.cells)
    compared: dict[Statistic, Statistic] = {}
    untested = list(tables.untested)
    for section in sections:
        if any(result.method == baseline for result in section.results):
            cells = [cell for cell in section.tables.cells if cell in shown]
            tested = against_baseline(replace(tables, cells=cells), section.results, baseline)
            compared |= dict(zip(cells, tested.cells, strict=True))
            untested += tested.untested
    cells = [compared.get(cell, cell) for cell in tables.cells]
    return replace(tables, cells=cells, untested=merged(untested), baseline=baseline)

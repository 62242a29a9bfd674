"""Compare every row of a table with one of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Caveat, Kind, marks, merged
from dgsplits.metrics.ipoop.estimates import Difference
from dgsplits.runs.grids import Statistic
from dgsplits.runs.measurements import parts_of, table_name
from dgsplits.runs.results import Result, rows_by_seed
from dgsplits.runs.tables import Tables
from dgsplits.runs.versus import Pair, difference_caveats, lone_seeds

_LEVEL = 0.05


def against_baseline(tables: Tables, results: Sequence[Result], baseline: str) -> Tables:
    """Each number gets its difference from the baseline's. Within a column, Holm's rule says which of them differ."""
    differences = {}
    caveats = list(tables.caveats)
    for statistic, found, are_trained in _differences(tables, results, baseline):
        own = difference_caveats(found, (statistic.method, baseline), are_trained)
        caveats += [caveat for caveat in own if caveat.kind in (Kind.ONE_SEED, Kind.FEW_GROUPS)]
        if not any(lone_seeds(found, are_trained)):
            differences[statistic] = (found, [caveat for caveat in own if caveat.kind is Kind.FEW_GROUPS])
    columns = defaultdict(list)
    for statistic in differences:
        columns[statistic.table, statistic.column].append(statistic)
    compared = {}
    for column in columns.values():
        p_values = holm([differences[statistic][0].p_value for statistic in column])
        for statistic, p_value in zip(column, p_values, strict=True):
            compared[statistic] = _with_difference(statistic, *differences[statistic], p_value)
    cells = [compared.get(statistic, statistic) for statistic in tables.cells]
    return replace(tables, cells=cells, caveats=merged(caveats), baseline=baseline)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that, at any level, the chance of even one false alarm among them all is within that level."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[place])
        adjusted[place] = min(highest, 1.0)
    return adjusted


def _differences(
    tables: Tables, results: Sequence[Result], baseline: str
) -> Iterator[tuple[Statistic, Difference, list[bool]]]:
    grouped = defaultdict(list)
    for result in results:
        grouped[result.method, result.config, result.protocol].append(result)
    shown = defaultdict(list)
    for statistic in (statistic for statistic in tables.cells if statistic.mean is not None):
        shown[statistic.method, statistic.config, statistic.table].append(statistic)
    references = {key[1:]: (own, _rows_with_groups(own)) for key, own in grouped.items() if key[0] == baseline}
    for (method, config, protocol), own in grouped.items():
        is_shown = any(shown[method, config, table_name(protocol, part)] for part in parts_of(tables.metric))
        if method == baseline or own[0].saw_target or (config, protocol) not in references or not is_shown:
            continue
        reference, reference_rows = references[config, protocol]
        pair = Pair.of(_rows_with_groups(own), reference_rows, protocol)
        for part in parts_of(tables.metric):
            for statistic in shown[method, config, table_name(protocol, part)]:
                within = pair if statistic.domain is None else pair.within(statistic.domain)
                if found := within.difference(tables.metric, part):
                    yield statistic, found, [own[0].is_trained, reference[0].is_trained]


def _rows_with_groups(results: Sequence[Result]) -> pl.DataFrame:
    rows = rows_by_seed(results)
    run = results[0].run
    if run and run.record.data.groups_digest and "group" not in rows:
        raise DgsplitsError(f"{run.folder} does not store its rows' groups, which the test needs. Add --release.")
    return rows


def _with_difference(statistic: Statistic, found: Difference, caveats: list[Caveat], p_value: float) -> Statistic:
    low, high = found.interval()
    return replace(
        statistic,
        difference=found.value,
        low=low,
        high=high,
        p_value=p_value,
        differs=p_value < _LEVEL,
        caveats=(*statistic.caveats, *dict.fromkeys(caveat.code for caveat in caveats)),
        marks=statistic.marks + marks(caveat.kind for caveat in caveats),
    )

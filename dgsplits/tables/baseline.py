"""Compare every row of a table with one of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import polars as pl

from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Caveat, Kind, marks, merged
from dgsplits.metrics.ipoop.estimates import Difference
from dgsplits.metrics.ipoop.spread import LEVEL
from dgsplits.runs.folder import NO_PREDICTIONS
from dgsplits.runs.predictions import Result, rows_by_seed, totals_left_out
from dgsplits.runs.record import Targets
from dgsplits.tables.grids import BENCHMARK_TABLES, MATCHED_TABLES, Statistic, metric_of
from dgsplits.tables.measurements import parts_of, table_name
from dgsplits.tables.rendering import Tables
from dgsplits.tables.versus import Pair, difference_caveats, difference_over_configs, lone_seeds


def against_baseline(tables: Tables, results: Sequence[Result], baseline: str) -> Tables:
    """Each number on the baseline's rows gets its difference from it. Holm's rule says which of a column differ."""
    differences = {}
    caveats = list(tables.caveats)
    if any(result.method == baseline and not result.has_predictions for result in results):
        raise DgsplitsError(f"The baseline {baseline} has {NO_PREDICTIONS}")
    if (totals := totals_left_out(results)).names:
        caveats.append(totals)
    results = [result for result in results if result.has_predictions]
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
    grouped: dict[tuple[str, str, str, Targets], list[Result]] = defaultdict(list)
    for result in results:
        grouped[result.method, result.config, result.protocol, result.targets].append(result)
    tables_of: dict[str, tuple[str, str]] = {
        table_name(own.protocol, part): (own.protocol, part) for own in results for part in parts_of(tables.metric)
    }
    tables_of |= dict.fromkeys(BENCHMARK_TABLES, ("given", "all"))
    tables_of |= {name: (protocol, "gap") for name, protocol in MATCHED_TABLES.items()}
    is_trained = {result.method: result.is_trained for result in results}
    rows = cache(lambda config, protocol, targets: _rows_with_groups(grouped[baseline, config, protocol, targets]))
    by_method = defaultdict(list)
    for statistic in _on_rows_of(baseline, tables.cells):
        if statistic.table in tables_of and not statistic.saw_target:
            by_method[statistic.method].append(statistic)
    for method in (method for method in by_method if method != baseline):
        pairs: dict[tuple[str, str, Targets], Pair] = {}
        for statistic in by_method[method]:
            protocol, part = tables_of[statistic.table]
            tests = [
                (config, protocol, targets) for config in statistic.configs for targets in statistic.targets or [()]
            ]
            if not all(grouped[side, *test] for side in (method, baseline) for test in tests):
                continue
            for test in (test for test in tests if test not in pairs):
                pairs[test] = Pair.of(_rows_with_groups(grouped[method, *test]), rows(*test), protocol)
            own = [pairs[test] for test in tests]
            if found := _difference(statistic, own, metric_of(statistic.table, tables.metric), part):
                yield statistic, found, [is_trained[method], is_trained[baseline]]


def _on_rows_of(baseline: str, cells: Sequence[Statistic]) -> list[Statistic]:
    cells = [cell for cell in cells if cell.mean is not None]
    rows = {(cell.table, cell.column): cell.test_rows for cell in cells if cell.method == baseline}
    return [cell for cell in cells if cell.test_rows == rows.get((cell.table, cell.column))]


def _difference(statistic: Statistic, pairs: Sequence[Pair], metric: str, part: str) -> Difference | None:
    if statistic.domain is not None:
        return pairs[0].within(statistic.domain).difference(metric, part)
    return difference_over_configs(pairs, metric, part, statistic.pools_assignments)


def _rows_with_groups(results: Sequence[Result]) -> pl.DataFrame:
    for result in results:
        if result.run and result.run.record.data.groups_digest and "group" not in result.read_rows():
            raise DgsplitsError(f"{result.run.folder} does not store its rows' groups. Add --release, which has them.")
    return rows_by_seed(results)


def _with_difference(statistic: Statistic, found: Difference, caveats: list[Caveat], p_value: float) -> Statistic:
    low, high = found.interval()
    return replace(
        statistic,
        difference=found.value,
        low=low,
        high=high,
        p_value=p_value,
        differs=p_value < LEVEL,
        caveats=(*statistic.caveats, *dict.fromkeys(caveat.code for caveat in caveats)),
        marks=statistic.marks + marks(caveat.kind for caveat in caveats),
    )

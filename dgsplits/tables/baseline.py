"""Compare every row of a table with one of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

import polars as pl

from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Caveat, Kind, merged, of_estimate
from dgsplits.metrics.ipoop.estimates import Difference
from dgsplits.metrics.ipoop.spread import LEVEL
from dgsplits.metrics.rows import what_it_needs
from dgsplits.runs.folder import NO_PREDICTIONS
from dgsplits.runs.predictions import Result, rows_by_seed, those_that_allow, totals_left_out
from dgsplits.runs.record import Targets
from dgsplits.tables.grids import Statistic
from dgsplits.tables.rendering import Tables
from dgsplits.tables.versus import Baseline, Pair, difference_caveats, difference_over_configs, lone_seeds


def against_baseline(tables: Tables, results: Sequence[Result], baseline: str) -> Tables:
    """Each number on the baseline's rows gets its difference from it. Holm's rule says which of a column differ."""
    columns: dict[tuple[str, str], dict[Statistic, Difference]] = defaultdict(dict)
    untested = list(tables.untested)
    if any(result.method == baseline and not result.has_predictions for result in results):
        raise DgsplitsError(f"The baseline {baseline} has {NO_PREDICTIONS}")
    if (totals := totals_left_out(results)).names:
        untested.append(totals)
    has_baseline = any(result.method == baseline for result in results)  # a leaderboard's may have failed
    results, _ = those_that_allow(tables.metric, [result for result in results if result.has_predictions])
    if has_baseline and not any(result.method == baseline for result in results):
        raise DgsplitsError(f"The baseline {baseline} has no {tables.metric}: it needs {what_it_needs(tables.metric)}.")
    if any(result.method == baseline and result.saw_target for result in results):
        untested.append(Caveat(Kind.BASELINE_SAW_TARGET, names=(baseline,)))
        return replace(tables, untested=merged(untested), baseline=baseline)
    for statistic, found, are_trained in _differences(tables, results, baseline):
        own = difference_caveats(found, (statistic.method, baseline), are_trained)
        untested += [caveat for caveat in own if caveat.kind is Kind.ONE_SEED]
        if not any(lone_seeds(found, are_trained)):
            columns[statistic.table, statistic.column][statistic] = found
    compared = {}
    for column in columns.values():
        p_values = holm([found.p_value for found in column.values()])
        for (statistic, found), p_value in zip(column.items(), p_values, strict=True):
            compared[statistic] = _with_difference(statistic, found, p_value)
    cells = [compared.get(statistic, statistic) for statistic in tables.cells]
    return replace(tables, cells=cells, untested=merged(untested), baseline=baseline)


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
    is_trained = {result.method: result.is_trained for result in results}
    datasets = {result.config: result.dataset for result in results}

    @cache
    def baseline_on(config: str, protocol: str, targets: Targets) -> Baseline:
        return Baseline(_rows_with_groups(grouped[baseline, config, protocol, targets]), protocol)

    by_method = defaultdict(list)
    for statistic in _on_rows_of(baseline, tables.cells):
        if statistic.protocol and not statistic.saw_target:
            by_method[statistic.method].append((statistic, statistic.protocol))
    for method in (method for method in by_method if method != baseline):
        pairs: dict[tuple[str, str, Targets], Pair] = {}
        for statistic, protocol in by_method[method]:
            tests = [
                (config, protocol, targets) for config in statistic.configs for targets in statistic.targets or [()]
            ]
            if not all(grouped[side, *test] for side in (method, baseline) for test in tests):
                continue
            for test in (test for test in tests if test not in pairs):
                pairs[test] = baseline_on(*test).pair_with(_rows_with_groups(grouped[method, *test]))
            if found := _difference(statistic, [pairs[test] for test in tests], datasets):
                yield statistic, found, [is_trained[method], is_trained[baseline]]


def _on_rows_of(baseline: str, cells: Sequence[Statistic]) -> list[Statistic]:
    cells = [cell for cell in cells if cell.mean is not None]
    rows = {(cell.table, cell.column): cell.test_rows for cell in cells if cell.method == baseline}
    return [cell for cell in cells if cell.test_rows == rows.get((cell.table, cell.column))]


def _difference(statistic: Statistic, pairs: Sequence[Pair], datasets: Mapping[str, str]) -> Difference | None:
    if statistic.label is not None:
        pairs = [pair.of_class(statistic.label) for pair in pairs]
    if statistic.domain is not None:
        return pairs[0].within(statistic.domain).difference(statistic.metric, statistic.part)
    of_assignments = [datasets[config] for config in statistic.configs if statistic.pools_assignments]
    return difference_over_configs(pairs, statistic.metric, statistic.part, of_assignments)


def _rows_with_groups(results: Sequence[Result]) -> pl.DataFrame:
    for result in results:
        if result.run and result.run.record.data.groups_digest and "group" not in result.read_rows():
            raise DgsplitsError(f"{result.run.folder} does not store its rows' groups. Add --release, which has them.")
    return rows_by_seed(results)


def _with_difference(statistic: Statistic, found: Difference, p_value: float) -> Statistic:
    low, high = found.interval()
    few_groups = merged(own for side in (found.a, found.b) for own in of_estimate(side) if own.kind is Kind.FEW_GROUPS)
    tested = replace(statistic, difference=found.value, low=low, high=high, p_value=p_value, differs=p_value < LEVEL)
    return replace(tested, reasons=(*statistic.reasons, *few_groups))

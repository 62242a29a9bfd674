"""The standings on several datasets, which count equally."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import polars as pl

from dgsplits.analysis.ranking.contest import Contest, ReadyContest
from dgsplits.analysis.ranking.display import places, ranked_methods, splits_of
from dgsplits.analysis.ranking.folder import RankedRuns, dataset_folder, ranked_runs, without_common_frozen_mark
from dgsplits.analysis.ranking.standings import Standings, compared, reference_of, result_on, standings_of
from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Kind
from dgsplits.runs.gather import Run
from dgsplits.runs.packs.portable import portable_backbone
from dgsplits.tables.grids import Statistic
from dgsplits.tables.tabulate import tabulate

TITLES = {"all": "Held-out", "oop": "OOP", "cwdg": "CWDG"}
OVERALL = "mean"  # the column that orders the rows
ByDataset = dict[tuple[str, str], dict[str, Statistic]]  # by method and split


@dataclass(frozen=True)
class SuiteStandings:
    means: Standings
    by_dataset: ByDataset
    datasets: Sequence[str]
    without_cwdg: Sequence[str]
    backbones: Sequence[str]
    is_matched: bool  # whether OOP is that of the matched split, and not of the releases' own rule

    def lead_count(self, cell: Statistic) -> tuple[int, int] | None:
        """On how many datasets the method is above the reference, and of how many."""
        if cell.method == self.means.reference or not cell.is_rival or cell.column == OVERALL:
            return None
        own = self.by_dataset[cell.method, cell.column]
        base = self.by_dataset.get((self.means.reference, cell.column), {})
        leads = [round((own[name].mean or 0) - (base[name].mean or 0), 9) for name in own if name in base]
        return (sum(lead > 0 for lead in leads), len(leads)) if leads else None

    @property
    def table(self) -> pl.DataFrame:
        """For export alone. The means come first, and have no `dataset`."""
        cells = self.means.tables.cells
        ranks = {split: places(cells, split) for split in (*TITLES, OVERALL)}
        means = self.means.table.with_columns(
            dataset=pl.lit(None, pl.String),
            rank=pl.Series([ranks[cell.column].get(cell.method) for cell in cells], dtype=pl.Int64),
            datasets_ahead=pl.Series([(self.lead_count(cell) or [None])[0] for cell in cells], dtype=pl.Int64),
        )
        each = [(name, cell) for own in self.by_dataset.values() for name, cell in own.items()]
        of_datasets = self.means.as_rows([cell for _, cell in each]).with_columns(
            dataset=pl.Series([name for name, _ in each])
        )
        rows = pl.concat([means, of_datasets], how="diagonal").select("dataset", pl.exclude("dataset"))
        methods = list(dict.fromkeys([*ranked_methods(cells, OVERALL), *rows["method"]]))
        order = pl.col("method").cast(pl.Enum(methods))
        return rows.sort("dataset", order, "split")


def suite_standings(ready: Sequence[ReadyContest]) -> SuiteStandings:
    """Releases that were split by different rules are all scored on the matched split, so that OOP means one thing."""
    contests = [own.contest for own in ready]
    first, *others = (contest.release.manifest.thresholds for contest in contests)
    has_one_rule = all(rule == first for rule in others)
    splits = {own.contest.config: (None if has_one_rule else own.matched) or own.contest.release for own in ready}
    gathered = _ranked_runs(contests)
    results = [result_on(splits[run.record.data.dataset], run) for run in gathered.runs]
    baseline = reference_of(gathered.runs)
    every_cell = tabulate(results, [path.as_posix() for path in gathered.missing], by="dataset")
    tables = compared(every_cell, {split: split for split in TITLES}, baseline)
    tables = replace(tables, cells=[*tables.cells, *_overall(tables.cells)])
    with_cwdg = {result.dataset for result in results if result.protocol == "cwdg"}
    return SuiteStandings(
        means=standings_of(tables, gathered, baseline),
        by_dataset=_by_dataset(every_cell.cells, {result.config: result.dataset for result in results}),
        datasets=list(splits),
        without_cwdg=[name for name in splits if name not in with_cwdg],
        backbones=sorted({portable_backbone(run.record.model) for run in gathered.runs if not run.record.imported}),
        is_matched=not has_one_rule or all(own.matched is None for own in ready),
    )


def _ranked_runs(contests: Sequence[Contest]) -> RankedRuns:
    runs = []
    missing = []
    other_data = []
    for contest in contests:
        found = ranked_runs(contest.root, contest.release, contest.config)
        if not any(run.record.settings.protocol == contest.protocol for run in found.runs):
            raise DgsplitsError(f"No run finished on {contest.config}, so there is no mean over the datasets.")
        runs += found.runs
        missing += [dataset_folder(Path(), contest.config) / run for run in found.missing]
        other_data += found.other_data
    _refuse_other_code(runs)
    return RankedRuns(without_common_frozen_mark(runs), missing, other_data, contests[0].protocol)


def _refuse_other_code(runs: Sequence[Run]) -> None:
    """Each dataset's folder names its own rows. Other settings show there beside erm's, but other code cannot."""
    first: dict[str, Run] = {}
    for run in runs:
        other = first.setdefault(run.row, run)
        if run.record.code.plugins != other.record.code.plugins:
            raise DgsplitsError(
                f"{other.folder} and {run.folder} differ in their code, so they cannot be averaged. "
                f"Add --method {run.record.method} to see which folders to delete."
            )


def _overall(cells: Sequence[Statistic]) -> Iterator[Statistic]:
    """The mean of a method's columns, if it has them all. It has no error, since its terms share their runs."""
    column_count = len(splits_of(cells, TITLES))
    for method in dict.fromkeys(cell.method for cell in cells):
        own = [cell for cell in cells if cell.method == method]
        if len(own) == column_count:
            yield Statistic(
                table=own[0].table,
                method=method,
                column=OVERALL,
                mean=fmean(cell.mean or 0 for cell in own),
                standard_error=None,
                seeds=min(cell.seeds for cell in own),
                saw_target=own[0].saw_target,
                reasons=tuple(reason for cell in own for reason in cell.reasons if reason.kind is Kind.OTHER_ROWS),
            )


def _by_dataset(cells: Sequence[Statistic], dataset_of: Mapping[str, str]) -> ByDataset:
    """Each dataset's mean over its domains, or over all its assignments."""
    found: ByDataset = {}
    for cell in sorted((cell for cell in cells if cell.table in TITLES), key=lambda cell: len(cell.configs)):
        name, *others = {dataset_of[config] for config in cell.configs}
        if not others:
            found.setdefault((cell.method, cell.table), {})[name] = replace(cell, column=cell.table)
    return {key: {name: cell for name, cell in own.items() if cell.mean is not None} for key, own in found.items()}

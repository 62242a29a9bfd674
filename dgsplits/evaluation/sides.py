"""One side of a comparison: a table of predictions, a run, or one method's runs in folders or packs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from statistics import mean
from typing import cast

import polars as pl

from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.class_order import ClassOrder
from dgsplits.evaluation.columns import Columns
from dgsplits.evaluation.predictions import Predictions, join
from dgsplits.evaluation.release_runs import runs_on
from dgsplits.metrics.rows import SINGLE_SOURCE
from dgsplits.release.read import Release
from dgsplits.runs.choice import choose_method
from dgsplits.runs.fewer_sources import single_source
from dgsplits.runs.folder import has_result
from dgsplits.runs.gather import Run, across_sources
from dgsplits.runs.places import Place, Places, describe, holds_runs, missing_names, open_places
from dgsplits.runs.predictions import Result, rows_by_seed
from dgsplits.runs.row_names import setting_note
from dgsplits.runs.source_pairs import on_pairs, source_of


@dataclass(frozen=True)
class Side:
    results: list[Result]
    missing: list[str] = field(default_factory=list)  # the planned or unfinished runs of its places

    @property
    def method(self) -> str | None:
        """None for a table of predictions."""
        return self.results[0].method if self.results[0].run else None

    @property
    def config(self) -> str:
        return self.results[0].config

    @property
    def is_trained(self) -> bool:
        return any(result.is_trained for result in self.results)

    @property
    def coverage(self) -> float:
        return mean(result.coverage for result in self.results)

    def rows(self) -> pl.DataFrame:
        return rows_by_seed(self.results)


def read_side(
    release: Release,
    predictions: Predictions,
    method: str | None,
    option: str,
    config: str | None,
    class_order: ClassOrder,
    partial: bool,
    columns: Columns = None,
) -> Side:
    if not isinstance(predictions, list | tuple) and not holds_runs(predictions):
        if method is not None:
            raise DgsplitsError(f"{option} chooses among runs, and that side is not a folder or a pack of them.")
        return Side([join(release, predictions, config, class_order, partial, columns=columns)])
    if isinstance(predictions, str | PathLike) and has_result(Path(predictions).expanduser()) and method is None:
        return Side([join(release, predictions, config, None, partial)])
    places = open_places(cast(Places, predictions))
    runs = _runs_of_config(release, places, config)
    is_whole_name = any(run.row == method for run in runs)  # which may choose one source
    chosen = choose_method(runs if is_whole_name else across_sources(runs), describe(places), method, option)
    runs = naming_sources(chosen)
    _refuse_repeats(runs)
    # A run's protocol may test only part of a domain, so its rows are whole as they are.
    return Side([join(release, run, run.config, None, partial=True) for run in runs], missing_names(places))


def naming_sources(runs: list[Run]) -> list[Run]:
    sources = sorted(set(filter(None, (single_source(run.record) for run in runs))))
    note = setting_note("sources", sources) if len(sources) == 1 else SINGLE_SOURCE
    return [replace(run, name=run.name.with_note(note)) for run in runs] if sources else runs


def over_sources(sides: Sequence[Side], resplit: Callable[[pl.DataFrame, str], pl.DataFrame]) -> list[Side]:
    """Where a side has several single sources, both are put on pairs of a source and a target.

    `resplit` gives a config's rows other subsets, for which it needs their own ids.
    """
    are_single = all(result.protocol == SINGLE_SOURCE for side in sides for result in side.results)
    if not (are_single and any(len({source_of(result) for result in side.results}) > 1 for side in sides)):
        return list(sides)

    def paired(result: Result) -> Result:
        return on_pairs(replace(result, read_rows=lambda: resplit(result.read_rows(), result.config)))

    return [replace(side, results=list(map(paired, side.results))) for side in sides]


def _runs_of_config(release: Release, places: list[Place], config: str | None) -> list[Run]:
    runs = runs_on(release, places, any_protocol=True)
    if config is not None or len({run.config for run in runs}) > 1:
        config = release.config_name(config)
        runs = [run for run in runs if run.config == config]
    if not runs:
        where = f"{release.name} ({config})" if config else release.name
        raise DgsplitsError(f"None of the runs in {describe(places)} was made on {where}.")
    return runs


def _refuse_repeats(runs: list[Run]) -> None:
    first: dict[tuple[str | None, str, int], Run] = {}
    for run in runs:
        for domain in run.record.domains:
            other = first.setdefault((single_source(run.record), domain, run.seed), run)
            if other is not run:
                raise DgsplitsError(f"{other.folder} and {run.folder} both test {domain} with seed {run.seed}.")

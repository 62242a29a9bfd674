"""Collect the finished runs of some places, one for each cell and seed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Caveat, Kind
from dgsplits.runs.fewer_sources import as_single_source, lacks_sources, single_source
from dgsplits.runs.folder import read_record
from dgsplits.runs.likeness import comparable_settings
from dgsplits.runs.merging import merged_records
from dgsplits.runs.migrate import unrecorded_caveats
from dgsplits.runs.misfits import refuse_mixed_data, refuse_other_roles, refuse_shared_members, unseen_facts
from dgsplits.runs.packs.file import PackRow
from dgsplits.runs.places import Place, Places, open_places, read_predictions
from dgsplits.runs.record import RunRecord
from dgsplits.runs.row_names import RowName, name_rows, setting_note


@dataclass(frozen=True)
class Run:
    folder: Path
    record: RunRecord
    name: RowName
    search: str | None = None  # the draws that were tried for it, where they are more than the defaults
    rivals: tuple[RunRecord, ...] = ()  # every draw of its search, itself included
    packed: PackRow | None = field(default=None, repr=False, compare=False)  # if so, `folder` is on no disk

    @classmethod
    def alone(cls, place: PathLike) -> "Run":
        """From a run's own folder, or from a pack of one run."""
        folder = Path(place).expanduser()
        if folder.is_dir():
            record = read_record(folder)
            marks = {Kind.IMPORTED: record.imported, Kind.ADAPTED_TO_TARGET: record.adaptation}
            name = RowName(record.method, tuple(kind.mark for kind, holds in marks.items() if holds))
            if lacks_sources(record) or single_source(record):
                name = name.with_note(setting_note("sources", single_source(record) or record.data.sources))
            return cls(folder, record, name, search=_describe_search([record]))
        runs = gather_runs(place, any_split=True).runs
        if len(runs) != 1:
            raise DgsplitsError(f"{place} holds {len(runs):,} runs, not one. `dgsplits baselines table` scores many.")
        return runs[0]

    @cached_property
    def unrecorded_caveats(self) -> list[Caveat]:
        return unrecorded_caveats(self.record, self.predictions)

    @property
    def draws(self) -> int:
        return len(self.record.imported.draws) if self.record.imported else max(1, len(self.rivals))

    @property
    def row(self) -> str:
        return str(self.name)

    @property
    def config(self) -> str:
        return self.record.data.config

    @property
    def seed(self) -> int:
        return self.record.settings.seed

    def predictions(self) -> pl.DataFrame:
        return read_predictions(self.folder, self.record, self.packed)


@dataclass(frozen=True)
class Gathered:
    runs: list[Run]  # in the order of the sweep's plan
    missing: list[Path]  # planned or begun, but unfinished or damaged


def gather_runs(places: Places, *, any_split: bool = False) -> Gathered:
    opened = open_places(places)
    return Gathered(table_runs(opened, any_split=any_split), [run for place in opened for run in place.missing])


def table_runs(places: Sequence[Place], *, any_split: bool = False) -> list[Run]:
    """`any_split` lets runs of several splits of the same rows stand together, for a caller that scores them anew."""
    refuse_mixed_data({run: record for place in places for run, record in place.records.items()}, any_split)
    return runs_of(places)


def runs_of(places: Sequence[Place]) -> list[Run]:
    """In the order of the places, and within each in that of its sweep's plan."""
    picked = {run.folder: run for run in _pick_runs(as_single_source(merged_records(places)))}
    packed = {run: place.packed.get(run) for place in places for run in place.expected}
    return [replace(picked[run], packed=row) for run, row in packed.items() if run in picked]


def across_sources(runs: Iterable[Run]) -> list[Run]:
    """Each source has a row of its own, except for a caller that keeps the sources apart itself."""
    return [_without_source(run) for run in runs]


def _without_source(run: Run) -> Run:
    source = single_source(run.record)
    return replace(run, name=run.name.without(setting_note("sources", source))) if source else run


def _pick_runs(records: Mapping[Path, RunRecord]) -> list[Run]:
    """Name each run. Of the draws of a random search, keep only the one that its selection rule picks."""
    refuse_other_roles(records)
    refuse_shared_members(records)
    settings = comparable_settings(records)
    searches: dict[tuple[Any, ...], list[Path]] = defaultdict(list)
    inner_runs = defaultdict(list)
    for folder, record in records.items():
        if record.labels.inner_run:
            inner_runs[record.method, record.labels.variant, record.data.config].append(record)
        else:
            cell = (record.data.config, str(record.settings.target), record.settings.seed)
            searches[record.method, record.labels.variant, *cell, str(sorted(settings[folder].items()))].append(folder)
    draws = {}
    for rivals in searches.values():
        winner = _winner({folder: records[folder] for folder in rivals})
        record = records[winner]
        tried = [records[folder] for folder in rivals]
        if record.selection == "leave-one-domain-out" and not record.imported:  # its inner runs did the search
            tried = inner_runs[record.method, record.labels.variant, record.data.config]
        settings[winner]["search"] = _describe_search(tried)
        draws[winner] = tuple(records[folder] for folder in rivals)
    names = name_rows({folder: records[folder] for folder in draws}, settings)
    runs = [Run(at, records[at], names[at], settings[at]["search"], rivals) for at, rivals in draws.items()]
    _refuse_unlike_runs(runs)
    _refuse_other_targets(runs)
    return runs


def _winner(rivals: Mapping[Path, RunRecord]) -> Path:
    by_draw: dict[int, Path] = {}
    for folder, record in rivals.items():
        twin = by_draw.setdefault(record.settings.draw, folder)
        if twin != folder:
            raise DgsplitsError(f"{twin} and {folder} are the same run twice. Move one away.")
    _refuse_unlike_runs(Run(folder, record, RowName(record.method)) for folder, record in rivals.items())
    best = max(sorted(by_draw), key=lambda draw: rivals[by_draw[draw]].selection_score or 0)
    return by_draw[best]


def _describe_search(rivals: list[RunRecord]) -> str | None:
    """The best of twenty draws is no repeat of the best of two, nor of the defaults."""
    tried = (record.imported.draws if record.imported else [record.settings.draw] for record in rivals)
    draws = sorted(set().union(*tried))
    if not any(draws):
        return None
    if draws == list(range(len(draws))):
        return f"{len(draws)} draws"
    return "draw " + "+".join(map(str, draws))


def _refuse_unlike_runs(runs: Iterable[Run]) -> None:
    """Differences that no setting shows, so that they would pass for another seed."""
    first: dict[tuple[str, str], Run] = {}
    for run in runs:
        other = first.setdefault((_without_source(run).row, run.config), run)
        for what, fact in unseen_facts(run.record).items():
            if fact != unseen_facts(other.record)[what]:
                raise DgsplitsError(
                    f"{other.folder} and {run.folder} differ in their {what}, so they cannot be averaged as {run.row}. "
                    "Keep them in separate folders."
                )


def _refuse_other_targets(runs: list[Run]) -> None:
    """A domain's accuracy depends on which others were held out with it."""
    first: dict[tuple[str, ...], Run] = {}
    for run in (run for run in runs if not run.record.is_pooled):
        for domain in run.record.domains:
            other = first.setdefault((run.row, run.config, run.record.settings.protocol, domain), run)
            if other.record.domains.keys() != run.record.domains.keys():
                raise DgsplitsError(
                    f"{other.folder} and {run.folder} both test {domain}, but hold out different domains with it, so "
                    f"they cannot be averaged as {run.row}. Keep them in separate folders."
                )

"""Collect the finished runs under a folder, one for each cell and seed."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Kind
from dgsplits.runs.folder import (
    PREDICTIONS_FILE,
    DamagedRunError,
    checked_file,
    find_runs,
    read_record,
    refuse_foreign_sweep,
)
from dgsplits.runs.likeness import comparable_settings
from dgsplits.runs.plans import expected_runs
from dgsplits.runs.record import RunRecord
from dgsplits.runs.row_names import RowName, name_rows

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    folder: Path
    record: RunRecord
    name: RowName
    search: str | None = None  # the draws that were tried for it, where they are more than the defaults
    rivals: tuple[RunRecord, ...] = ()  # every draw of its search, itself included

    @classmethod
    def alone(cls, folder: Path) -> "Run":
        record = read_record(folder)
        name = RowName(record.method, (Kind.IMPORTED.mark,) if record.imported else ())
        return cls(folder, record, name, search=_describe_search([record]))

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
        return pl.read_parquet(checked_file(self.folder, self.record, PREDICTIONS_FILE))


@dataclass(frozen=True)
class Gathered:
    runs: list[Run]  # in the order of the sweep's plan
    missing: list[Path]  # planned or begun, but unfinished or damaged


def gather_runs(root: Path, *, any_split: bool = False) -> Gathered:
    """`any_split` lets runs of several splits of the same rows stand together, for a caller that scores them anew."""
    records = read_records(root)
    if not records:
        refuse_foreign_sweep(root)
    _refuse_mixed_data(records, any_split)
    expected = expected_runs(root)
    order = {folder: place for place, folder in enumerate(expected.planned)}
    runs = sorted(pick_runs(records), key=lambda run: order.get(run.folder, len(order)))
    return Gathered(runs, expected.without(records))


def read_records(root: Path) -> dict[Path, RunRecord]:
    """A damaged result is left out with a warning, and so counts as a missing run."""
    records = {}
    for folder in find_runs(root):
        try:
            records[folder] = read_record(folder)
        except DamagedRunError as error:
            logger.warning("%s", error)
    return records


def pick_runs(records: Mapping[Path, RunRecord]) -> list[Run]:
    """Name each run. Of the draws of a random search, keep only the one that its selection rule picks."""
    _refuse_other_roles(records)
    _refuse_shared_members(records)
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


def _refuse_mixed_data(records: Mapping[Path, RunRecord], any_split: bool) -> None:
    seen: dict[tuple[str, ...], tuple[str, Path]] = {}
    for folder, record in records.items():
        data = record.data
        contents: dict[tuple[str, ...], str] = {("images or labels", data.dataset): data.rows_digest}
        if not any_split:
            contents["splits", data.config, record.settings.protocol] = data.split_digest
        contents["domains", data.config] = str(sorted(data.domains))  # all that is known of some imported totals
        for key, digest in ((key, digest) for key, digest in contents.items() if digest):
            first_digest, first_folder = seen.setdefault(key, (digest, folder))
            if first_digest != digest:
                other_way = ", or score them all on one split with --release" if key[0] == "splits" else ""
                raise DgsplitsError(
                    f"{first_folder} and {folder} ran on data that differ in content: other {key[0]} of {key[1]}. "
                    f"They cannot share a table; keep each release's runs in a folder of its own{other_way}."
                )


def _refuse_unlike_runs(runs: Iterable[Run]) -> None:
    """Differences that no setting shows, so that they would pass for another seed."""
    first: dict[tuple[str, str], Run] = {}
    for run in runs:
        other = first.setdefault((run.row, run.config), run)
        differences = {
            "backbone weights": run.record.model.weights_digest != other.record.model.weights_digest,
            "preprocessing": run.record.model.preprocessing != other.record.model.preprocessing,
            "process count": run.record.code.processes != other.record.code.processes,
        }
        for what, differs in differences.items():
            if differs:
                raise DgsplitsError(
                    f"{other.folder} and {run.folder} differ in their {what}, so they cannot be averaged as {run.row}. "
                    "Keep them in separate folders."
                )


def _refuse_other_roles(records: Mapping[Path, RunRecord]) -> None:
    """The same images and labels may come with other official splits or groups, which choose other rows."""
    first: dict[tuple[str, str], Path] = {}
    for folder, record in ((folder, record) for folder, record in records.items() if record.has_predictions):
        other = first.setdefault((record.data.config, record.settings.protocol), folder)
        differences = {
            "official splits": record.data.official_digest != records[other].data.official_digest,
            "groups": record.data.groups_digest != records[other].data.groups_digest,
        }
        for what, differs in differences.items():
            if differs:
                raise DgsplitsError(
                    f"{other} and {folder} ran on releases with other {what}, so they cannot be set side by side. "
                    "Keep each release's runs in a folder of its own."
                )


def _refuse_other_targets(runs: list[Run]) -> None:
    """A domain's accuracy depends on which others were held out with it."""
    first: dict[tuple[str, ...], Run] = {}
    for run in (run for run in runs if not run.record.is_pooled):
        for domain in run.record.domains:
            other = first.setdefault((run.row, run.config, domain), run)
            if other.record.domains.keys() != run.record.domains.keys():
                raise DgsplitsError(
                    f"{other.folder} and {run.folder} both test {domain}, but hold out different domains with it, so "
                    f"they cannot be averaged as {run.row}. Keep them in separate folders."
                )


def _refuse_shared_members(records: Mapping[Path, RunRecord]) -> None:
    """Two ensembles with a member in common are no independent repeats."""
    first: dict[tuple[str, str | None, str], Path] = {}
    for folder, record in records.items():
        for member in record.combination.members if record.combination else []:
            other = first.setdefault((record.method, record.labels.variant, member.weights_digest), folder)
            if other != folder:
                raise DgsplitsError(
                    f"{other} and {folder} both hold the run {member.folder}, so they are not two seeds of "
                    f"{record.method}. Keep one, or combine runs that do not overlap."
                )

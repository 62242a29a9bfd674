"""Each method's accuracy on each split, and its difference from ERM's."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from dgsplits.errors import DgsplitsError
from dgsplits.metrics.paired import paired_difference
from dgsplits.release.read import Release
from dgsplits.runs.gather import Run, gather_runs, read_records
from dgsplits.runs.grids import Cell
from dgsplits.runs.measurements import stored_predictions
from dgsplits.runs.plans import missing_runs
from dgsplits.runs.tabulate import tabulate_runs

REFERENCE = "erm"
SEEDS = (0, 1, 2)
_NOT_COMPARED: dict[str, Any] = {"difference": None, "interval": (None, None)}


@dataclass(frozen=True)
class Standing:
    method: str
    split: str
    accuracy: float | None
    standard_error: float | None
    seeds: int
    difference: float | None  # from the reference, with its 95% interval
    low: float | None
    high: float | None
    small: bool  # it rests on a cell of few rows
    saw_target: bool
    early_runs: int  # those whose selected step came before the method took full effect
    domains_left_out: int  # of the mean, since they have no such rows


def standings(runs: Path, matched: Release | None, cwdg_runs: Path | None) -> pl.DataFrame:
    """`runs` leave one domain out, and are scored on their own split and on `matched`."""
    held_out = gather_runs(runs).runs
    rows = list(_standings(held_out, None, {"ip": "ip", "oop": "oop", "all": "all"}))
    if matched:
        rows += _standings(held_out, matched, {"ip": "matched_ip", "oop": "matched_oop"})
    if cwdg_runs:
        rows += _standings(gather_runs(cwdg_runs).runs, None, {"cwdg": "cwdg"})
    return pl.DataFrame(rows, infer_schema_length=None)


def missing_counts(runs: Path) -> Counter[str]:
    """By method, the runs that failed or are unfinished, whichever call planned them."""
    return Counter(seed_folder.parent.name for seed_folder in missing_runs(runs, read_records(runs)))


def _standings(runs: list[Run], release: Release | None, splits: Mapping[str, str]) -> Iterator[Standing]:
    """`splits` renames the parts that a table and a comparison report."""
    by_row = _whole_seeds(runs)
    reference = next((own for own in by_row.values() if own[0].record.method == REFERENCE), None)
    if reference is None:
        raise DgsplitsError(f"No seed of {REFERENCE} finished on every target, so there is nothing to compare with.")
    reference_answers = _answers(reference, release)
    reference_seeds = _seeds_by_part(_cells(reference, release))
    for row, own in by_row.items():
        record = own[0].record
        compared = {}
        if own is not reference and not record.saw_target:
            compared = paired_difference(_answers(own, release), reference_answers, cwdg=record.is_cwdg)
        cells = _cells(own, release)
        empty_domains = Counter(cell.table for cell in cells if cell.scope == "domain" and cell.mean is None)
        for cell in cells:
            if cell.table not in splits or cell.scope != "dataset":
                continue
            # An interval from one seed would leave out the variation between seeds.
            has_repeats = min(cell.seeds, reference_seeds.get(cell.table, 0)) > 1
            found = (has_repeats and compared.get(cell.table)) or _NOT_COMPARED
            yield Standing(
                method=row.replace(" (frozen)", "").replace(", frozen)", ")"),  # as every one is
                split=splits[cell.table],
                accuracy=cell.mean,
                standard_error=cell.standard_error,
                seeds=cell.seeds,
                difference=found["difference"],
                low=found["interval"][0],
                high=found["interval"][1],
                small=cell.small,
                saw_target=cell.saw_target,
                early_runs=sum(bool(run.record.selected_before_start) for run in own),
                domains_left_out=empty_domains[cell.table],
            )


def _whole_seeds(runs: list[Run]) -> dict[str, list[Run]]:
    """By row, the runs of those seeds that tested every domain, since a mean over fewer would not compare."""
    by_seed: dict[tuple[str, int], list[Run]] = defaultdict(list)
    for run in runs:
        by_seed[run.row, run.seed].append(run)
    by_row: dict[str, list[Run]] = defaultdict(list)
    for (row, _), own in by_seed.items():
        tested = {domain for run in own for domain in run.record.domains}
        if own[0].record.is_cwdg or tested.issuperset(own[0].record.data.domains):
            by_row[row] += own
    return by_row


def _cells(runs: list[Run], release: Release | None) -> list[Cell]:
    return tabulate_runs(runs, [], by="domain", release=release).cells


def _seeds_by_part(cells: list[Cell]) -> dict[str, int]:
    return {cell.table: cell.seeds for cell in cells if cell.scope == "dataset"}


def _answers(runs: list[Run], release: Release | None) -> pl.DataFrame:
    """As in a table, a seed counts towards IP or OOP only if it has such rows wherever another seed has."""
    rows = pl.concat(
        stored_predictions(run, release).select("id", "domain", "label", "subset", "prediction", seed=run.seed)
        for run in runs
    )
    domains = pl.col("domain").n_unique()
    is_whole = domains.over("subset", "seed") == domains.over("subset")
    return rows.with_columns(subset=pl.when(is_whole).then("subset"))

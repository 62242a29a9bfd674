"""The numbers that one run gives a table: as it recorded them, or scored anew from its stored predictions."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from dgsplits.errors import DgsplitsError
from dgsplits.metrics.ipoop.scoring import PARTS, SMALL_CELL
from dgsplits.metrics.rows import score_rows
from dgsplits.release.read import Release
from dgsplits.runs.folder import PREDICTIONS_FILE, checked_file
from dgsplits.runs.gather import Run

GAPS = ("gap", "matched_gap")
_OVER_CLASSES = ("class_balanced_accuracy", "macro_f1", "worst_group_accuracy", "matched_gap")
METRICS = {
    "accuracy": "Accuracy",
    "class_balanced_accuracy": "Class-balanced accuracy",
    "macro_f1": "Macro-F1",
    "worst_group_accuracy": "Worst-group accuracy",
    "gap": "IP minus OOP accuracy",
    "matched_gap": "The matched gap, IP minus OOP accuracy within each class,",
}


@dataclass(frozen=True)
class Measurement:
    table: str
    domain: str | None  # None for a number that is pooled over the test rows
    value: float | None
    small: bool = False
    absent_classes: frozenset[str] = frozenset()  # of the test rows, which a metric over classes had to leave out


def measure(run: Run, metric: str = "accuracy", release: Release | None = None) -> Iterator[Measurement]:
    """With a `release`, its subsets take the place of those that the run was scored on."""
    record = run.record
    is_recorded = metric == "accuracy" and release is None
    if is_recorded and record.is_cwdg:
        yield from _recorded_cwdg(run)
    elif record.is_pooled:
        yield from _scored(stored_predictions(run, release), metric, record.settings.protocol, None)
    elif is_recorded:
        for domain, parts in record.domains.items():
            yield from (Measurement(part, domain, cell.accuracy, cell.small) for part, cell in parts.items())
    else:
        for (domain,), rows in stored_predictions(run, release).group_by("domain", maintain_order=True):
            yield from _scored(rows, metric, None, str(domain))
    if metric == "accuracy":
        yield from _extremes(run)


def pooled_metric(rows: pl.DataFrame, metric: str) -> float:
    """`metric` over all the rows at once. Only the worst group knows of domains."""
    return _score(rows, metric, is_pooled=True)[f"all_{metric}"]


def stored_predictions(run: Run, release: Release | None) -> pl.DataFrame:
    rows = pl.read_parquet(checked_file(run.folder, run.record, PREDICTIONS_FILE))
    if release is None:
        if run.record.format_version == 1:
            raise DgsplitsError(f"{run.folder} is of format 1, which stores no subsets. Name its split with --release.")
        return rows
    datasets = release.manifest.datasets.items()
    config = next((name for name, dataset in datasets if dataset.rows_digest == run.record.data.rows_digest), None)
    if config is None:
        raise DgsplitsError(f"{run.folder} ran on other images or labels than those of {release.name}.")
    table = release.table(config)
    _refuse_other_test_rows(run, rows, release, config)
    if "subset" not in table:
        raise DgsplitsError(f"{release.name} has no IP and OOP rows to score the runs on.")
    return rows.drop("subset", strict=False).join(table.select("id", "subset"), on="id", maintain_order="left")


def _refuse_other_test_rows(run: Run, rows: pl.DataFrame, release: Release, dataset: str) -> None:
    """Stored predictions can take another release's subsets, but not its choice of test rows."""
    table = release.table(dataset)
    if run.record.is_cwdg and release.kind == "cwdg":
        configs = [name for name, config in release.manifest.configs.items() if config.dataset == dataset]
        choices = [release.table(name).filter(split="test") for name in configs]
    elif run.record.settings.protocol == "given" and "source_split" in table:
        choices = [table.filter(source_split="test")]
    else:
        return
    if not any(rows.join(tested, on="id", how="anti").is_empty() for tested in choices):
        raise DgsplitsError(
            f"{run.folder} was tested on other rows than the test rows of {release.name}. That takes a new training."
        )


def _recorded_cwdg(run: Run) -> Iterator[Measurement]:
    result = run.record.as_dict()
    for part in PARTS:
        table = _table_name("cwdg", part)
        yield Measurement(table, None, result[f"{table}_accuracy"], 0 < result[f"{part}_rows"] < SMALL_CELL)


def _score(rows: pl.DataFrame, metric: str, is_pooled: bool) -> dict:
    if is_pooled and metric not in ("worst_group_accuracy", "matched_gap"):
        rows = rows.with_columns(domain=pl.lit(""))
    return score_rows(rows, cwdg=False)


def _scored(rows: pl.DataFrame, metric: str, protocol: str | None, domain: str | None) -> Iterator[Measurement]:
    result = _score(rows, metric, is_pooled=domain is None)
    if metric in GAPS:
        counts = (result["ip_rows"], result["oop_rows" if metric == "gap" else "matched_oop_rows"])
        absent = _absent_classes(rows, ("ip", "oop"), metric)
        yield Measurement(_table_name(protocol, "gap"), domain, result[metric], 0 < min(counts) < SMALL_CELL, absent)
        return
    for part in PARTS:
        worst = result["worst_groups"][part] if metric == "worst_group_accuracy" else None
        count = worst["rows"] if worst else result[f"{part}_rows"]
        value = result[f"{part}_{metric}"]
        absent = _absent_classes(rows, () if part == "all" else (part,), metric)
        yield Measurement(_table_name(protocol, part), domain, value, 0 < count < SMALL_CELL, absent)


def _absent_classes(rows: pl.DataFrame, subsets: tuple[str, ...], metric: str) -> frozenset[str]:
    """The classes that one of `subsets` lacks. A subset with no rows at all has a note of its own."""
    if metric not in _OVER_CLASSES or "subset" not in rows:
        return frozenset()
    held = [set(rows.filter(subset=subset)["label"]) for subset in subsets]
    if not (held and all(held)):
        return frozenset()
    return frozenset(rows["label"]) - set.intersection(*held)


def _table_name(protocol: str | None, part: str) -> str:
    if protocol is None:
        return part
    return protocol if part == "all" else f"{protocol}_{part}"


def _extremes(run: Run) -> Iterator[Measurement]:
    """The lowest test accuracy in the second half of a run that tracked it, and the highest in all of it."""
    record = run.record
    tracked = {entry.step: entry.test_accuracy for entry in record.history if entry.test_accuracy is not None}
    if not (record.settings.track_test and tracked and (record.is_pooled or len(record.domains) == 1)):
        return
    domain = None if record.is_pooled else next(iter(record.domains))
    yield Measurement("lowest", domain, min(value for step, value in tracked.items() if 2 * step >= max(tracked)))
    yield Measurement("highest", domain, max(tracked.values()))

"""Read predictions from a table or a run, and join them to a release's rows."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike as OsPathLike
from pathlib import Path

import polars as pl

from dgsplits._utils.files import PathLike, read_json
from dgsplits._utils.tables import read_table, read_text, require_values
from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.paths import resolve_ids
from dgsplits.metrics.join import join_predictions, name_predictions
from dgsplits.release.other_rule import table_under
from dgsplits.release.read import Release
from dgsplits.release.schema import COLUMNS
from dgsplits.runs.folder import PREDICTIONS_FILE, checked_file, read_record
from dgsplits.runs.record import RunRecord, warn_of_early_selection
from dgsplits.splits.thresholds import Thresholds

logger = logging.getLogger(__name__)
Predictions = PathLike | pl.DataFrame
ClassOrder = PathLike | Sequence[str] | None
_KEYS = ("id", "sha256", "path")  # the first that a table has is used


@dataclass(frozen=True)
class Joined:
    config: str
    rows: pl.DataFrame  # the release's columns and `prediction`
    coverage: float
    run: RunRecord | None
    is_cwdg: bool  # whether the rows are a CWDG release's test rows
    is_official: bool  # whether they are the dataset's own test rows


def join(
    release: Release, predictions: Predictions, config: str | None, class_order: ClassOrder, partial: bool
) -> Joined:
    run = None
    folders = [Path()]  # where a relative path among the predictions may start
    if isinstance(predictions, pl.DataFrame):
        given = _from_frame(predictions)
    else:
        path = Path(predictions).expanduser()
        if path.is_dir():
            run = read_record(path)
            path = checked_file(path, run, PREDICTIONS_FILE)
            class_order = "names"
            if config is None and run.data.config in release.configs:
                config = run.data.config
        given = _from_file(path)
        folders.append(path.parent)
    config = release.config_name(config)
    table = own_columns(release.table(config))
    is_cwdg = release.kind == "cwdg" and (run is None or run.is_cwdg)  # a run may follow another protocol
    if run and run.data.rows_digest != release.dataset(config).rows_digest:
        logger.warning("%s was trained on other images or labels than those of %s.", predictions, release.name)
    elif run and not run.is_cwdg and len(given) == run.all_rows:
        partial = True  # its protocol may hold out only part of a domain
    if "id" in given:
        given = given.with_columns(id=resolve_ids(table, given, folders))
    classes = release.classes(config)
    order = _read_order(class_order, classes)
    given = given.with_columns(prediction=name_predictions(given["prediction"], classes, order, class_order == "names"))
    is_official = _covers_official_test(table, given, run, is_cwdg)
    if is_official:
        table = table.filter(source_split="test")
        is_cwdg = False
    elif run and run.settings.protocol == "given":
        raise DgsplitsError(f"{predictions} was tested on other rows than the official test rows of {release.name}.")
    rows, due = join_predictions(table, given, cwdg=is_cwdg, partial=partial)
    return Joined(config, rows, len(rows) / due, run, is_cwdg, is_official)


def _covers_official_test(table: pl.DataFrame, given: pl.DataFrame, run: RunRecord | None, is_cwdg: bool) -> bool:
    """A file must hold exactly those rows. A run must have followed them, and may have kept some for selection."""
    if "source_split" not in table:
        return False
    key = "id" if "id" in given else "sha256"
    official = set(table.filter(source_split="test")[key])
    predicted = set(given[key])
    if run:
        return run.settings.protocol == "given" and predicted <= official
    return predicted == official and not (is_cwdg and predicted == set(table.filter(split="test")[key]))


def own_columns(table: pl.DataFrame) -> pl.DataFrame:
    """A release's table without the user's kept columns, whose names could clash with those that we add."""
    return table.select(name for name in table.columns if name in COLUMNS or name == "split")


def with_subsets(rows: pl.DataFrame, release: Release, config: str, thresholds: Thresholds) -> pl.DataFrame:
    """The rows with the subsets that `thresholds` give. A rule may rank rows, so it sees the whole dataset."""
    if thresholds is None:
        return rows
    return rows.update(table_under(release, config, thresholds).select("id", "subset"), on="id")


def caveats(sides: Iterable[Joined]) -> dict[str, bool]:
    """What must be said wherever a run's number appears."""
    runs = [side.run for side in sides if side.run]
    warn_of_early_selection(run.method for run in runs if run.selected_before_start)
    return {
        "selected_on_test": any(run.selected_on_test for run in runs),
        "frozen": any(run.frozen for run in runs),
    }


def _from_file(path: Path) -> pl.DataFrame:
    table = read_table(path, [_KEYS, "prediction"], ["domain"])
    key = next(name for name in _KEYS if name in table)
    require_values(table, path, [key, "prediction"])
    return _keyed_by(table, key)


def _from_frame(frame: pl.DataFrame) -> pl.DataFrame:
    key = next((name for name in _KEYS if name in frame), "id")
    if frame.is_empty() or any(name not in frame or frame[name].has_nulls() for name in (key, "prediction")):
        raise DgsplitsError("Predictions need rows with id (or path, or sha256) and prediction, none of them null.")
    return _keyed_by(frame, key)


def _keyed_by(table: pl.DataFrame, key: str) -> pl.DataFrame:
    columns = [name for name in (key, "prediction", "domain") if name in table]
    return table.select(pl.col(columns).cast(pl.String)).rename({"path": "id"}, strict=False)


def _read_order(class_order: ClassOrder, classes: list[str]) -> Sequence[str] | None:
    if not isinstance(class_order, str | OsPathLike):
        return class_order
    if class_order == "release":
        return classes
    if class_order == "names":
        return None
    path = Path(class_order)
    if not path.is_file():
        raise DgsplitsError(
            f"--class-order {class_order} is neither 'release', 'names' nor a file of class names, one a line."
        )
    if path.suffix != ".json":
        return [line.strip().strip('"') for line in read_text(path).splitlines() if line.strip()]
    names = read_json(path)
    if not isinstance(names, list):
        raise DgsplitsError(f"--class-order {path} must hold a JSON list of class names.")
    return [str(name) for name in names]

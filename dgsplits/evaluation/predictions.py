"""Read predictions from a table or a run, and join them to a release's rows."""

from collections.abc import Iterable, Sequence
from os import PathLike as OsPathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits._utils.tables import read_table, require_values
from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.class_order import ClassOrder, read_class_order
from dgsplits.evaluation.columns import Columns
from dgsplits.evaluation.paths import resolve_ids
from dgsplits.evaluation.targets import TARGET_COLUMNS, target_column
from dgsplits.evaluation.tested_rows import rows_of_run, rows_of_table
from dgsplits.metrics.caveats import Caveat, Kind
from dgsplits.metrics.collapse import one_class_caveats
from dgsplits.metrics.join import name_predictions
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.release.other_rule import table_under
from dgsplits.release.read import Release
from dgsplits.release.schema import COLUMNS
from dgsplits.runs.gather import Run
from dgsplits.runs.places import holds_runs
from dgsplits.runs.results import ROW_COLUMNS, Result
from dgsplits.splits.thresholds import Thresholds

if TYPE_CHECKING:
    import pandas

Predictions: TypeAlias = "PathLike | pl.DataFrame | pandas.DataFrame"
KEYS = ("id", "sha256", "path")  # the first that a table has is used
_COLUMNS = (*KEYS, "prediction", "domain", "protocol", *TARGET_COLUMNS)


def join(
    release: Release,
    predictions: "Predictions | Run",
    config: str | None,
    class_order: ClassOrder,
    partial: bool,
    *,
    targets: Sequence[str] = (),
    is_held_out: bool = False,
    columns: Columns = None,
) -> Result:
    """A table's method is named "predictions". `targets` and `is_held_out` say what it may not say itself."""
    if isinstance(predictions, str | OsPathLike) and holds_runs(predictions):
        predictions = Run.alone(predictions)
    run = predictions if isinstance(predictions, Run) else None
    record = run.record if run else None
    if record:
        class_order = "names"
        if config is None and record.data.config in release.configs:
            config = record.data.config
    config = release.config_name(config)
    table = own_columns(release.table(config))
    given = _read(predictions, table)
    caveats = record.own_caveats() if record else []
    if record and record.data.rows_digest != release.dataset(config).rows_digest:
        caveats.append(Caveat(Kind.OTHER_DATA))
    elif record and not record.is_cwdg and len(given) == record.all_rows:
        partial = True  # its protocol may hold out only part of a domain
    classes = release.classes(config)
    order = read_class_order(class_order, classes)
    are_names = order is None and class_order is not None
    given = given.with_columns(prediction=name_predictions(given["prediction"], classes, order, are_names))
    if run:
        tested = rows_of_run(release, table, given, run, partial)
    else:
        tested = rows_of_table(release, config, table, given, partial, targets, HELD_OUT if is_held_out else None)
    if len(tested.rows) < tested.due:
        caveats.append(Caveat(Kind.PARTIAL))
    caveats += one_class_caveats(tested.rows, tested.protocol != HELD_OUT)
    return Result(
        method=run.row if run else "predictions",
        config=config,
        protocol=tested.protocol,
        domains=release.dataset(config).domains,
        read_rows=lambda: tested.rows.select(ROW_COLUMNS),
        seed=run.seed if run else 0,
        run=run,
        coverage=len(tested.rows) / tested.due,
        caveats=[*tested.leaks, *caveats],
        targets=tested.targets,
        known=release.dataset(config).known,
    )


def _read(predictions: "Predictions | Run", table: pl.DataFrame) -> pl.DataFrame:
    folders = [Path()]  # where a relative path among the predictions may start
    if isinstance(predictions, Run):
        given = _from_frame(predictions.predictions())
    elif isinstance(predictions, str | OsPathLike):
        path = Path(predictions).expanduser()
        given = _from_file(path)
        folders.append(path.parent)
    else:
        given = _from_frame(predictions if isinstance(predictions, pl.DataFrame) else _from_pandas(predictions))
    return given.with_columns(id=resolve_ids(table, given, folders)) if "id" in given else given


def own_columns(table: pl.DataFrame) -> pl.DataFrame:
    """A release's table without the user's kept columns, whose names could clash with those that we add."""
    return table.select(name for name in table.columns if name in COLUMNS or name == "split")


def with_subsets(rows: pl.DataFrame, release: Release, config: str, thresholds: Thresholds) -> pl.DataFrame:
    """The rows with the subsets that `thresholds` give. A rule may rank rows, so it sees the whole dataset."""
    if thresholds is None:
        return rows
    return rows.update(table_under(release, config, thresholds).select("id", "subset"), on="id")


def released_flags(caveats: Iterable[Caveat]) -> dict[str, bool]:
    """Two caveats also have a key of their own."""
    kinds = {caveat.kind for caveat in caveats}
    return {kind.code: kind in kinds for kind in (Kind.SELECTED_ON_TEST, Kind.FROZEN)}


def _from_file(path: Path) -> pl.DataFrame:
    try:
        table = read_table(path, [KEYS, "prediction"], ["domain", "protocol", *TARGET_COLUMNS])
    except DgsplitsError:  # `target` may be a one-hot list, which names no domain
        table = read_table(path, [KEYS, "prediction"], ["domain"])
    key = next(name for name in KEYS if name in table)
    require_values(table, path, [key, "prediction"])
    return _keyed_by(table, key)


def _from_pandas(frame: "pandas.DataFrame") -> pl.DataFrame:
    """The key may be its index."""
    try:
        columns = frame.reset_index(drop=frame.index.name in frame).filter(_COLUMNS)
        return pl.from_pandas(columns.astype("string"))
    except AttributeError:
        raise DgsplitsError(f"Predictions are a file, a run or a table, not a {type(frame).__name__}.") from None


def _from_frame(frame: pl.DataFrame) -> pl.DataFrame:
    key = next((name for name in KEYS if name in frame), "id")
    if frame.is_empty() or any(name not in frame or frame[name].has_nulls() for name in (key, "prediction")):
        raise DgsplitsError("Predictions need rows with id (or path, or sha256) and prediction, none of them null.")
    if frame["prediction"].dtype.is_nested():
        raise DgsplitsError("A prediction must be one class or index, not a list of scores. Take the largest's index.")
    return _keyed_by(frame, key)


def _keyed_by(table: pl.DataFrame, key: str) -> pl.DataFrame:
    if (target := target_column(table)) and (table[target].dtype == pl.String or table[target].dtype.is_integer()):
        table = table.with_columns(target=target)
    else:
        table = table.drop("target", strict=False)
    columns = [name for name in (key, "prediction", "domain", "protocol", "target") if name in table]
    return table.select(pl.col(columns).cast(pl.String)).rename({"path": "id"}, strict=False)

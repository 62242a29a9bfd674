"""Join the predictions of a table or a run to a release's rows."""

from collections.abc import Iterable, Sequence
from os import PathLike as OsPathLike

import polars as pl

from dgsplits.evaluation.class_order import ClassOrder
from dgsplits.evaluation.columns import Columns
from dgsplits.evaluation.reading import Predictions, read_predictions
from dgsplits.evaluation.tested_rows import rows_of_run, rows_of_table
from dgsplits.metrics.caveats import Caveat, Kind
from dgsplits.metrics.collapse import one_class_caveats
from dgsplits.metrics.rows import HELD_OUT, is_pooled
from dgsplits.release.other_rule import table_under
from dgsplits.release.read import Release
from dgsplits.release.schema import COLUMNS
from dgsplits.runs.gather import Run
from dgsplits.runs.places import holds_runs
from dgsplits.runs.predictions import ROW_COLUMNS, Result
from dgsplits.splits.thresholds import Thresholds

_ANSWER_COLUMNS = "^(id|domain|prediction|confidence|label_probability)$"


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
        class_order, columns = "names", None
        if config is None and record.data.config in release.configs:
            config = record.data.config
    config = release.config_name(config)
    table = own_columns(release.table(config))
    source = predictions.predictions().select(_ANSWER_COLUMNS) if isinstance(predictions, Run) else predictions
    given = read_predictions(source, release, config, class_order, columns).drop("line", "method", "seed", strict=False)
    caveats = record.own_caveats() if record else []
    if record and record.data.rows_digest != release.dataset(config).rows_digest:
        caveats.append(Caveat(Kind.OTHER_DATA))
    elif record and not record.is_cwdg and len(given) == record.all_rows:
        partial = True  # its protocol may hold out only part of a domain
    if run:
        tested = rows_of_run(release, table, given, run, partial)
    else:
        tested = rows_of_table(release, config, table, given, partial, targets, HELD_OUT if is_held_out else None)
    if len(tested.rows) < tested.due:
        caveats.append(Caveat(Kind.PARTIAL))
    caveats += one_class_caveats(tested.rows, is_pooled(tested.protocol))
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

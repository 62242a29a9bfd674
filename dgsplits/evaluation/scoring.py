"""Score anyone's predictions against a release."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike as OsPathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dgsplits._utils.files import PathLike, read_json
from dgsplits._utils.tables import read_table, read_text, require_values
from dgsplits.errors import DgsplitsError
from dgsplits.metrics.ipoop.scoring import as_list
from dgsplits.metrics.join import join_predictions, name_predictions
from dgsplits.metrics.paired import paired_difference
from dgsplits.metrics.rows import accuracy, score_rows
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.runs.folder import PREDICTIONS_FILE, checked_file, read_record
from dgsplits.runs.record import RunRecord
from dgsplits.splits.thresholds import Thresholds, choose_rule, heavy_drops

logger = logging.getLogger(__name__)
Predictions = PathLike | pl.DataFrame
ClassOrder = PathLike | Sequence[str] | None


@dataclass(frozen=True)
class Joined:
    config: str
    rows: pl.DataFrame  # the release's columns and `prediction`
    coverage: float
    run: RunRecord | None


def _caveats(*sides: Joined) -> dict[str, bool]:
    """What must be said wherever a run's number appears."""
    return {key: any(side.run and getattr(side.run, key) for side in sides) for key in ("selected_on_test", "frozen")}


def evaluate(
    release: ReleaseLike,
    predictions: Predictions,
    *,
    config: str | None = None,
    class_order: ClassOrder = None,
    partial: bool = False,
    thresholds: Thresholds = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Score a run's folder, or a table with `id` (or `sha256`) and `prediction`.

    Predictions are class names, or indices into `class_order`: "release", a file of names, or a list.
    Where class names are numerals too, `class_order="names"` says that they are meant.
    `partial` allows rows without a prediction, and `thresholds` splits the release again first.
    """
    opened = as_release(release)
    joined = join(opened, predictions, config, class_order, partial)
    rows = _resplit(opened, joined.rows, thresholds)
    result = score_rows(rows, opened.kind == "cwdg", seed)
    return result | {"config": joined.config, "coverage": joined.coverage} | _caveats(joined)


def compare(
    release: ReleaseLike,
    predictions_a: Predictions,
    predictions_b: Predictions,
    *,
    config: str | None = None,
    class_order: ClassOrder = None,
    partial: bool = False,
    thresholds: Thresholds = None,
    seed: int = 0,
) -> dict[str, Any]:
    """For each subset, A's accuracy minus B's on the same rows, with a paired bootstrap interval."""
    opened = as_release(release)
    a = join(opened, predictions_a, config, class_order, partial)
    b = join(opened, predictions_b, a.config, class_order, partial)
    rows = a.rows.rename({"prediction": "a"}).join(b.rows.select("id", b="prediction"), on="id", maintain_order="left")
    if rows.is_empty() or (not partial and len(rows) < max(len(a.rows), len(b.rows))):
        raise DgsplitsError(
            f"A covers {len(a.rows):,} rows and B {len(b.rows):,}, of which they share {len(rows):,}. "
            "A paired comparison needs the same rows; --partial compares those shared."
        )
    result = paired_difference(_resplit(opened, rows, thresholds), cwdg=opened.kind == "cwdg", seed=seed)
    coverage = min(len(rows) * side.coverage / len(side.rows) for side in (a, b))
    return result | {"config": a.config, "coverage": coverage} | _caveats(a, b)


def make_compute_metrics(dataset: Any, *, cwdg: bool = False) -> Callable[[Any], dict[str, float]]:
    """A `compute_metrics` for a Trainer that evaluates `dataset`, some rows of a release, in order."""
    columns = {
        name: as_list(dataset[name][:]) for name in ("label", "domain", "subset") if name in dataset.column_names
    }

    def compute_metrics(output: Any) -> dict[str, float]:
        guesses = np.asarray(output.predictions[0] if isinstance(output.predictions, tuple) else output.predictions)
        labels = output.label_ids
        if len(guesses) != len(columns["label"]) or (labels is not None and as_list(labels) != columns["label"]):
            raise DgsplitsError(
                "The Trainer evaluated other rows, or another order, than make_compute_metrics was given."
            )
        guesses = guesses.argmax(-1) if guesses.ndim > 1 else guesses
        result = accuracy(guesses, columns["label"], columns["domain"], columns.get("subset"), cwdg=cwdg)  # type: ignore[arg-type]
        return {key: value for key, value in result.items() if isinstance(value, float)}

    return compute_metrics


def join(
    release: Release, predictions: Predictions, config: str | None, class_order: ClassOrder, partial: bool
) -> Joined:
    run = None
    if isinstance(predictions, pl.DataFrame):
        table = _from_frame(predictions)
    else:
        path = Path(predictions).expanduser()
        if path.is_dir():
            run = read_record(path)
            path = checked_file(path, run, PREDICTIONS_FILE)
            class_order = "names"
            config = config or (run.data.config if run.data.config in release.configs else None)
        table = read_table(path, [("id", "sha256"), "prediction"])
        require_values(table, path, ["id" if "id" in table else "sha256", "prediction"])
    config = release.config_name(config)
    if run and run.data.rows_digest != release.dataset(config).rows_digest:
        logger.warning("%s was trained on other images or labels than those of %s.", predictions, release.name)
    elif run:  # its protocol may hold out part of a domain only
        partial = partial or (run.data.kind == release.kind == "ipoop" and len(table) == run.all_rows)
    classes = release.classes(config)
    order = _read_order(class_order, classes)
    table = table.with_columns(prediction=name_predictions(table["prediction"], classes, order, class_order == "names"))
    rows, due = join_predictions(release.table(config), table, cwdg=release.kind == "cwdg", partial=partial)
    return Joined(config, rows, len(rows) / due, run)


def _from_frame(frame: pl.DataFrame) -> pl.DataFrame:
    columns = ["id" if "id" in frame else "sha256", "prediction"]
    if frame.is_empty() or any(name not in frame or frame[name].has_nulls() for name in columns):
        raise DgsplitsError("Predictions need rows with id (or sha256) and prediction, none of them null.")
    return frame.select(pl.col(columns).cast(pl.String))


def _read_order(class_order: ClassOrder, classes: list[str]) -> Sequence[str] | None:
    if not isinstance(class_order, str | OsPathLike):
        return class_order
    if class_order in ("release", "names"):
        return classes if class_order == "release" else None
    path = Path(class_order)
    if not path.is_file():
        raise DgsplitsError(
            f"--class-order {class_order} is neither 'release', 'names' nor a file of class names, one a line."
        )
    if path.suffix == ".json":
        if not isinstance(names := read_json(path), list):
            raise DgsplitsError(f"--class-order {path} must hold a JSON list of class names.")
        return [str(name) for name in names]
    return [line.strip().strip('"') for line in read_text(path).splitlines() if line.strip()]


def _resplit(release: Release, rows: pl.DataFrame, thresholds: Thresholds) -> pl.DataFrame:
    if thresholds is None:
        return rows
    manifest = release.manifest
    if not (manifest.model and manifest.thresholds):
        raise DgsplitsError(f"{release.name} has no scores, so --thresholds does not apply.")
    tables = release.dataset_tables()
    rule = choose_rule(
        tables,
        thresholds,
        model=manifest.model.model_dump(),
        prompts=manifest.prompt,
        filter=manifest.thresholds.filter,
        column=manifest.thresholds.column,
    )
    if heavy := heavy_drops({name: rule.apply(table) for name, table in tables.items()}, rule, manifest.model.name):
        raise DgsplitsError(f"{heavy} To insist, write the split with `dgsplits resplit --force`.")
    return rule.apply(rows)

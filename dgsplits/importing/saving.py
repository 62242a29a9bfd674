"""Write imported runs, over nothing that would be lost."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock

from dgsplits._utils.files import atomic_path, file_digest, write_json, writing
from dgsplits.errors import DgsplitsError
from dgsplits.importing.records import ImportedRun
from dgsplits.runs.folder import PREDICTIONS_FILE, RESULT_FILE, DamagedRunError, has_result, is_finished, read_record
from dgsplits.runs.record import RunRecord, digest_of_scores

logger = logging.getLogger(__name__)
_NEW = "new"
_SAME = "already there"
_RENEWED = "written again, for a sweep that has grown, another release, or a damaged run"


def save_runs(runs: Sequence[ImportedRun], root: Path) -> list[Path]:
    """Nothing is written unless every run can be."""
    by_folder: dict[Path, ImportedRun] = {}
    for run in runs:
        other = by_folder.setdefault(root / run.place, run)
        if other is not run:
            raise DgsplitsError(f"{other.origin.source} and {run.origin.source} both give {_name(run)}. Keep one.")
    results = {folder: run.result() for folder, run in by_folder.items()}
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".lock"):
        states = {folder: _state(folder, run, results[folder]) for folder, run in by_folder.items()}
        for folder in (folder for folder, state in states.items() if state != _SAME):
            _write(folder, by_folder[folder].rows, results[folder])
    counts = "; ".join(f"{count:,} {state}" for state, count in Counter(states.values()).items())
    logger.info("Imported %s run(s) into %s: %s.", f"{len(runs):,}", root, counts)
    return list(by_folder)


def _name(run: ImportedRun) -> str:
    return f"{run.method} with seed {run.seed} on {'+'.join(run.targets) or run.data['config']}"


def _state(folder: Path, run: ImportedRun, result: dict[str, Any]) -> str:
    if not has_result(folder):
        return _NEW
    try:
        old = read_record(folder)
    except DamagedRunError:
        return _RENEWED
    new = RunRecord.model_validate(result)
    has_same_split = old.data.split_digest == new.data.split_digest
    has_same_search = _search_of(old) == _search_of(new)
    if has_same_split and has_same_search and old.scores_digest == digest_of_scores(result):
        if not is_finished(folder):
            return _RENEWED
        if _has_same_predictions(folder, run):
            return _SAME
    earlier_logs, _ = _search_of(old)
    if old.has_predictions and has_same_search:
        fault = "with other predictions" if has_same_split else "on another release or split"
    elif not set(earlier_logs) <= set(run.origin.logs):
        fault = "from other logs. To search among the runs of two sweeps, import them together"
    else:
        return _RENEWED  # by a search that holds every run of the earlier one
    raise DgsplitsError(
        f"{folder} already holds {_name(run)}, {fault}. Nothing was written. Choose another --out, or delete that run."
    )


def _search_of(record: RunRecord) -> tuple[list[str], list[int]]:
    return (record.imported.logs, record.imported.draws) if record.imported else ([], [])


def _has_same_predictions(folder: Path, run: ImportedRun) -> bool:
    columns = ("id", "prediction")
    return run.rows is None or pl.read_parquet(folder / PREDICTIONS_FILE, glob=False).select(columns).equals(
        run.rows.select(columns)
    )


def _write(folder: Path, rows: pl.DataFrame | None, result: dict[str, Any]) -> None:
    files = {}
    if rows is not None:
        (folder / RESULT_FILE).unlink(missing_ok=True)
        path = folder / PREDICTIONS_FILE
        with atomic_path(path) as partial, writing(path, pl.exceptions.PolarsError):
            rows.write_parquet(partial)
        files[PREDICTIONS_FILE] = file_digest(path)
    write_json(folder / RESULT_FILE, result | {"files": files, "scores_digest": digest_of_scores(result)})

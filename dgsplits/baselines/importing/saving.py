"""Write imported runs, over nothing that would be lost."""

import logging
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from dgsplits._utils.files import atomic_path, file_digest, write_json, writing
from dgsplits._utils.locks import file_lock
from dgsplits._utils.names import name_key
from dgsplits.baselines.importing.ledger import IMPORTED, Ledger, Reading, search_of
from dgsplits.baselines.importing.records import ImportedRun
from dgsplits.errors import DgsplitsError, examples
from dgsplits.metrics.probabilities import whole_probabilities
from dgsplits.runs.folder import PREDICTIONS_FILE, RESULT_FILE, DamagedRunError, has_result, is_finished, read_record
from dgsplits.runs.plans import pending_runs
from dgsplits.runs.record import ZERO_SHOT, RunRecord, digest_of_scores

logger = logging.getLogger(__name__)
_NEW = "new"
_SAME = "already there"
_RENEWED = "written again, for another release, another version or a damaged run"
_REPLACED = "written again, from sources that have changed"
_ASIDE = ".replaced"
_ASIDE_RESULT = "result.replaced.json"  # under this name, no table counts it


def save_runs(runs: Sequence[ImportedRun], root: Path, reading: Reading) -> list[Path]:
    """Nothing is written unless every run can be."""
    by_folder: dict[Path, ImportedRun] = {}
    for run in runs:
        other = by_folder.setdefault(root / run.place, run)
        if other is not run:
            raise DgsplitsError(f"{other.origin.source} and {run.origin.source} both give {_name(run)}. Keep one.")
    results = {folder: run.result() for folder, run in by_folder.items()}
    root.mkdir(parents=True, exist_ok=True)
    with file_lock(root / ".lock"):
        ledger = Ledger(root, reading, by_folder)
        states = {folder: _state(folder, run, results[folder], ledger) for folder, run in by_folder.items()}
        to_write = [folder for folder, state in states.items() if state != _SAME]
        stale = ledger.stale_runs()
        outgoing = [*stale, *(folder for folder in to_write if states[folder] == _REPLACED)]
        irreplaceable = [folder for folder in outgoing if not ledger.follows_from_logs(folder)]
        ledger.begin()
        # Every old result goes before a new one comes, so that a table never shows a mixture as whole.
        with pending_runs(root / IMPORTED, reading.name, [*stale, *to_write]):
            _set_aside(irreplaceable, root)
            for folder in [*stale, *to_write]:
                (folder / RESULT_FILE).unlink(missing_ok=True)
            for folder in to_write:
                _write(folder, by_folder[folder].rows, results[folder])
        ledger.end()
        for folder in stale:
            _remove_empty_folders(folder, root)
    if stale:
        logger.info("Took out %s run(s) that these sources no longer give.", f"{len(stale):,}")
    _warn_about_twins(by_folder)
    counts = "; ".join(f"{count:,} {state}" for state, count in Counter(states.values()).items())
    logger.info("Imported %s run(s) into %s: %s.", f"{len(runs):,}", root, counts)
    return list(by_folder)


def _warn_about_twins(runs: Mapping[Path, ImportedRun]) -> None:
    """One model that is counted as two seeds makes a standard error too small."""
    trained = {folder.parent: run for folder, run in runs.items() if name_key(ZERO_SHOT) not in name_key(run.method)}
    methods = set()
    for cell, run in trained.items():
        digests = [file_digest(path) for path in cell.glob(f"seed-*/{PREDICTIONS_FILE}")]
        if len(set(digests)) < len(digests):
            methods.add(run.method)
    if methods:
        message = "Two seeds of %s have identical predictions. If they are one model's, keep one."
        logger.warning(message, examples(sorted(methods)))


def _name(run: ImportedRun) -> str:
    return f"{run.method} with seed {run.seed} on {'+'.join(run.targets) or run.data['config']}"


def _state(folder: Path, run: ImportedRun, result: dict[str, Any], ledger: Ledger) -> str:
    if not has_result(folder):
        return _NEW
    try:
        old = read_record(folder)
    except DamagedRunError:
        return _RENEWED
    new = RunRecord.model_validate(result)
    has_same_split = old.data.split_digest == new.data.split_digest
    has_same_search = search_of(old) == search_of(new)
    if old.has_predictions and has_same_search and not has_same_split:
        fault = "on another release or split"
    elif has_same_search and not is_finished(folder):
        return _RENEWED
    elif has_same_search and _has_same(folder, run, ["id", "prediction"]):
        is_same = old.scores_digest == digest_of_scores(result)
        is_same &= (old.settings, old.labels, old.data) == (new.settings, new.labels, new.data)
        is_same &= run.rows is None or _has_same(folder, run, whole_probabilities(run.rows))
        is_same &= not run.origin.logs or old.imported == new.imported  # a table may move and stay the same
        return _SAME if is_same else _RENEWED
    elif ledger.is_ours(folder):
        return _REPLACED
    elif has_same_search:
        fault = "with other predictions"
    else:
        fault = "from other logs. To search among the runs of two sweeps, import them together"
    raise DgsplitsError(
        f"{folder} already holds {_name(run)}, {fault}. Nothing was written. Choose another --out, or delete that run."
    )


def _set_aside(folders: Sequence[Path], root: Path) -> None:
    """Their sources have changed, so they may be the only copy."""
    if not folders:
        return
    shelf = root / IMPORTED / _ASIDE
    shelf.mkdir(exist_ok=True)
    aside = Path(tempfile.mkdtemp(prefix="", dir=shelf))
    aside.chmod(shelf.stat().st_mode)
    for folder in folders:
        place = aside / folder.relative_to(root / IMPORTED)
        place.parent.mkdir(parents=True, exist_ok=True)
        (folder / RESULT_FILE).rename(folder / _ASIDE_RESULT)
        folder.rename(place)
    names = examples((folder.relative_to(root).as_posix() for folder in folders), 3)
    message = "Moved %d run(s) of an earlier import of these sources to %s: %s. To keep both, give each its own path."
    logger.warning(message, len(folders), aside, names)


def _remove_empty_folders(folder: Path, root: Path) -> None:
    for own in (own for own in (folder, *folder.parents) if root in own.parents):
        with suppress(OSError):
            own.rmdir()


def _has_same(folder: Path, run: ImportedRun, columns: Sequence[str]) -> bool:
    if run.rows is None:
        return True
    stored = pl.read_parquet(folder / PREDICTIONS_FILE, glob=False)
    return all(name in stored and stored[name].equals(run.rows[name]) for name in columns)


def _write(folder: Path, rows: pl.DataFrame | None, result: dict[str, Any]) -> None:
    files = {}
    if rows is not None:
        path = folder / PREDICTIONS_FILE
        with atomic_path(path) as partial, writing(path, pl.exceptions.PolarsError):
            rows.write_parquet(partial)
        files[PREDICTIONS_FILE] = file_digest(path)
    write_json(folder / RESULT_FILE, result | {"files": files, "scores_digest": digest_of_scores(result)})

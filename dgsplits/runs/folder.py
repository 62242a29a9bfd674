"""The files of a run, and whether they are whole."""

import logging
from pathlib import Path

from pydantic import ValidationError

from dgsplits._utils.files import file_digest, read_json
from dgsplits._utils.walking import find_files
from dgsplits.errors import DgsplitsError
from dgsplits.release.manifest import check_format_version
from dgsplits.runs.migrate import upgraded_record
from dgsplits.runs.record import FORMAT_VERSION, RunRecord, digest_of_scores

logger = logging.getLogger(__name__)
SETTINGS_FILE = "settings.json"
RESULT_FILE = "result.json"  # written last
PREDICTIONS_FILE = "predictions.parquet"
ROWS_FILE = "rows.parquet"
WEIGHTS_FILE = "model.safetensors"
CHECKPOINTS = "checkpoints"
DOMAINBED_LOG = "results.jsonl"
NO_PREDICTIONS = (
    "imported totals, and no predictions. To predict from the saved weights, run `dgsplits baselines import` with "
    "--domainbed, --release and --images."
)


class DamagedRunError(DgsplitsError):
    """A file of a finished run is not as it was written."""

    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"{path} {fault}. The run's command trains it again.")
        self.path = path
        self.fault = fault


def read_record(folder: Path) -> RunRecord:
    path = folder / RESULT_FILE
    if not path.is_file():
        if (folder / SETTINGS_FILE).is_file():
            raise DgsplitsError(f"{folder} is an unfinished run; its command resumes it.")
        refuse_foreign_sweep(folder)
        hint = (
            f" For the runs in it, use `dgsplits baselines table {folder}`." if any(folder.rglob(RESULT_FILE)) else ""
        )
        raise DgsplitsError(f"{folder} is not a run: it has no {RESULT_FILE}.{hint}")
    try:
        content = read_json(path)
    except DgsplitsError as error:
        raise DamagedRunError(path, "is empty or damaged") from error
    check_format_version(content, path, FORMAT_VERSION)
    try:
        record = upgraded_record(content)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise DamagedRunError(path, f"is damaged at {place} ({fault['msg']})") from error
    if record.scores_digest not in (None, digest_of_scores(content)):
        raise DamagedRunError(path, "has scores that do not match their digest")
    return record


def refuse_foreign_sweep(folder: Path) -> None:
    """For a folder in which no run was found."""
    if any(folder.rglob(DOMAINBED_LOG)):
        raise DgsplitsError(
            f"{folder} holds DomainBed's logs. Make runs of them first: dgsplits baselines import {folder} --out runs"
        )


def checked_file(folder: Path, record: RunRecord, name: str) -> Path:
    """The path of one of the run's files, provided that it has the digest that the record gives it."""
    path = folder / name
    if not record.has_predictions:
        raise DgsplitsError(f"{folder} holds {NO_PREDICTIONS}")
    if name == WEIGHTS_FILE:
        _check_has_weights(folder, record)
    if not path.is_file():
        raise DamagedRunError(path, "is missing")
    if name in record.files and file_digest(path) != record.files[name]:
        raise DamagedRunError(path, f"does not match its digest in {RESULT_FILE}")
    return path


def _check_has_weights(folder: Path, record: RunRecord) -> None:
    """A run without weights is finished all the same, so its command would not bring them back."""
    if record.files and WEIGHTS_FILE not in record.files:
        raise DgsplitsError(
            f"{folder} has predictions but no weights, since it was trained with keep_weights=false. "
            "Delete the run, and train it again with --set keep_weights=true."
        )
    if not (folder / WEIGHTS_FILE).is_file():
        raise DgsplitsError(f"{folder} no longer has its {WEIGHTS_FILE}. Delete the run, and train it again.")


def find_damage(folder: Path) -> DamagedRunError | None:
    """What is wrong with a folder that has a result. Weights may have been deleted on purpose, to free the disk."""
    try:
        record = read_record(folder)
        if record.has_predictions:
            checked_file(folder, record, PREDICTIONS_FILE)
        if ROWS_FILE in record.files:
            checked_file(folder, record, ROWS_FILE)
        if WEIGHTS_FILE in record.files and (folder / WEIGHTS_FILE).exists():
            checked_file(folder, record, WEIGHTS_FILE)
    except DamagedRunError as damage:
        return damage
    return None


def has_result(folder: Path) -> bool:
    return (folder / RESULT_FILE).is_file()


def is_finished(folder: Path) -> bool:
    return has_result(folder) and find_damage(folder) is None


def find_runs(root: Path) -> list[Path]:
    """The folders at or under `root` that have a result."""
    if not root.is_dir():
        raise DgsplitsError(f"{root} is not a folder of runs.")
    return sorted(path.parent for path in find_files(root, RESULT_FILE))


def read_records(root: Path) -> dict[Path, RunRecord]:
    """A damaged result is left out with a warning, and so counts as a missing run."""
    records = {}
    for folder in find_runs(root):
        try:
            records[folder] = read_record(folder)
        except DamagedRunError as error:
            logger.warning("%s", error)
    return records

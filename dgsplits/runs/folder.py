"""The files of a run. Reading them needs no torch."""

from pathlib import Path
from typing import Any

from dgsplits._utils.files import read_json
from dgsplits.errors import DgsplitsError
from dgsplits.release.manifest import check_format_version

FORMAT_VERSION = 1
SETTINGS_FILE = "settings.json"
RESULT_FILE = "result.json"  # written last: a folder that has it is finished
PREDICTIONS_FILE = "predictions.parquet"
WEIGHTS_FILE = "model.safetensors"
CHECKPOINTS = "checkpoints"
PLAN_FILE = "sweep.json"  # in a sweep's folder: the runs that it should hold


def is_finished(folder: Path) -> bool:
    return (folder / RESULT_FILE).is_file()


def read_result(folder: Path) -> dict[str, Any]:
    if not is_finished(folder):
        unfinished = (folder / SETTINGS_FILE).is_file()
        reason = "an unfinished run; its command resumes it" if unfinished else f"not a run: it has no {RESULT_FILE}"
        raise DgsplitsError(f"{folder} is {reason}.")
    result = read_json(folder / RESULT_FILE)
    check_format_version(result, folder / RESULT_FILE, FORMAT_VERSION)
    return result


def find_runs(root: Path) -> list[Path]:
    """The finished runs at or under `root`."""
    if not root.is_dir():
        raise DgsplitsError(f"{root} is not a folder of runs.")
    return sorted(path.parent for path in root.rglob(RESULT_FILE))

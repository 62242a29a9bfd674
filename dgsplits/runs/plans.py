"""A sweep's list of the runs that its folder should hold, by which a table names those that are missing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from dgsplits._utils.files import read_json, write_json
from dgsplits._utils.locks import file_lock
from dgsplits.errors import DgsplitsError
from dgsplits.release.manifest import check_format_version
from dgsplits.runs.folder import RESULT_FILE, SETTINGS_FILE

PLAN_FILE = "sweep.json"
_FORMAT_VERSION = 2


class Plan(BaseModel):
    format_version: int = _FORMAT_VERSION
    title: str = ""
    runs: list[str] = []
    # Several sweep files may share a folder, and each replaces only its own runs.
    runs_by_file: dict[str, list[str]] = {}


def record_plan(root: Path, sweep_file: str, title: str, runs: list[str]) -> None:
    root.mkdir(parents=True, exist_ok=True)
    path = root / PLAN_FILE
    with file_lock(root / ".lock"):
        earlier = _read_plan(path) if path.is_file() and path.stat().st_size else Plan()
        by_file = earlier.runs_by_file | {sweep_file: runs}
        every_run = dict.fromkeys(run for own in by_file.values() for run in own)
        write_json(path, Plan(title=title, runs=list(every_run), runs_by_file=by_file).model_dump())


@contextmanager
def pending_runs(root: Path, name: str, folders: Sequence[Path]) -> Iterator[None]:
    """Plan the runs for the length of the block, and for good if it is cut short. The caller holds a lock."""
    record_plan(root, name, "", [folder.relative_to(root).as_posix() for folder in folders])
    yield
    record_plan(root, name, "", [])
    if all((root / run / RESULT_FILE).is_file() for run in _read_plan(root / PLAN_FILE).runs):
        (root / PLAN_FILE).unlink()


def expected_runs(root: Path) -> list[Path]:
    """Those that a sweep planned, in its order, and then any others that were begun."""
    plans = []
    begun = []
    for folder, _, names in os.walk(root):
        if PLAN_FILE in names:
            plans.append(Path(folder, PLAN_FILE))
        if SETTINGS_FILE in names or RESULT_FILE in names:
            begun.append(Path(folder))
    planned = [path.parent / run for path in sorted(plans) for run in _read_plan(path).runs]
    return list(dict.fromkeys(planned + sorted(begun)))


def _read_plan(path: Path) -> Plan:
    content = read_json(path)
    check_format_version(content, path, _FORMAT_VERSION)
    try:
        return Plan.model_validate(content)
    except ValidationError as error:
        raise DgsplitsError(f"{path} is damaged. Delete it and run the sweep again.") from error

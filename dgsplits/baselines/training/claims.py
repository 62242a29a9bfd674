"""Make sure that a folder holds this very run, and that no other process trains in it."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from dgsplits._utils.files import read_json, write_json
from dgsplits._utils.locks import file_lock
from dgsplits.baselines import processes
from dgsplits.baselines.config.spec import CODE_KEY
from dgsplits.baselines.training.checkpoints import has_checkpoint
from dgsplits.errors import DgsplitsError
from dgsplits.release.manifest import check_format_version
from dgsplits.runs.folder import CHECKPOINTS, RESULT_FILE, SETTINGS_FILE, find_damage, has_result
from dgsplits.runs.migrate import identity_in_effect, unrecorded_differences
from dgsplits.runs.record import FORMAT_VERSION

logger = logging.getLogger(__name__)
# It stays after the run. Deleting a lock lets two processes in, and fails on Windows while it is held.
LOCK_FILE = ".lock"
_BESIDE_IDENTITY = ("format_version", "weights_digest")  # in settings.json


class OtherRunError(DgsplitsError):
    """The folder holds work that was done under other settings."""

    changes: Sequence[str] = ()


def check_folder(folder: Path, identity: dict[str, Any], has_lock: bool = False) -> None:
    """Refuse a folder that holds anything but this very run, or another that stopped with nothing to lose."""
    path = folder / SETTINGS_FILE
    if not path.is_file():
        if folder.is_file() or any(not entry.name.startswith(".") for entry in folder.glob("*")):
            raise DgsplitsError(f"--out {folder} is not empty and not a run. Choose a new or empty folder.")
        return
    if not path.read_bytes().strip(b"\0"):  # as a crash can leave it; a checkpoint knows its own settings
        if has_result(folder) and find_damage(folder) is None:
            raise DgsplitsError(f"{path} is empty, so the run's settings cannot be checked. Choose another --out.")
        return
    old = read_json(path)
    check_format_version(old, path, FORMAT_VERSION)
    if changes := _changes(identity_in_effect(old), identity_in_effect(identity)):
        if holds_work(folder):
            raise _other_run(folder, changes)
        with locked([] if has_lock else [folder]):  # a live run has no files yet either
            return
    has_plugins = any(key.endswith(f".{CODE_KEY}") for key in identity)
    if has_result(folder) and (unseen := unrecorded_differences(old, identity, has_plugins)):
        logger.warning("%s is from an earlier dgsplits: %s. Delete it to train it anew.", folder, "; ".join(unseen))


def holds_work(folder: Path) -> bool:
    """Whether there is more than the settings of a run that never reached a checkpoint."""
    names = {entry.name for entry in folder.glob("[!.]*")}
    if folder.is_file() or names - {SETTINGS_FILE, CHECKPOINTS}:
        return True
    stored = {}
    with suppress(DgsplitsError, OSError):  # a crash can leave it empty, or unwritten
        stored = read_json(folder / SETTINGS_FILE)
    return has_checkpoint(folder, {key: value for key, value in stored.items() if key not in _BESIDE_IDENTITY})


def _other_run(folder: Path, changes: list[str]) -> OtherRunError:
    error = OtherRunError(
        f"{folder} holds a run with other settings: {'; '.join(changes)}. "
        "Choose another --out to keep it, or delete that folder."
    )
    error.changes = changes
    return error


def _changes(old: dict[str, Any], identity: dict[str, Any]) -> list[str]:
    # A key that the folder does not know of was added by a later dgsplits.
    changed = [key for key, value in identity.items() if old.get(key, value) != value]
    if changed != ["data.roles_digest"]:  # it follows from most of the others, and would only be noise beside them
        changed = [key for key in changed if key != "data.roles_digest"]
    changes = []
    for key in changed:
        if key.endswith(f".{CODE_KEY}"):
            changes.append(f"the code of {key.partition('.')[0]} has changed")
        elif key == "data.roles_digest":
            changes.append("other rows would train, validate or test, since the groups or official splits differ")
        else:
            changes.append(f"{key} was {old[key]}, is now {identity[key]}")
    return changes


def needs_training(folder: Path) -> bool:
    """True for a run that is unfinished or, with a warning, damaged."""
    if not has_result(folder):
        return True
    damage = find_damage(folder)
    if damage:
        logger.warning("%s %s, so the run is trained again.", damage.path, damage.fault)
    return damage is not None


def claim_folder(folder: Path, identity: dict[str, Any]) -> None:
    check_folder(folder, identity, has_lock=True)
    processes.barrier()
    if processes.rank() == 0:
        (folder / RESULT_FILE).unlink(missing_ok=True)  # a damaged one
        write_json(folder / SETTINGS_FILE, {"format_version": FORMAT_VERSION, **identity})


@contextmanager
def locked(folders: Iterable[Path], wait: bool = False) -> Iterator[None]:
    with ExitStack() as locks:
        for folder in sorted(folders) if processes.rank() == 0 else []:  # in one order, so that waiting cannot jam
            folder.mkdir(parents=True, exist_ok=True)
            locks.enter_context(file_lock(folder / LOCK_FILE, wait))
        yield

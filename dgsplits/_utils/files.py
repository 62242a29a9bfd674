"""Digests, atomic writes, and the cache and scratch folders."""

import glob
import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from dgsplits._utils.locks import BusyError, file_lock
from dgsplits.errors import DgsplitsError, first_line

PathLike = str | os.PathLike[str]


def cache_dir(*parts: str) -> Path:
    root = os.environ.get("DGSPLITS_CACHE") or platformdirs.user_cache_dir("dgsplits")
    folder = Path(root).expanduser().joinpath(*parts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DgsplitsError(
            f"Cannot create the cache folder {folder} ({error.strerror}). Set DGSPLITS_CACHE to a writable folder."
        ) from error
    return folder


def literal_pattern(path: Path) -> str:
    """For `datasets`, which reads a path as a pattern, and joins a relative one to the unescaped working folder."""
    return glob.escape(str(path.absolute()))


def bytes_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_digest(path: PathLike, algorithm: str = "sha256") -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def json_digest(value: Any) -> str:
    return bytes_digest(json.dumps(value, sort_keys=True).encode())


@contextmanager
def writing(path: Path, *kinds: type[Exception]) -> Iterator[None]:
    """Name `path` in a failure to write it. `kinds` are what a library raises in place of an OSError."""
    failures: tuple[type[Exception], ...] = (OSError, *kinds)
    try:
        yield
    except failures as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise DgsplitsError(
            f"Cannot write {path}: {reason}. If the disk is full, free some space and run the same command again."
        ) from error


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a name to write to. It becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with writing(path):
            partial.touch()
            usual_mode = partial.stat().st_mode
            yield partial
            if partial.stat().st_mode != usual_mode:  # safetensors makes its files private, whatever the umask
                partial.chmod(usual_mode)
            os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DgsplitsError(f"{path} is not valid JSON: {error}.") from error


@contextmanager
def scratch_dir(parent: Path | None = None, prefix: str = "scratch-") -> Iterator[Path]:
    """A temporary folder. Those that killed processes left behind are removed first."""
    parent = parent or cache_dir("scratch")
    remove_leftovers(parent, prefix)
    holder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    try:
        with file_lock(holder / "lock"):
            (holder / "ready").touch()
            (holder / "work").mkdir()
            yield holder / "work"
    finally:
        shutil.rmtree(holder, ignore_errors=True)


def remove_leftovers(parent: Path, prefix: str = "scratch-") -> None:
    """Remove the scratch folders that no living process holds."""
    for leftover in parent.iterdir():
        if leftover.name.startswith(prefix) and os.path.exists(leftover / "ready"):  # false for another user's
            with suppress(BusyError, OSError), file_lock(leftover / "lock", wait=False):
                shutil.rmtree(leftover, ignore_errors=True)

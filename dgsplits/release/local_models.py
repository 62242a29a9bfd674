"""A release names a local model without its path. Only the machine that wrote the release knows where it is."""

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs

from dgsplits._utils.files import read_json, write_json
from dgsplits._utils.local_paths import is_path, without_path
from dgsplits.errors import DgsplitsError
from dgsplits.release.manifest import Manifest

logger = logging.getLogger(__name__)
_NAMING_MODELS = ("model", "thresholds", "methods")
_STAND_IN = re.compile(r"[^/\\\0]{0,200}-[0-9a-f]{8}")


def without_local_paths(manifest: Manifest) -> Manifest:
    return _renamed(manifest, without_path)


def with_local_paths(manifest: Manifest) -> Manifest:
    return _renamed(manifest, _recalled)


def local_paths(manifest: Manifest) -> list[str]:
    """The longest first, since one may hold another."""
    names: set[str] = set()

    def note(name: str) -> str:
        names.add(name)
        return name

    _renamed(manifest, note)
    return sorted(filter(is_path, names), key=len, reverse=True)


def remember_local_paths(manifest: Manifest) -> None:
    for path in local_paths(manifest):
        try:
            write_json(_note_of(without_path(path)), path)
        except (OSError, DgsplitsError) as error:
            logger.warning("Later commands need --model or --backbone %s, which cannot be noted: %s", path, error)


def _note_of(stand_in: str) -> Path:
    """Not in the cache, which may be emptied at any time."""
    return platformdirs.user_state_path("dgsplits") / "models" / f"{stand_in}.json"


def _recalled(name: str) -> str:
    try:
        return read_json(_note_of(name)) if _STAND_IN.fullmatch(name) else name
    except OSError:
        return name


def _renamed(manifest: Manifest, rename: Callable[[str], str]) -> Manifest:
    def visit(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: visit(item) for key, item in value.items()}
        return rename(value) if isinstance(value, str) else value

    named = {key: visit(value) for key, value in manifest.model_dump(include=set(_NAMING_MODELS)).items()}
    return Manifest.model_validate(dict(manifest) | named)

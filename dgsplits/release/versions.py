"""Release version numbers."""

import re

from dgsplits.errors import DgsplitsError
from dgsplits.release.manifest import VERSION_PATTERN


def parse_version(text: str) -> tuple[int, ...] | None:
    match = re.fullmatch(f"v?{VERSION_PATTERN}", text)
    return tuple(map(int, match.groups())) if match else None


def choose_version(given: str | None, revised: str | None = None) -> str:
    if given is not None:
        if not parse_version(given):
            raise DgsplitsError(f"--version {given} must be X.Y.Z, as in 1.0.0.")
        return given.removeprefix("v")
    if revised is None:
        return "1.0.0"
    major, minor, _ = revised.split(".")
    return f"{major}.{int(minor) + 1}.0"

"""What a shared file calls a local file or folder."""

import re
from pathlib import PureWindowsPath

from dgsplits._utils.files import json_digest

_START = r"(?:(?:~[\w.-]*|\.{1,2}|[A-Za-z]:|file:/)?[/\\])"
_PATH = re.compile(rf"{_START}.+", re.DOTALL)
_PATH_IN_TEXT = re.compile(rf"(?<![^\s'\"(=,]){_START}[^\s'\"(),]+")


def is_path(name: str) -> bool:
    return bool(_PATH.fullmatch(name))


def without_path(name: str, digest: str | None = None) -> str:
    """A path becomes its last part and a short digest, by default its own. Any other name stays."""
    return f"{last_part(name)}-{(digest or json_digest(name))[:8]}" if is_path(name) else name


def text_without_paths(text: str) -> str:
    return without_path(text) if is_path(text) else _PATH_IN_TEXT.sub(lambda found: without_path(found[0]), text)


def last_part(path: str) -> str:
    return PureWindowsPath(path).name  # which takes either separator

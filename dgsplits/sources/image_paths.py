"""Find the files that a table's paths mean, although the table was written elsewhere."""

import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from dgsplits.errors import DgsplitsError, examples
from dgsplits.images import SUFFIXES

logger = logging.getLogger(__name__)
_ABSOLUTE = re.compile(r"[/\\~]|[A-Za-z]:[/\\]")
_SEPARATOR = re.compile(r"[/\\]")
_SAMPLE_SIZE = 50
_ImagesByStem = Callable[[str], dict[str, list[str]]]


class File(NamedTuple):
    path: str
    name: str


def resolve(root: str, file: str) -> str:
    """The path as written or, where that is absent, with Windows slashes turned and macOS accents split."""
    turned = file.replace("\\", "/")
    spellings = [os.path.join(root, name) for name in (file, turned, unicodedata.normalize("NFD", turned))]
    return os.path.normpath(next((path for path in spellings if os.path.lexists(path)), spellings[1]))


def locate_files(table: object, root: str, written: Sequence[str], is_root_given: bool) -> list[File]:
    """Paths may lack their extension, and may all begin with folders of another machine."""
    images_by_stem = cache(_images_by_stem)
    movable = [path for path in written if is_root_given or _ABSOLUTE.match(path)]
    length = _foreign_length(root, movable, images_by_stem)
    if length:
        logger.info("%s: looking in %s for what it places in %s.", table, root or ".", movable[0][:length])
    elif is_root_given and written and all(map(os.path.isabs, written)) and os.path.exists(written[0]):
        logger.warning("%s: its paths are absolute and lead to files, so --images is not used.", table)
    moved = set(movable) if length else set()
    files = []
    for path in written:
        found = _candidates(root, path[length:] if path in moved else path, images_by_stem)
        if len(found) > 1:
            names = examples(file.name for file in found)
            raise DgsplitsError(f"{table}: {path!r} has no extension, and could be {names}. Add the extension.")
        files += found
    return files


def _foreign_length(root: str, paths: Sequence[str], images_by_stem: _ImagesByStem) -> int:
    """How many characters to drop. Only folders that all the paths share may go, so that no two become one."""
    shared = os.path.commonprefix(paths)  # noqa: RUF071 (commonpath knows only this system's slashes)
    sample = paths[:: len(paths) // _SAMPLE_SIZE + 1]

    def hits(length: int) -> int:
        return sum(os.path.isfile(_candidates(root, path[length:], images_by_stem)[0].path) for path in sample)

    return max([0, *(separator.end() for separator in _SEPARATOR.finditer(shared))], key=hits)


def _candidates(root: str, written: str, images_by_stem: _ImagesByStem) -> list[File]:
    """At least one, which may be missing."""
    file = File(resolve(root, written), _SEPARATOR.split(written)[-1])
    if os.path.isfile(file.path):
        return [file]
    folder = resolve(root, written.removesuffix(file.name))
    return [File(os.path.join(folder, name), name) for name in images_by_stem(folder).get(file.name, [])] or [file]


def _images_by_stem(folder: str) -> dict[str, list[str]]:
    found = defaultdict(list)
    with suppress(OSError):  # its files are then named as missing
        for name in sorted(os.listdir(folder)):
            stem, suffix = os.path.splitext(name)
            if suffix.lower() in SUFFIXES:
                found[unicodedata.normalize("NFC", stem)].append(name)
    return found

"""List the files under a folder, without the litter that operating systems leave."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from dgsplits.errors import DgsplitsError
from dgsplits.images import SUFFIXES

logger = logging.getLogger(__name__)
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin"}
# Counted as images so that they are reported, not passed over.
_UNREADABLE_SUFFIXES = {".heic", ".heif", ".jxl", ".jp2", ".svg", ".psd", ".eps", ".dcm", ".dng", ".cr2", ".nef"}
_UNREADABLE_SUFFIXES |= {".tga", ".pcx", ".exr", ".hdr", ".dds", ".arw"}
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG\r\n", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _LITTER


def walk(root: Path) -> list[str]:
    """Paths relative to `root`, with forward slashes, in sorted order. Links are followed, but never in a circle."""
    return list(_walk(str(root), "", {os.path.realpath(root)}))


def _walk(folder: str, prefix: str, ancestors: set[str]) -> Iterator[str]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise DgsplitsError(f"Cannot list {folder}: {error.strerror}.") from error
    for entry in entries:
        if is_litter(entry.name):
            continue
        if entry.name.encode("utf-8", "replace").decode() != entry.name:
            raise DgsplitsError(f"The name of {os.fsencode(entry.path)!r} is not UTF-8. Rename it.")
        if entry.is_symlink() and not os.path.exists(entry.path):
            if not os.path.splitext(entry.name)[1]:
                raise DgsplitsError(f"{entry.path} is a link to nothing; it may be a lost folder. Mend or remove it.")
        elif entry.is_dir():
            real = os.path.realpath(entry.path)
            if real not in ancestors:
                yield from _walk(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
            continue
        yield prefix + entry.name


def is_image(root: Path, relative: str) -> bool:
    """By its extension or, failing that, its first bytes."""
    suffix = os.path.splitext(relative)[1].lower()
    if suffix in SUFFIXES or suffix in _UNREADABLE_SUFFIXES:
        return True
    if not (root / relative).is_file():
        return False
    try:
        with open(root / relative, "rb") as file:
            start = file.read(12)
    except OSError:
        return True  # it will be named among the unreadable files
    return start.startswith(_SIGNATURES) or start[8:] == b"WEBP"

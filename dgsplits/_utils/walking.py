"""List the files under a folder, without the litter that operating systems leave."""

import fnmatch
import logging
import os
import posixpath
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

from dgsplits.errors import DgsplitsError, examples
from dgsplits.images import SUFFIXES
from dgsplits.images.loading import is_readable_format
from dgsplits.images.tiff import TIFF_SIGNATURES

logger = logging.getLogger(__name__)
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin"}
# Counted as images so that they are reported, not passed over.
_UNREADABLE_SUFFIXES = {".heic", ".heif", ".jxl", ".jp2", ".svg", ".psd", ".eps", ".dcm", ".dng", ".cr2", ".nef"}
_UNREADABLE_SUFFIXES |= {".tga", ".pcx", ".exr", ".hdr", ".dds", ".arw"}
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG\r\n", b"GIF87a", b"GIF89a", *TIFF_SIGNATURES)
# What comes with a dataset. Among the images, though, a PDF may be a scan and a CSV file a heat map.
_NOTE_SUFFIXES = {".txt", ".md", ".rst", ".pdf", ".html", ".bib", ".log", ".md5", ".sha256", ".py", ".sh", ".ipynb"}
_NOTE_SUFFIXES |= {".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".xmp"}
_NOTE_NAMES = ("readme", "license", "licence", "copying", "citation", "notice")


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
            start = file.read(132)
    except OSError:
        return True  # it will be named among the unreadable files
    has_signature = start.startswith(_SIGNATURES) or start[8:12] == b"WEBP" or start[128:] == b"DICM"
    return has_signature or is_readable_format(root / relative)


def divide_files(root: Path, files: Iterable[str]) -> tuple[list[str], list[str]]:
    """The images, and the others."""
    images: list[str] = []
    others: list[str] = []
    for file in files:
        (images if is_image(root, file) else others).append(file)
    return images, others


def report_unread_files(root: Path, images: Collection[str], others: Iterable[str]) -> int:
    """Count the files that may be images of a kind that is not read. No list of such kinds could be complete."""
    folders = {posixpath.dirname(image) for image in images}
    top = posixpath.commonpath(list(folders)) if folders else None

    def is_among_images(file: PurePosixPath) -> bool:
        """Beside one, or as far down as a class folder, which may hold nothing that we read."""
        is_in_class = top is not None and file.is_relative_to(top) and len(file.relative_to(top).parts) > 2
        return is_in_class or posixpath.dirname(file) in folders

    def is_note(file: PurePosixPath) -> bool:
        name = PurePosixPath(file.name.lower().removesuffix(".gz"))
        return name.stem in _NOTE_NAMES or (name.suffix in _NOTE_SUFFIXES and not is_among_images(file))

    unread = [file for file in others if not is_note(PurePosixPath(file))]
    if unread:
        logger.warning(
            "%s: left out %s file(s) of a kind that is not read: %s. If they are images, convert them to PNG.",
            root,
            f"{len(unread):,}",
            examples(unread),
        )
    return len(unread)


def find_files(root: Path, pattern: str) -> list[Path]:
    """As a sorted `rglob`, which would pass over a colleague's private folder without a word."""

    def warn(error: OSError) -> None:
        logger.warning("Left out the folder %s, which cannot be listed: %s.", error.filename, error.strerror)

    tree = os.walk(root, onerror=warn)
    return sorted(Path(folder, name) for folder, _, names in tree for name in fnmatch.filter(names, pattern))

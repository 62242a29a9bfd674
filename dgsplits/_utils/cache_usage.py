"""What the cache holds, and how to clear it."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from dgsplits._utils.files import cache_dir, remove_leftovers
from dgsplits._utils.text import plain_table
from dgsplits.errors import check_choice

_KINDS = {
    "embeddings": "What models made of images",
    "images": "Releases' images, unpacked for training",
    "datasets": "Downloaded datasets",
    "text": "Text that was read in images",
    "neighbors": "Answers of a search service",
    "scratch": "Working files of running or killed commands",
}
_DIGEST_NAME = "[0-9a-f]" * 32 + ".*"
_SIGNS_OF_A_DOWNLOAD = ("unpacked", "origin.txt", "*.part", "*.rejected")


@dataclass(frozen=True)
class CacheUsage:
    folder: Path
    sizes: dict[str, int]  # in bytes, by kind
    freed: int = 0

    def __str__(self) -> str:
        rows = [(f"{kind}: {_KINDS[kind]}", size_text(size)) for kind, size in self.sizes.items()]
        rows.append(("Total", size_text(sum(self.sizes.values()))))
        return f"The cache is in {self.folder}.\n\n{plain_table(['Kind', 'Size'], rows)}"


def cache(clear: str | None = None) -> CacheUsage:
    """Measure what dgsplits has stored under `DGSPLITS_CACHE`, after clearing one kind of it if asked.

    Args:
        clear: The kind to delete: "embeddings", "images", "datasets", "text", "neighbors" or "scratch". Do so
            while no other command uses it. What is deleted is computed or downloaded again when it is needed.

    Returns:
        `folder`, `sizes` in bytes by kind, and the bytes `freed`. Printing it gives a table.

    Example:
        >>> dgsplits.cache(clear="images").sizes["images"]
        0
    """
    freed = 0
    if clear is not None:
        check_choice("kind for --clear", clear, _KINDS)
        before = _size(clear)
        _clear(clear)
        freed = max(0, before - _size(clear))
    return CacheUsage(cache_dir(), {kind: _size(kind) for kind in _KINDS}, freed)


def size_text(size: int) -> str:
    return tqdm.format_sizeof(size, "B") if size >= 1000 else f"{size}B"


def _entries(kind: str) -> list[Path]:
    """Only what dgsplits wrote, since DGSPLITS_CACHE may name a folder with the user's own `images` or `datasets`."""
    folder = cache_dir() / kind
    if kind == "datasets":
        return [entry for entry in folder.glob("*") if _is_download(entry)]
    return list(folder.glob("scratch-*" if kind == "scratch" else _DIGEST_NAME))


def _is_download(folder: Path) -> bool:
    copies = [folder, *folder.glob("[0-9a-f]" * 16)]
    return any(any(copy.glob(sign)) for copy in copies for sign in _SIGNS_OF_A_DOWNLOAD)


def _size(kind: str) -> int:
    total = 0
    for entry in _entries(kind):
        for path in [entry, *entry.rglob("*")]:
            with suppress(FileNotFoundError):  # another command is at work
                total += 0 if path.is_dir() else path.lstat().st_size
    return total


def _clear(kind: str) -> None:
    if kind == "scratch":
        remove_leftovers(cache_dir("scratch"))
        return
    for entry in _entries(kind):
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink(missing_ok=True)

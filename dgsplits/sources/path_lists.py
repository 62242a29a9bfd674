"""Headerless lists of `path index`, as PACS, OfficeHome, DomainNet and NICO++ are distributed.

Lists number their classes in many orders, so a class is named by its folder, and the index only checks that.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dgsplits._utils.tables import read_text
from dgsplits._utils.walking import is_litter
from dgsplits.errors import DgsplitsError, examples
from dgsplits.images import SUFFIXES
from dgsplits.sources.official_splits import MIDDLE_FOLDERS, SPLITS, divide_file_name, split_named

logger = logging.getLogger(__name__)
_SUFFIX = "|".join(map(re.escape, sorted(SUFFIXES)))
_LINE = re.compile(rf'"?(?P<path>[^\t"]+?(?:{_SUFFIX}))"?(?:[\s,;|]+"?(?P<index>-?\d+)(?:\.0+)?"?)?', re.IGNORECASE)
_MANIFEST_HINT = "Write a manifest with the header path,label,domain instead."


@dataclass(frozen=True, slots=True)
class Entry:
    parts: tuple[str, ...]  # of the path
    prefix_length: int  # how many of them come before the domain
    domain: str
    label: str
    index: int | None
    split: str | None
    line: int


def is_path_list(path: Path) -> bool:
    try:
        _, first_line = next(_lines(path), (0, ""))
    except DgsplitsError:  # not text
        return False
    return bool(_LINE.fullmatch(first_line))


def read_entries(path: Path) -> list[Entry]:
    name, list_split = divide_file_name(path)
    entries = []
    for number, line in _lines(path):
        match = _LINE.fullmatch(line)
        if not match:
            raise DgsplitsError(f"{path}, line {number}: expected an image's path and its class index: {line[:100]!r}.")
        parts = tuple(part for part in match["path"].replace("\\", "/").split("/") if part != ".")
        if len(parts) < 2 or not parts[-2]:
            raise DgsplitsError(f"{path}, line {number}: {line[:100]!r} has no class folder. {_MANIFEST_HINT}")
        *above_class, label = parts[:-2] if parts[-2] == "images" and any(parts[:-2]) else parts[:-1]
        middle = above_class.pop() if above_class and above_class[-1].casefold() in MIDDLE_FOLDERS else None
        domain = above_class.pop() if above_class else name
        if not domain:
            raise DgsplitsError(f"{path}, line {number}: {line[:100]!r} has no domain folder. {_MANIFEST_HINT}")
        index = int(match["index"]) if match["index"] else None
        split = list_split or split_named(middle)
        entries.append(Entry(parts, len(above_class), domain, label, index, split, number))
    return entries


def check_indices(path: Path, entries: Sequence[Entry]) -> None:
    first_in_folder: dict[tuple[str, str], Entry] = {}
    labels_by_index = defaultdict(set)
    for entry in entries:
        if entry.index is None or entry.index < 0:
            continue
        first = first_in_folder.setdefault((entry.domain, entry.label), entry)
        if first.index != entry.index:
            raise DgsplitsError(
                f"{path}: lines {first.line} and {entry.line} give the folder {entry.label!r} the indices "
                f"{first.index} and {entry.index}, so the folders are not the classes. {_MANIFEST_HINT}"
            )
        labels_by_index[entry.domain, entry.index].add(entry.label)
    shared = [" = ".join(sorted(labels)[:3]) for labels in labels_by_index.values() if len(labels) > 1]
    if shared:
        logger.warning(
            "%s gives several folders one index: %s. Each folder is read as a class; join them with --rename.",
            path,
            examples(dict.fromkeys(shared), 3),
        )


def one_split_each(where: object, splits_by_image: Sequence[set[str | None]]) -> list[str | None]:
    """The first of train, validation and test that lists each image. PACS's test lists repeat the other two."""
    overlap = sum(len(splits - {None}) > 1 for splits in splits_by_image)
    if overlap:
        logger.warning(
            "%s: %s image(s) are in the lists of several splits, as PACS's test lists hold a whole domain. "
            "Each is read once, in the first of train, validation and test that lists it.",
            where,
            f"{overlap:,}",
        )
    return [next((split for split in SPLITS if split in splits), None) for splits in splits_by_image]


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    for number, raw in enumerate(read_text(path).splitlines(), 1):
        line = raw.strip().strip("\ufeff\u200b").rstrip(",;|\t ")
        file_name = line.replace("\\", "/").rpartition("/")[2].rsplit(" ", 1)[0]
        if line and not line.startswith(("#", "```")) and not is_litter(file_name):
            yield number, line

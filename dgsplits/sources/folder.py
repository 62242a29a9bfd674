"""A folder of `<domain>/<class>/<image>`, and the variations on it that DomainBed and Dassl ship."""

import logging
import posixpath
from collections import Counter
from pathlib import Path, PurePosixPath

from dgsplits.errors import DgsplitsError, examples
from dgsplits.sources.known import known_datasets
from dgsplits.sources.listing import Listing

logger = logging.getLogger(__name__)
_SPLIT_FOLDERS = {"train", "val", "valid", "validation", "crossval", "test", "full"}
_LAYOUT = "<domain>/<class>/<image>"
Row = tuple[str, str, str, str]  # path, domain, class, file name


def read_folder(root: Path, images: list[str]) -> Listing:
    if not images:
        raise DgsplitsError(
            f"{root} holds no images. Expected {_LAYOUT}. For MNIST's files, name the set: rotated_mnist=FOLDER."
        )
    wrapper, split_level = _find_layout(root, images)
    depth = 3 if split_level is None else 4
    rows, misplaced, nested = [], [], []
    for image in images:
        parts = image.removeprefix(wrapper).split("/")
        if not image.startswith(wrapper) or len(parts) < depth:
            misplaced.append((f"{root}/{image}", f"outside the {wrapper}{_LAYOUT} layout"))
            continue
        split = parts.pop(split_level).lower() if split_level is not None else ""
        if len(parts) > 3:
            nested.append(image)
        rows.append((split, (f"{root}/{image}", parts[0], parts[1], parts[-1])))
    if nested:
        logger.warning("Images in folders below a class folder count as that class: %s.", examples(nested, 3))
    listing = Listing.of(_without_repeats(rows))
    listing.problems = misplaced
    if {domain.lower() for domain in listing.rows["domain"].unique()} <= _SPLIT_FOLDERS:
        logger.warning("The domains of %s are named like splits. dgsplits reads %s.", root, _LAYOUT)
    return listing


def _without_repeats(rows: list[tuple[str, Row]]) -> list[Row]:
    """In Dassl's VLCS, `full` repeats `train` and `crossval`, under other file names, and `test` is the rest."""
    if not known_datasets()["vlcs"].spell_domains({row[1] for _, row in rows}):
        return [row for _, row in rows]
    has_full = {row[1:3] for split, row in rows if split == "full"}
    kept = [row for split, row in rows if row[1:3] not in has_full or split in ("full", "test")]
    if len(kept) < len(rows):
        logger.info("Left out %s files of train and crossval, which full repeats.", f"{len(rows) - len(kept):,}")
    return kept


def _find_layout(root: Path, images: list[str]) -> tuple[str, int | None]:
    """The folders that wrap the domains, and the level (if any) that holds train and test folders."""
    depth = Counter(image.count("/") for image in images).most_common(1)[0][0]
    folders = [path.split("/") for path in {image.rpartition("/")[0] for image in images if image.count("/") == depth}]
    if depth >= 2:
        wrapper = PurePosixPath(posixpath.commonpath(["/".join(parts[: depth - 2]) for parts in folders])).parts
        prefix, levels = "".join(f"{name}/" for name in wrapper), depth - len(wrapper)
        if levels == 2:
            return prefix, None
        for level in (1, 0) if levels == 3 else ():
            if {parts[len(wrapper) + level].lower() for parts in folders} <= _SPLIT_FOLDERS | {"images"}:
                return prefix, level
    example = next(image for image in images if image.count("/") == depth)
    fix = "Give the folder that holds the domains" if depth < 2 else "Give one dataset's folder"
    raise DgsplitsError(f"{root} is not laid out as {_LAYOUT}: it holds {example!r}. {fix}, or write a manifest.")

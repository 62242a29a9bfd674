"""A Hugging Face image folder: images beside a `metadata` table, in one folder or one for each split."""

import logging
import os
from pathlib import Path

from dgsplits.errors import examples
from dgsplits.sources.listing import Listing, SourceOptions
from dgsplits.sources.manifest import read_manifest
from dgsplits.sources.official_splits import add_splits_from_names, split_named

logger = logging.getLogger(__name__)
METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def read_image_folder(root: Path, tables: list[Path], images: list[str], options: SourceOptions) -> Listing:
    by_folder: dict[Path, Path] = {}
    for table in tables:
        if by_folder.setdefault(table.parent, table) != table:
            logger.warning("Ignored %s, since %s is beside it.", table, by_folder[table.parent].name)
    parts = {folder: read_manifest(table, options) for folder, table in by_folder.items()}
    listing = Listing.of_parts(list(parts.values()))
    splits = [_split_of(folder.relative_to(root)) for folder, part in parts.items() for _ in range(len(part.rows))]
    add_splits_from_names(listing, splits)
    # One table may also list images that lie in train and test folders.
    real_root = os.path.realpath(root)
    folders = [Path(os.path.relpath(path, real_root)).parts[0] for path in listing.rows["path"]]
    if all(split_named(folder) for folder in set(folders)):
        add_splits_from_names(listing, [split_named(folder) for folder in folders])
    listed = {os.path.realpath(path) for path in listing.rows["path"]}
    unlisted = [image for image in images if os.path.realpath(root / image) not in listed]
    if unlisted:
        listing.settings["not_in_metadata"] = len(unlisted)
        count = f"{len(unlisted):,}"
        logger.warning("%s: left out %s image(s) that its metadata omits: %s.", root, count, examples(unlisted, 3))
    return listing


def _split_of(folder: Path) -> str | None:
    return next(filter(None, map(split_named, reversed(folder.parts))), None)

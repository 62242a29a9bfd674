"""A folder of `<domain>/<class>/<image>`, and the variations on it that DomainBed and Dassl ship."""

import logging
import posixpath
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from dgsplits._utils.walking import is_litter
from dgsplits.errors import DgsplitsError, examples
from dgsplits.sources.known import known_datasets
from dgsplits.sources.listing import Listing
from dgsplits.sources.official_splits import MIDDLE_FOLDERS, add_splits_from_names, divide_file_name, split_named

logger = logging.getLogger(__name__)
_LAYOUT = "<domain>/<class>/<image>"


class _Row(NamedTuple):
    path: str
    domain: str
    label: str
    file_name: str
    split_folder: str


def read_folder(root: Path, images: list[str], other_files: list[str]) -> Listing:
    if not images:
        raise DgsplitsError(
            f"{root} holds no images. Expected {_LAYOUT}. For MNIST's files, name the set: rotated_mnist=FOLDER."
        )
    wrapper, split_level = _find_layout(root, images)
    depth = 3 if split_level is None else 4
    rows = []
    misplaced = []
    nested = []
    for image in images:
        parts = image.removeprefix(wrapper).split("/")
        if not image.startswith(wrapper) or len(parts) < depth:
            misplaced.append((f"{root}/{image}", f"outside the {wrapper}{_LAYOUT} layout"))
            continue
        split_folder = "" if split_level is None else parts.pop(split_level).lower()
        if len(parts) > 3:
            nested.append(image)
        rows.append(_Row(f"{root}/{image}", parts[0], parts[1], parts[-1], split_folder))
    if nested:
        logger.warning("Images in folders below a class folder count as that class: %s.", examples(nested, 3))
    rows = _without_vlcs_repeats(rows)
    listing = Listing.of(row[:4] for row in rows)
    listing.problems = misplaced
    add_splits_from_names(listing, [split_named(row.split_folder) for row in rows])
    if all(split_named(domain) for domain in listing.rows["domain"].unique()):
        logger.warning("The domains of %s are named like splits. dgsplits reads %s.", root, _LAYOUT)
    _warn_about_empty_folders(root, wrapper, split_level, listing, other_files)
    return listing


def _without_vlcs_repeats(rows: list[_Row]) -> list[_Row]:
    """In Dassl's VLCS, `full` repeats `train` and `crossval`, under other file names, and `test` is the rest."""
    if not known_datasets()["vlcs"].spell_domains({row.domain for row in rows}):
        return rows
    has_full = {(row.domain, row.label) for row in rows if row.split_folder == "full"}
    kept = [row for row in rows if (row.domain, row.label) not in has_full or row.split_folder in ("full", "test")]
    if len(kept) < len(rows):
        logger.info("Left out %s files of train and crossval, which full repeats.", f"{len(rows) - len(kept):,}")
    return [row._replace(split_folder="train") if row.split_folder == "full" else row for row in kept]


def _warn_about_empty_folders(
    root: Path, wrapper: str, split_level: int | None, listing: Listing, other_files: list[str]
) -> None:
    """A failed copy or unzip leaves them, and a lost domain or class changes every figure."""
    domain_pattern = "*/*/" if split_level == 0 else "*/"
    class_pattern = "*/*/" if split_level is None else "*/*/*/"
    with_split_lists = {(root / file).parent for file in other_files if divide_file_name(Path(file))[1]}
    for column, kind, pattern in (("domain", "domain", domain_pattern), ("label", "class", class_pattern)):
        names = set(listing.rows[column].unique())
        empty = []
        for folder in sorted((root / wrapper).glob(pattern)):
            relative = folder.relative_to(root)
            is_expected = folder in with_split_lists or any(map(is_litter, relative.parts))
            if folder.name not in names and not is_expected:
                empty.append(relative.as_posix())
        if empty:
            logger.warning("These folders of %s hold no images, so they give no %s: %s.", root, kind, examples(empty))


def _find_layout(root: Path, images: list[str]) -> tuple[str, int | None]:
    """The folders that wrap the domains, and the level (if any) that holds train and test folders."""
    depth = Counter(image.count("/") for image in images).most_common(1)[0][0]
    typical = [image for image in images if image.count("/") == depth]
    if depth >= 2:
        folders = [folder.split("/") for folder in {posixpath.dirname(image) for image in typical}]
        above_domains = ["/".join(parts[: depth - 2]) for parts in folders]
        wrapper = PurePosixPath(posixpath.commonpath(above_domains)).parts
        prefix = "".join(f"{name}/" for name in wrapper)
        levels = depth - len(wrapper)
        if levels == 2:
            return prefix, None
        if levels == 3:
            for level in (1, 0):
                if {parts[len(wrapper) + level].lower() for parts in folders} <= MIDDLE_FOLDERS:
                    return prefix, level
    fix = "Give the folder that holds the domains" if depth < 2 else "Give one dataset's folder"
    raise DgsplitsError(f"{root} is not laid out as {_LAYOUT}: it holds {typical[0]!r}. {fix}, or write a manifest.")

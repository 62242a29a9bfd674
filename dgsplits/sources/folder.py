"""A folder of `<domain>/<class>/<image>`, and the variations on it that DomainBed and Dassl ship."""

import logging
import re
from pathlib import Path
from typing import NamedTuple

from dgsplits._utils.walking import is_litter
from dgsplits.errors import DgsplitsError, examples
from dgsplits.sources.known import known_datasets, recognise
from dgsplits.sources.layout import LAYOUT, Layout, find_layout
from dgsplits.sources.listing import Listing
from dgsplits.sources.official_splits import add_splits_from_names, divide_file_name, split_named

logger = logging.getLogger(__name__)
_NUMBERED = re.compile(r"(?!n\d{8})(\D+)\d+")  # a WordNet id is a class, and so may a bare numeral be


class _Row(NamedTuple):
    path: str
    domain: str
    label: str
    file_name: str
    split_folder: str


def read_folder(root: Path, images: list[str], other_files: list[str]) -> Listing:
    if not images:
        raise DgsplitsError(
            f"{root} holds no images. Expected {LAYOUT}. For MNIST's files, name the set: rotated_mnist=FOLDER."
        )
    layout = find_layout(root, images)
    rows = []
    misplaced = []
    nested = []
    for image in images:
        folder, _, file_name = image.rpartition("/")
        place = layout.places[folder]
        if place is None:
            misplaced.append((f"{root}/{image}", f"outside the {layout.wrapper}{LAYOUT} layout"))
            continue
        if place.is_nested:
            nested.append(image)
        rows.append(_Row(f"{root}/{image}", place.domain.name, place.label.name, file_name, place.split_folder))
    if nested:
        logger.warning("Images in folders below a class folder count as that class: %s.", examples(nested, 3))
    rows = _without_vlcs_repeats(rows)
    listing = Listing.of(row[:4] for row in rows)
    listing.problems = misplaced
    add_splits_from_names(listing, [split_named(row.split_folder) for row in rows])
    if all(split_named(domain) for domain in listing.rows["domain"].unique()):
        logger.warning("The domains of %s are named like splits. dgsplits reads %s.", root, LAYOUT)
    else:
        _warn_if_classes_may_be_sequences(root, layout, rows)
    _warn_about_empty_folders(root, layout, other_files)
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


def _warn_if_classes_may_be_sequences(root: Path, layout: Layout, rows: list[_Row]) -> None:
    """`<class>/<sequence>/<image>` has the shape of our layout, so only the user can tell the two apart."""
    domains = {row.domain for row in rows}
    classes = {row.label for row in rows}
    above_domains = {name for place in layout.places.values() if place for name in place.domain.parent.parts}
    stems = {found[1].casefold() if (found := _NUMBERED.fullmatch(name)) else None for name in classes}
    is_one_series = len(stems) == 1 and None not in stems
    if not (is_one_series or any(split_named(name) for name in above_domains)):
        return
    if recognise("", domains, classes):
        return
    logger.warning(
        "%s is read as the domains %s and the classes %s. If those are really classes and their videos or patients, "
        "write a manifest with the columns path, label and domain, in which --group-column can keep each together.",
        root,
        examples(sorted(domains)),
        examples(sorted(classes)),
    )


def _warn_about_empty_folders(root: Path, layout: Layout, other_files: list[str]) -> None:
    """A failed copy or unzip leaves them, and a lost domain or class changes every figure."""
    with_split_lists = {(root / file).parent for file in other_files if divide_file_name(Path(file))[1]}
    places = [place for place in layout.places.values() if place]
    for kind, folders in (("domain", {own.domain for own in places}), ("class", {own.label for own in places})):
        names = {folder.name for folder in folders}
        parents = {root / folder.parent for folder in folders}
        empty = [
            folder.relative_to(root).as_posix()
            for folder in sorted(child for parent in parents for child in parent.glob("*/"))
            if folder.name not in names and folder not in with_split_lists and not is_litter(folder.name)
        ]
        if empty:
            logger.warning("These folders of %s hold no images, so they give no %s: %s.", root, kind, examples(empty))

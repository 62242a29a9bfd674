"""Camelyon17, iWildCam and Waterbirds, as WILDS unpacks them: a `metadata.csv` beside the images.

Camelyon17 is also read from the columns of its copy on the Hub.
"""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from dgsplits._utils.names import name_key
from dgsplits._utils.tables import MissingColumnsError, Table, load_table, read_table, require_values
from dgsplits.errors import DgsplitsError, examples
from dgsplits.sources.extra_columns import add_group_and_kept_columns
from dgsplits.sources.listing import ROLE_FLAGS, Listing, SourceOptions
from dgsplits.sources.manifest import image_root
from dgsplits.sources.official_splits import split_named

logger = logging.getLogger(__name__)
_CAMELYON_HELD_OUT = {"1": "val", "2": "test"}  # WILDS's loader sets these by hospital, whatever `split` says
HUB_CAMELYON_COLUMNS = ("patient", "node", "x_coord", "y_coord", "label", "center")
_HUB_CAMELYON_CENTERS = {
    "train-center1": "0",
    "validation-center": "1",
    "test-center": "2",
    "train-center2": "3",
    "train-center3": "4",
}
# WILDS's number for each split of that copy, and the hospitals that it may hold. Its validation joins id_val and val.
_HUB_CAMELYON_SPLITS = {"train": ("0", "034"), "validation": ("1", "0134"), "test": ("2", "2")}
_IWILDCAM_SPLITS = ("train", "val", "test", "id_val", "id_test")
_CUB_FOLDER = r"^\d{3}\.[^/]+/"


@dataclass(frozen=True)
class _Metadata:
    path: Path
    table: Table

    def decoded(self, column: str, meanings: Mapping[str, str]) -> pl.Series:
        values = self.table.values[column]
        is_unknown = ~values.is_in(list(meanings))
        if is_unknown.any():
            line = self.table.lines.filter(is_unknown)[0]
            value = values.filter(is_unknown)[0]
            raise DgsplitsError(f"{self.path}, line {line}: {column!r} is {value!r}, not one of {examples(meanings)}.")
        return values.replace_strict(meanings)


@dataclass(frozen=True)
class _Layout:
    columns: tuple[str, ...]
    group_column: str | None
    read: Callable[[_Metadata], pl.DataFrame]  # gives file, domain, label and WILDS's name of the split


def read_wilds(name: str, path: Path, options: SourceOptions) -> Listing | None:
    """None if `path` is not the table of one of these datasets. `name` is what the user calls the source."""
    if path.name != "metadata.csv" or options.columns:
        return None
    for known, layout in _LAYOUTS.items():
        asked_for = [column for column in (options.group_column, *options.keep_columns) if column]
        optional = [column for column in (layout.group_column, *asked_for) if column]
        try:
            table = load_table(path, layout.columns, optional)
        except MissingColumnsError:
            continue
        if known == "waterbirds" and not _is_waterbirds(name, path, table):
            continue
        absent = [column for column in asked_for if column not in table.values.columns]
        if absent:
            raise DgsplitsError(f"{path} has no column {examples(absent)}.")
        listing = _listing(_Metadata(path, table), layout, options)
        listing.known = known
        return listing
    return None


def read_hub_camelyon17(parts: Sequence[tuple[str, pl.DataFrame]], files: pl.Series, options: SourceOptions) -> Listing:
    """From each part's split and columns, and the files of all their rows. Ids are those of WILDS's own copy."""
    frames = []
    for split, columns in parts:
        number, hospitals = _HUB_CAMELYON_SPLITS[split]
        frame = columns.with_columns(
            pl.col("center").replace(_HUB_CAMELYON_CENTERS),
            pl.col("patient").str.zfill(3),
            tumor=pl.col("label").replace({"non-tumor": "0", "tumor": "1"}),
            split=pl.lit(number),
        )
        if strays := sorted(set(frame["center"].drop_nulls()) - set(hospitals)):
            raise DgsplitsError(
                f"This looks like Camelyon17, but its {split} split has the center {examples(strays)}, unlike WILDS's. "
                "To read it as a dataset of your own, rename that column and name it with --domain-column."
            )
        frames.append(frame)
    values = pl.concat(frames)
    table = Table(values, pl.int_range(len(values), eager=True), other_columns=[])
    listing = _listing(_Metadata(Path("Camelyon17"), table), _LAYOUTS["camelyon17"], options)
    listing.rows = listing.rows.with_columns(path=files)
    listing.known = "camelyon17"
    listing.flags_used |= ROLE_FLAGS
    return listing


def _is_waterbirds(name: str, path: Path, table: Table) -> bool:
    """Many other datasets borrow its column names, and their classes are not birds."""
    is_named = "waterbird" in name_key(f"{name} {path.absolute().parent.name}")
    has_cub_folders = table.values["img_filename"].str.contains(_CUB_FOLDER).all()
    return is_named or has_cub_folders


def _listing(metadata: _Metadata, layout: _Layout, options: SourceOptions) -> Listing:
    require_values(metadata.table, metadata.path, layout.columns)
    table = _with_whole_numbers(metadata.table, layout.columns)
    metadata = replace(metadata, table=table)
    rows = layout.read(metadata)
    root = image_root(metadata.path, options)
    listing = Listing.of(
        (os.path.join(root, file), domain, label, os.path.basename(file))
        for file, domain, label in rows.select("file", "domain", "label").iter_rows()
    )
    listing.flags_used.add("--images")
    listing.add_column("source_split", [split_named(split) for split in rows["split"]])
    if listing.rows["source_split"].has_nulls():  # the in-distribution parts, which no headline figure uses
        listing.add_column("wilds_split", rows["split"])
        listing.kept_columns.append("wilds_split")
    if layout.group_column in table.values.columns:
        require_values(table, metadata.path, [layout.group_column])
        listing.add_column("group", table.values[layout.group_column])
    add_group_and_kept_columns(listing, table, metadata.path, options)
    return listing


def _with_whole_numbers(table: Table, columns: tuple[str, ...]) -> Table:
    """pandas and spreadsheets may save hospital 1 as 1.0, which would then not be held out."""
    numbers = pl.col(columns).cast(pl.Float64, strict=False)
    whole = numbers.cast(pl.Int64, strict=False)
    is_plain = pl.col(columns).str.contains(r"^\d+$")  # the patient 004 keeps its zeros
    tidy = pl.when((numbers == whole) & ~is_plain).then(whole.cast(pl.String)).otherwise(pl.col(columns))
    return replace(table, values=table.values.with_columns(tidy))


def _camelyon17(metadata: _Metadata) -> pl.DataFrame:
    slide = pl.format("patient_{}_node_{}", pl.col("patient").str.zfill(3), "node")
    listed_split = metadata.decoded("split", {"0": "train", "1": "id_val", "2": "test", "3": "val"})
    return metadata.table.values.select(
        file=pl.format("patches/{}/patch_{}_x_{}_y_{}.png", slide, slide, "x_coord", "y_coord"),
        domain=metadata.decoded("center", {str(center): f"hospital_{center}" for center in range(5)}),
        label=metadata.decoded("tumor", {"0": "normal", "1": "tumor"}),
        split=pl.col("center").replace_strict(_CAMELYON_HELD_OUT, default=listed_split),
    )


def _iwildcam(metadata: _Metadata) -> pl.DataFrame:
    labels = metadata.table.values["y"]
    categories = metadata.path.with_name("categories.csv")
    if categories.is_file():
        names = read_table(categories, ["y", "name"]).filter(pl.col("y").is_in(labels.unique().to_list()))
        require_values(names, categories, ["name"])
        distinct = pl.when(pl.col("name").is_duplicated()).then(pl.format("{} {}", "name", "y")).otherwise("name")
        labels = metadata.decoded("y", dict(names.select("y", distinct.alias("name")).iter_rows()))
    else:
        logger.warning("%s is missing, so the classes are numbers.", categories)
    return metadata.table.values.select(
        file="train/" + pl.col("filename"),
        domain="location_" + pl.col("location_remapped"),
        label=labels,
        split=metadata.decoded("split", {split: split for split in _IWILDCAM_SPLITS}),
    )


def _waterbirds(metadata: _Metadata) -> pl.DataFrame:
    return metadata.table.values.select(
        file="img_filename",
        domain=metadata.decoded("place", {"0": "land", "1": "water"}),
        label=metadata.decoded("y", {"0": "landbird", "1": "waterbird"}),
        split=metadata.decoded("split", {"0": "train", "1": "val", "2": "test"}),
    )


_LAYOUTS = {
    "camelyon17": _Layout(
        ("patient", "node", "x_coord", "y_coord", "tumor", "center", "split"), "patient", _camelyon17
    ),
    "iwildcam": _Layout(("filename", "y", "location_remapped", "split"), "sequence_remapped", _iwildcam),
    "waterbirds": _Layout(("img_filename", "y", "place", "split"), None, _waterbirds),
}

"""What a table says of an image besides its class and domain: its split, its group, and the columns to keep."""

import logging

import polars as pl

from dgsplits._utils.local_paths import without_path
from dgsplits._utils.tables import Table
from dgsplits.errors import DgsplitsError, examples
from dgsplits.sources.labels import MISSING_MARKS
from dgsplits.sources.listing import Listing, SourceOptions
from dgsplits.sources.official_splits import split_named

logger = logging.getLogger(__name__)
_SPLIT_COLUMNS = ("source_split", "split")
# A kept column cannot have a name that the rows use, here or in a release.
_TAKEN_NAMES = {
    *("id", "sha256", "image", "label", "domain", "subset", "split", "source_split", "group"),
    *("path", "file_name", "needs_copy", "is_truncated", "is_deep", "problem"),
}


def required_extras(options: SourceOptions) -> list[str]:
    return [name for name in (options.split_column, options.group_column, *options.keep_columns) if name]


def optional_extras(options: SourceOptions) -> tuple[str, ...]:
    return () if options.split_column else _SPLIT_COLUMNS


def add_extras(listing: Listing, table: Table, where: object, options: SourceOptions) -> None:
    """`table` has the listing's rows, in their order."""
    add_group_and_kept_columns(listing, table, where, options)
    listing.flags_used.add("--split-column")
    column = options.split_column or next((name for name in _SPLIT_COLUMNS if name in table.values.columns), None)
    if column is None:
        return
    values = table.values[column]
    splits = {value: split_named(value) for value in values.drop_nulls().unique().sort()}
    unknown = examples(value for value, split in splits.items() if split is None)
    if not any(splits.values()):
        complaint = f"{where}: {column!r} holds {unknown or 'nothing'}, not train, validation or test"
        if options.split_column:
            raise DgsplitsError(f"{complaint}. Write those words, or carry it as it is with --keep-column.")
        logger.warning("%s, so it is not read as the official split.", complaint)
        return
    if unknown or values.has_nulls():
        logger.warning("%s: rows whose %r is %s are in no official split.", where, column, unknown or "blank")
    listing.add_column("source_split", values.replace_strict(splits, default=None, return_dtype=pl.String))


def add_group_and_kept_columns(listing: Listing, table: Table, where: object, options: SourceOptions) -> None:
    listing.flags_used |= {"--group-column", "--keep-column"}
    listing.left_out_columns = table.other_columns
    if options.group_column:
        groups = table.values[options.group_column]
        is_missing = groups.is_null() | groups.is_in(MISSING_MARKS)
        if is_missing.any():
            blank = examples(table.lines.filter(is_missing))
            raise DgsplitsError(
                f"{where}: {options.group_column!r} is empty, or marked as missing, on line {blank}. "
                "Give every row a group."
            )
        listing.add_column("group", _one_spelling_each(groups).map_elements(without_path, pl.String))
    for column in options.keep_columns:
        name = column
        if column.casefold() in _TAKEN_NAMES:
            name = f"original_{column}"
            logger.info("The column %r is kept as %r, since dgsplits uses that name.", column, name)
        listing.add_column(name, table.values[column])
        listing.kept_columns.append(name)


def _one_spelling_each(groups: pl.Series) -> pl.Series:
    """Joined tables may call one patient both 12 and 12.0, whose images could then leak across a split."""
    group = pl.first()
    key = group.str.normalize("NFKC").str.replace(r"^(\d+)\.0$", "${1}")
    return groups.to_frame().select(group.min().over(key)).to_series()

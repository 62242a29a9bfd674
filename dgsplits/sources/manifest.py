"""A table with a row per image: path, label, domain."""

import os
from pathlib import Path

import polars as pl

from dgsplits._utils.tables import MissingColumnsError, load_table, require_values
from dgsplits.errors import DgsplitsError, examples
from dgsplits.sources.extra_columns import add_extras, optional_extras, required_extras
from dgsplits.sources.image_paths import locate_files
from dgsplits.sources.listing import ROLE_FLAGS, Listing, SourceOptions

COLUMN_HINT = "Name others with --path-column, --label-column and --domain-column."


def read_manifest(path: Path, options: SourceOptions) -> Listing:
    # Hugging Face's image folders call the path `file_name`.
    path_columns = (options.columns["path"],) if "path" in options.columns else ("path", "file_name")
    domain_column = options.columns.get("domain", "domain")
    label_column = options.columns.get("label", "label")
    required = [path_columns, domain_column, label_column, *required_extras(options)]
    try:
        table = load_table(path, required, optional_extras(options))
    except MissingColumnsError as error:
        raise MissingColumnsError(f"{error} {COLUMN_HINT}") from error
    path_column = next(name for name in path_columns if name in table.values.columns)
    require_values(table, path, [path_column, domain_column, label_column])
    files = locate_files(path, image_root(path, options), table.values[path_column].to_list(), bool(options.image_root))
    listing = Listing.of(
        (file.path, domain, label, file.name)
        for file, domain, label in zip(files, table.values[domain_column], table.values[label_column], strict=True)
    )
    is_repeat = ~listing.rows.select(pl.struct("path", "domain", "label").is_first_distinct()).to_series()
    if is_repeat.any():
        lines = examples(table.lines.filter(is_repeat))
        first = listing.rows["path"].filter(is_repeat)[0]
        raise DgsplitsError(f"{path}: line {lines} repeats an earlier row ({first}). Remove it.")
    listing.flags_used |= {*ROLE_FLAGS, "--images"}
    add_extras(listing, table, path, options)
    return listing


def image_root(table_path: Path, options: SourceOptions) -> str:
    if options.image_root:
        return os.path.expanduser(options.image_root)
    # In the Hub's cache a table is a link into a store of blobs, and its images are beside the link.
    is_metadata = table_path.stem == "metadata"
    return str(table_path.parent.resolve() if is_metadata else table_path.resolve().parent)

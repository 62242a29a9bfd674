"""A table with a row per image: path, label, domain."""

import os
import unicodedata
from pathlib import Path, PureWindowsPath

import polars as pl

from dgsplits._utils.tables import read_table, require_values
from dgsplits.errors import DgsplitsError, examples
from dgsplits.sources.listing import Listing, SourceOptions


def read_manifest(path: Path, options: SourceOptions) -> Listing:
    names = [options.columns.get(role, role) for role in ("path", "domain", "label")]
    try:
        table = read_table(path, names)
    except DgsplitsError as error:
        if "needs a header" not in str(error):
            raise
        raise DgsplitsError(f"{error} Name others with --path-column, --label-column and --domain-column.") from error
    require_values(table, path, names)
    root = options.image_root or str(path.resolve().parent)
    listing = Listing.of(
        (_resolve(root, file), domain, label, PureWindowsPath(file).name)
        for file, domain, label in table.select(names).iter_rows()
    )
    repeats = listing.rows.with_columns(table["line"]).filter(~pl.struct("path", "domain", "label").is_first_distinct())
    if not repeats.is_empty():
        raise DgsplitsError(
            f"{path}: line {examples(repeats['line'])} repeats an earlier row ({repeats['path'][0]}). Remove it."
        )
    return listing


def _resolve(root: str, file: str) -> str:
    """The path as written or, where that is absent, with Windows slashes turned and macOS accents split."""
    turned = file.replace("\\", "/")
    spellings = [os.path.join(root, name) for name in (file, turned, unicodedata.normalize("NFD", turned))]
    return os.path.normpath(next((path for path in spellings if os.path.lexists(path)), spellings[1]))

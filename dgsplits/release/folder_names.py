"""The folders in which an export puts its domains and classes."""

import re
from collections.abc import Iterable

import polars as pl

_UNFIT = re.compile(r"[/\\\0]|^\.{0,2}$")
_MAX_BYTES = 220  # of a file system's 255, which must also hold a number and a list's ending


def folder_names(names: Iterable[str]) -> dict[str, str]:
    """Loaders number folders in sorted order. Where fitting the names would change that order, all get numbers."""
    plain = {name: _UNFIT.sub("_", name).encode()[:_MAX_BYTES].decode(errors="ignore") for name in sorted(set(names))}
    if list(plain.values()) == sorted(set(plain.values())):
        return plain
    width = len(str(len(plain)))
    return {name: f"{index:0{width}}_{folder}" for index, (name, folder) in enumerate(plain.items())}


def exported_ids(table: pl.DataFrame, classes: Iterable[str]) -> pl.Series:
    """Each row's id, with the folders of its domain and class in place of their names."""
    domain = pl.col("domain").replace(folder_names(table["domain"].unique()))
    label = pl.col("label").replace(folder_names(classes))
    return table.select(pl.concat_str(domain, label, file_name(), separator="/")).to_series()


def file_name() -> pl.Expr:
    return pl.col("id").str.strip_prefix(pl.format("{}/{}/", "domain", "label"))

"""The train, validation and test parts that a dataset comes with."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from pathlib import PurePath

import polars as pl

from dgsplits.errors import examples
from dgsplits.sources.listing import Listing

logger = logging.getLogger(__name__)
SPLITS = ("train", "validation", "test")
_SPELLINGS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validate": "validation",
    "validation": "validation",
    "crossval": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
}
# Folders that may stand between a domain and its classes.
MIDDLE_FOLDERS = {*_SPELLINGS, "full", "images"}


def split_named(word: str | None) -> str | None:
    return _SPELLINGS.get(unicodedata.normalize("NFKC", word or "").strip().removesuffix(".").casefold())


def divide_file_name(path: PurePath) -> tuple[str, str | None]:
    """What comes before the split's name, and the split: `photo_val_kfold.txt`, `train-00001.parquet`, `test/a.txt`."""
    stem = path.name.split(".")[0]
    for word in reversed(list(re.finditer(r"[^\W_]+", stem))):
        if split_named(word[0]):
            before = stem[: word.start()].strip("_- ")
            after = stem[word.end() :].strip("_- ")
            return before or after, split_named(word[0])
    return stem, split_named(path.parent.name)


def add_splits_from_names(listing: Listing, splits: Sequence[str | None]) -> None:
    """From the names of folders, files or a dataset's parts. A column outranks them, and one name divides nothing."""
    if "source_split" not in listing.rows.columns and len(set(splits)) > 1:
        listing.add_column("source_split", splits)


def warn_about_divided_groups(name: str, rows: pl.DataFrame) -> None:
    if not {"group", "source_split"} <= set(rows.columns):
        return
    divided = rows.filter(pl.col("source_split").drop_nulls().n_unique().over("group") > 1)["group"].unique().sort()
    if len(divided):
        logger.warning("%s: its own splits divide the group %s, which can leak.", name, examples(divided))

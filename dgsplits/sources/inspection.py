"""Open every file before the long work: its digest, whether it decodes, and its id."""

import logging
from collections.abc import Sequence
from typing import Any

import polars as pl

from dgsplits._utils.files import bytes_digest
from dgsplits._utils.workers import chunks, map_ahead, progress
from dgsplits.errors import examples
from dgsplits.images import BadImageError, examine, read_image_file

logger = logging.getLogger(__name__)
_TRUNCATED = "truncated; --keep-truncated keeps what is there, as DomainBed does"
_FINDINGS = {
    "sha256": pl.String,
    "needs_copy": pl.Boolean,
    "is_truncated": pl.Boolean,
    "is_deep": pl.Boolean,
    "has_unread_parts": pl.Boolean,
    "problem": pl.String,
}


def inspect_files(name: str, rows: pl.DataFrame, keep_truncated: bool = False) -> pl.DataFrame:
    """Adds the columns of `_FINDINGS`. `problem` is null for a good file."""
    findings = []
    with progress(f"Checking {name}", len(rows)) as bar:
        for found in map_ahead(_inspect, chunks(rows["path"].to_list(), 64)):
            findings.append(pl.DataFrame(found, schema=_FINDINGS).fill_null(False))
            bar.update(len(found))
    rows = rows.hstack(pl.concat(findings, rechunk=True))
    if partly_read := rows.filter("has_unread_parts")["path"].to_list():
        logger.warning(
            "%s: %s file(s) have several pages or frames, or extra bands: %s. Only the grey or colours of the first "
            "are read. If the rest matters, save each file as one picture.",
            name,
            f"{len(partly_read):,}",
            examples(partly_read, 3),
        )
    if keep_truncated:
        return rows
    return rows.with_columns(problem=pl.when("is_truncated").then(pl.lit(_TRUNCATED)).otherwise("problem"))


def _inspect(paths: Sequence[str]) -> list[dict[str, Any]]:
    found = []
    for path in paths:
        try:
            data = read_image_file(path)
            found.append({"sha256": bytes_digest(data), **vars(examine(data))})
        except BadImageError as error:
            found.append({"problem": str(error)})
    return found


def assign_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """`domain/class/file name`. Namesakes gain the start of their digest, and exact repeats a number."""
    short = pl.col("sha256").str.head(16)
    rows = rows.with_columns(id=pl.concat_str("domain", "label", pl.col("file_name").fill_null(short), separator="/"))
    is_namesake = pl.col("id").is_duplicated() & pl.col("file_name").is_not_null()
    rows = rows.with_columns(id=pl.when(is_namesake).then(pl.col("id") + "~" + short).otherwise("id"))
    repeat = pl.int_range(1, pl.len() + 1).over("id")
    rows = rows.with_columns(id=pl.when(repeat > 1).then(pl.col("id") + "~" + repeat.cast(pl.String)).otherwise("id"))
    return rows.sort("id")


def report_duplicates(name: str, rows: pl.DataFrame) -> list[list[str]]:
    """The ids of each set of byte-identical files. All stay in the release."""
    groups = (
        rows.filter(pl.col("sha256").is_duplicated())
        .group_by("sha256", maintain_order=True)
        .agg("id", pl.col("domain", "label").n_unique())
    )
    for condition, meaning in (
        (pl.col("domain") > 1, "in several domains, which can leak a test image into training"),
        (pl.col("label") > 1, "under several labels"),
        ((pl.col("domain") == 1) & (pl.col("label") == 1), "more than once in one class of one domain"),
    ):
        found = groups.filter(condition)["id"].to_list()
        if found:
            shown = examples((" = ".join(ids[:3]) for ids in found), 2)
            logger.warning("%s: %s byte-identical file(s) appear %s: %s.", name, f"{len(found):,}", meaning, shown)
    return groups["id"].to_list()

"""Single-source results as those of one dataset, whose domains are the pairs of a source and a target."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from dgsplits.runs.predictions import Result

ARROW = "→"


def source_of(result: Result) -> str:
    """Of a single-source result: the one domain that it does not test."""
    tested = result.run.record.domains if result.run else result.read_rows()["domain"].unique()
    return min(set(result.domains) - set(tested))


def on_pairs(result: Result, targets: Sequence[str] | None = None) -> Result:
    """With `targets`, it is on the pairs that end in those alone."""
    ends = targets or result.domains
    pairs = [f"{source}{ARROW}{target}" for source in result.domains for target in ends if source != target]

    def read_rows() -> pl.DataFrame:
        return _pair_rows(result.read_rows().filter(pl.col("domain").is_in(ends)), source_of(result))

    return replace(result, domains=pairs, read_rows=read_rows, is_as_recorded=False)


def _pair_rows(rows: pl.DataFrame, source: str) -> pl.DataFrame:
    """Several sources' models see each image. Its rows form a group, so that an interval counts it once."""
    start = pl.lit(f"{source}{ARROW}")
    return rows.with_columns(
        id=start + pl.col("id"), domain=start + pl.col("domain"), group="group" if "group" in rows else "id"
    )

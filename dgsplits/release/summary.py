"""The counts that a card shows and that a build ends with."""

from collections.abc import Mapping

import polars as pl

from dgsplits._utils.text import percent
from dgsplits.splits.rule import SUBSETS

Grid = tuple[list[str], list[list[object]]]


def count_rows(table: pl.DataFrame) -> Grid:
    """Subset counts and zero-shot accuracy by domain. The last row sums the counts and averages the accuracies."""
    correct = pl.col("zero_shot_label") == pl.col("label")
    by_domain = (
        table.group_by("domain")
        .agg(
            *((pl.col("subset") == subset).sum().alias(subset) for subset in SUBSETS),
            *(correct.filter(pl.col("subset") == part).mean().alias(f"zero-shot {part}") for part in ("ip", "oop")),
            correct.mean().alias("zero-shot all"),
        )
        .sort("domain")
    )
    total = by_domain.select(pl.lit("all domains"), pl.col(SUBSETS).sum(), pl.col("^zero-shot.*$").mean())
    return by_domain.columns, [[*row[:5], *map(percent, row[5:])] for row in by_domain.rows() + total.rows()]


def cwdg_grid(table: pl.DataFrame, assignment: Mapping[str, str]) -> Grid:
    counts = {(label, domain): count for label, domain, count in table.group_by("label", "domain").len().rows()}
    domains = sorted({domain for _, domain in counts})
    rows: list[list[object]] = [
        [label, *(f"{counts.get((label, domain), 0):,}" + " (test)" * (domain == held) for domain in domains)]
        for label, held in assignment.items()
    ]
    return ["class", *domains], rows


def dominant_dropped_class(table: pl.DataFrame) -> tuple[str, int, int] | None:
    """The class that makes up most of the dropped rows, with its count and theirs."""
    dropped = table.filter(pl.col("subset").is_in(["mislabeled", "ocr"]))["label"]
    if len(dropped) < 3:
        return None
    label, count = dropped.value_counts(sort=True).row(0)
    return (label, count, len(dropped)) if 2 * count > len(dropped) else None

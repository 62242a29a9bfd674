"""The class-by-domain grid: what each cell holds, and how well each method does there."""

from typing import Any

import polars as pl

from dgsplits._utils.text import percent
from dgsplits.metrics.caveats import FEW_ROWS_MARK
from dgsplits.metrics.ipoop.means import SMALL_CELL
from dgsplits.splits.rule import ADOPTED_SUBSETS, SUBSETS

_MOST_ACCURACIES = 200_000  # cells times methods


def subsets_of(table: pl.DataFrame) -> tuple[str, ...]:
    if "subset" not in table:
        return ()
    return SUBSETS if "zero_shot_label" in table else ADOPTED_SUBSETS


def cell_counts(table: pl.DataFrame) -> pl.DataFrame:
    """The cells that have rows, each with its number `cell` and a count for each subset, or one for `all`."""
    counts = {subset: (pl.col("subset") == subset).sum() for subset in subsets_of(table)} or {"all": pl.len()}
    return table.group_by("label", "domain").agg(**counts).sort("label", "domain").with_row_index("cell")


def grid(
    table: pl.DataFrame, classes: list[str], assignment: dict[str, str] | None, answers: pl.DataFrame | None
) -> dict[str, Any]:
    """A cell is its class's index, its domain's index and its counts."""
    cells = cell_counts(table)
    domains = cells["domain"].unique().sort().to_list()
    indexed = cells.drop("cell").with_columns(index_in("label", classes), index_in("domain", domains))
    by_method = [] if answers is None else answers.partition_by("method")
    return {
        "classes": classes,
        "domains": domains,
        "subsets": indexed.columns[2:],
        "cells": indexed.rows(),
        "heldOut": assignment and [assignment.get(label) for label in classes],
        "accuracies": [_accuracies(own, cells) for own in by_method[: _MOST_ACCURACIES // len(cells)]],
    }


def index_in(column: str, names: list[str] | tuple[str, ...]) -> pl.Expr:
    return pl.col(column).replace_strict({name: index for index, name in enumerate(names)}, return_dtype=pl.Int64)


def _accuracies(answers: pl.DataFrame, cells: pl.DataFrame) -> dict[str, Any]:
    measured = answers.group_by("label", "domain").agg(pl.col("correct").mean(), rows=pl.len())
    in_order = cells.join(measured, on=["label", "domain"], how="left", maintain_order="left")
    texts = [
        percent(accuracy) + (FEW_ROWS_MARK if rows and rows < SMALL_CELL else "")
        for accuracy, rows in in_order.select("correct", "rows").rows()
    ]
    errors = (100 - 100 * in_order["correct"]).fill_null(0).round().cast(pl.Int64).to_list()
    return {"name": answers["method"][0], "texts": texts, "errors": errors}

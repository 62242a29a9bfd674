"""The order in which a controlled split takes a cell's rows for OOP: least aligned first, among rows as hard."""

import numpy as np
import polars as pl

from dgsplits._utils.seeding import uniform


def controlled_ranks(rows: pl.DataFrame, column: str, control: str, stratum_rows: int) -> pl.Series:
    """Each row's place, from 0, among those of its `domain`, `label` and `subset`.

    A cell is sorted by `control` and cut into strata, which take turns to give their next row. The order does not
    depend on OOP's share, so a larger share only adds rows.
    """
    cell = ["domain", "label", "subset"]
    stratum = [*cell, "stratum"]
    count = pl.len().cast(pl.Int64)
    strata = ((2 * count + stratum_rows) // (2 * stratum_rows)).clip(1)
    rows = rows.select(*cell, "id", column, control)
    rows = rows.with_columns(stratum=(place_by(control) * strata // count).over(cell))
    rows = rows.with_columns(ease=_centred_rank(control).over(stratum), fit=_centred_rank(column).over(stratum))
    # Even within a stratum the least aligned rows are the harder ones, and a small cell is one stratum. So take what
    # is left of `fit` after a straight line in `ease`. It is scaled to whole numbers, which every machine ranks alike.
    ease, fit = pl.col("ease"), pl.col("fit")
    rows = rows.with_columns(left=(fit * (ease * ease).sum().clip(1) - ease * (ease * fit).sum()).over(stratum))
    # Each stratum starts at a point of its own, or rounding would always favour the same end of a cell.
    names = rows.select("domain", "label", "stratum").unique()
    starts = names.with_columns(start=np.array([uniform("stratum", *name) for name in names.rows()]))
    rows = rows.join(starts, on=names.columns, how="left", maintain_order="left")
    rows = rows.with_columns(turn=((place_by("left") + pl.col("start")) / count).over(stratum))
    return rows.select(place_by("turn").over(cell)).to_series()


def place_by(column: str) -> pl.Expr:
    """From 0, with ties in the order of `id`. Not `arg_sort_by`, which polars 1.38 gets wrong within groups."""
    return pl.struct(column, "id").rank("ordinal").cast(pl.Int64) - 1


def _centred_rank(column: str) -> pl.Expr:
    """Doubled, so that it is whole. Equal values share a rank."""
    return (2 * pl.col(column).rank() - pl.len() - 1).cast(pl.Int64)

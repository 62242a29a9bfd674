"""The confidence interval of a rate."""

import polars as pl

from dgsplits.metrics.ipoop.scoring import Z_95


def wilson(rate: pl.Expr, count: pl.Expr) -> dict[str, pl.Expr]:
    """Wilson's 95% interval, which stays honest at rates of 0 and 1. `count` need not be whole."""
    shrink = 1 + Z_95**2 / count
    centre = (rate + Z_95**2 / (2 * count)) / shrink
    half = Z_95 * ((rate * (1 - rate)).clip(0) / count + Z_95**2 / (4 * count**2)).sqrt() / shrink
    return {"interval_low": (centre - half).clip(0, 1), "interval_high": (centre + half).clip(0, 1)}

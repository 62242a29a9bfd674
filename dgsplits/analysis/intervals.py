"""The confidence interval of a rate."""

import polars as pl

_Z = 1.959964


def wilson(rate: pl.Expr, count: pl.Expr) -> dict[str, pl.Expr]:
    """Wilson's 95% interval, which stays honest at rates of 0 and 1. `count` need not be whole."""
    shrink = 1 + _Z**2 / count
    centre = (rate + _Z**2 / (2 * count)) / shrink
    half = _Z * ((rate * (1 - rate)).clip(0) / count + _Z**2 / (4 * count**2)).sqrt() / shrink
    return {"interval_low": (centre - half).clip(0, 1), "interval_high": (centre + half).clip(0, 1)}

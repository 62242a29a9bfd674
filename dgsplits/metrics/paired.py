"""The difference between two sets of predictions for the same rows."""

from typing import Any

import numpy as np
import polars as pl

from dgsplits.metrics.ipoop.scoring import RESAMPLES, factorize, interval, part_masks


def paired_difference(rows: pl.DataFrame, *, cwdg: bool = False, seed: int = 0) -> dict[str, Any]:
    """`rows` has `a`, `b`, `label`, `domain` and perhaps `subset`. Each subset gets A minus B, with an interval.

    Both sets are scored on the same resampled images, so what they agree on adds no width.
    """
    a, b = ((rows[name] == rows["label"]).to_numpy() for name in ("a", "b"))
    domains = factorize(rows["domain"].to_list())[1]
    masks = part_masks(rows["subset"].to_list() if "subset" in rows else None, len(rows))
    generator = np.random.default_rng(seed)
    result = {part: _difference(a[mask], b[mask], domains[mask], generator) for part, mask in masks.items()}
    return result | ({"cwdg": _difference(a, b, np.zeros_like(domains), generator)} if cwdg else {})


def _difference(
    a: np.ndarray, b: np.ndarray, groups: np.ndarray, generator: np.random.Generator
) -> dict[str, Any] | None:
    if not len(a):
        return None
    means, resampled = [], []
    for group in np.unique(groups):
        first, second = a[groups == group], b[groups == group]
        shares = np.bincount(first.astype(int) - second + 1, minlength=3) / len(first)
        losses, _, wins = generator.multinomial(len(first), shares, RESAMPLES).T
        resampled.append((wins - losses) / len(first))
        means.append((first.mean(), second.mean()))
    mean_a, mean_b = np.mean(means, axis=0).tolist()
    bounds = interval(np.stack(resampled, axis=1))
    return {"a": mean_a, "b": mean_b, "difference": mean_a - mean_b, "interval": bounds, "rows": len(a)}

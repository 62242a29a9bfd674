"""The difference between two methods on the same rows, for each subset and target."""

from typing import Any

import numpy as np
import polars as pl

from dgsplits.metrics.ipoop.scoring import RESAMPLES, SMALL_CELL, interval
from dgsplits.metrics.seeds import Answers, difference_over_seeds


def paired_difference(a: pl.DataFrame, b: pl.DataFrame, *, cwdg: bool = False, seed: int = 0) -> dict[str, Any]:
    """A minus B on `ip`, `oop` and `all` rows, and on each of the `domains`, with 95% intervals.

    Each side has a row for each seed and image: `seed`, `id`, `domain`, `label`, `prediction` and perhaps `subset`.
    The intervals cover whatever seeds there are. Where neither side has two, both must cover the same images, and
    `seed` is that of the bootstrap. A part is None unless both sides have such rows in the same domains.
    """
    correct = (pl.col("prediction") == pl.col("label")).alias("correct")
    rows = pl.concat([a.with_columns(is_a=True), b.with_columns(is_a=False)], how="diagonal_relaxed")
    if "subset" not in rows:
        rows = rows.with_columns(subset=pl.lit("dropped"))
    rows = rows.select("id", "domain", "subset", "seed", "is_a", correct).sort("domain")
    generator = np.random.default_rng(seed)
    parts = {"ip": rows.filter(subset="ip"), "oop": rows.filter(subset="oop"), "all": rows}
    result: dict[str, Any] = {part: _difference(own.partition_by("domain"), generator) for part, own in parts.items()}
    if cwdg:
        result["cwdg"] = _difference([rows], generator)
    result["domains"] = {own["domain"][0]: _difference([own], generator) for own in rows.partition_by("domain")}
    return result


def fewest_seeds(rows: pl.DataFrame) -> int:
    """How many seeds every target of a side has."""
    return min(rows.group_by("domain").agg(pl.col("seed").n_unique())["seed"])


def _difference(targets: list[pl.DataFrame], generator: np.random.Generator) -> dict[str, Any] | None:
    if not targets or any(own["is_a"].n_unique() < 2 for own in targets):
        return None
    targets = [own.with_columns(image=pl.col("id").rank("dense") - 1) for own in targets]
    a = [_answers(own, is_a=True) for own in targets]
    b = [_answers(own, is_a=False) for own in targets]
    found = difference_over_seeds(a, b)
    has_seeds = any(len(own.seeds) > 1 for own in (*a, *b))
    sizes = [own.correct.shape[1] for own in a]
    return {
        "a": found.a,
        "b": found.b,
        "difference": found.a - found.b,
        "interval": found.interval if has_seeds else _bootstrap(a, b, generator),
        "rows": sum(sizes),
        "small": min(sizes) < SMALL_CELL,
    }


def _answers(target: pl.DataFrame, is_a: bool) -> Answers:
    rows = target.filter(is_a=is_a)
    seeds, places = np.unique(rows["seed"].to_numpy(), return_inverse=True)
    correct = np.full((len(seeds), target["image"].n_unique()), np.nan)
    correct[places, rows["image"].to_numpy()] = rows["correct"].to_numpy()
    return Answers(tuple(seeds.tolist()), correct)


def _bootstrap(a: list[Answers], b: list[Answers], generator: np.random.Generator) -> list[float] | None:
    """Both sides are scored on the same resampled images, so what they agree on adds no width."""
    resampled = []
    for first, second in zip(a, b, strict=True):
        outcomes = (first.correct[0] - second.correct[0]).astype(int) + 1
        shares = np.bincount(outcomes, minlength=3) / len(outcomes)
        losses, _, wins = generator.multinomial(len(outcomes), shares, RESAMPLES).T
        resampled.append((wins - losses) / len(outcomes))
    return interval(np.stack(resampled, axis=1))

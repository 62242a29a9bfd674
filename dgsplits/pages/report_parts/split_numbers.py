"""IP accuracy, OOP accuracy and both gaps of some counted rows, as `baselines table` works them out."""

from typing import NamedTuple

import numpy as np

from dgsplits.analysis.gaps import mean_of_present
from dgsplits.metrics.ipoop.scoring import SMALL_CELL, Counts, matched_gap


class Number(NamedTuple):
    value: float | None
    small: bool  # it rests on a domain with few such rows


class SplitNumbers(NamedTuple):
    ip: Number
    oop: Number
    gap: Number
    matched_gap: Number


def split_numbers(ip: Counts, oop: Counts, is_pooled: bool) -> SplitNumbers:
    """Means over domains, or with `is_pooled` over all the rows at once. The matched gap always knows of domains."""
    matched = matched_gap(ip, oop)[0]
    matched_oop_rows = (oop.rows * (ip.rows > 0)).sum(1)
    if is_pooled:
        ip = _pooled(ip)
        oop = _pooled(oop)
        matched_oop_rows = matched_oop_rows.sum(keepdims=True)
    gaps = ip.domain_accuracy - oop.domain_accuracy
    return SplitNumbers(
        Number(mean_of_present(ip.domain_accuracy), _any_small(ip.domain_rows)),
        Number(mean_of_present(oop.domain_accuracy), _any_small(oop.domain_rows)),
        Number(mean_of_present(gaps), _any_small(np.minimum(ip.domain_rows, oop.domain_rows))),
        Number(matched, _any_small(np.minimum(ip.domain_rows, matched_oop_rows))),
    )


def _pooled(counts: Counts) -> Counts:
    return Counts(counts.rows.sum(0, keepdims=True), counts.hits.sum(0, keepdims=True))


def _any_small(sizes: np.ndarray) -> bool:
    return bool(((sizes > 0) & (sizes < SMALL_CELL)).any())

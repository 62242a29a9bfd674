"""What each metric is: its value in each domain, or pooled over them all, from counts of right answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

PARTS = ("ip", "oop", "all")
RATES = ("accuracy", "class_balanced_accuracy", "macro_f1", "worst_group_accuracy")
GAPS = ("gap", "matched_gap")
METRICS = (*RATES, *GAPS)
REWEIGHTED = "reweighted_accuracy"  # only where a benchmark gives each cell a weight
LOSSES = ("ece", "nll", "aurc")  # of probabilities, which confidence.py defines. A lower value is better
METRIC_CHOICES = (*RATES, REWEIGHTED, *GAPS, *LOSSES)


@dataclass(frozen=True)
class Counts:
    """Some rows, counted in matrices of domains by classes."""

    rows: np.ndarray
    hits: np.ndarray
    guesses: np.ndarray | None = None  # how often each class was predicted, which only macro-F1 needs
    weights: np.ndarray | None = None  # of the cells in the reweighted accuracy; they sum to 1

    @property
    def domain_rows(self) -> np.ndarray:
        return self.rows.sum(1)

    @property
    def domain_accuracy(self) -> np.ndarray:
        return ratio(self.hits.sum(1), self.domain_rows)

    @property
    def cell_accuracy(self) -> np.ndarray:
        return ratio(self.hits, self.rows)

    @property
    def cell_f1(self) -> np.ndarray:
        assert self.guesses is not None
        return np.where(self.rows > 0, ratio(2 * self.hits, self.rows + self.guesses), np.nan)

    def pooled(self) -> "Counts":
        """As one domain."""
        guesses = None if self.guesses is None else self.guesses.sum(0, keepdims=True)
        return Counts(self.rows.sum(0, keepdims=True), self.hits.sum(0, keepdims=True), guesses)

    def of_class(self, label: int) -> "Counts":
        return Counts(self.rows[:, [label]], self.hits[:, [label]])

    def side_by_side(self) -> "Counts":
        """As one domain in which the cells stay apart."""
        return Counts(self.rows.reshape(1, -1), self.hits.reshape(1, -1))

    def worst_cells(self) -> np.ndarray:
        """The class of each domain's worst cell, and the largest of those that tie."""
        accuracy = np.where(self.rows > 0, self.cell_accuracy, np.inf)
        return (self.rows * (accuracy == accuracy.min(1, keepdims=True))).argmax(1)


class Score(NamedTuple):
    """One seed's number in one place, which is a domain or the pool of them all."""

    value: float | None  # None where the place has no such rows
    rows: int  # the fewest that it rests on


def scores(parts: Mapping[str, Counts], metric: str, part: str, is_pooled: bool) -> dict[int, Score]:
    """By the index of each domain that was tested. A pooled number has the one place 0."""
    tested = parts["all"].domain_rows
    if metric == "matched_gap":
        values, rows = _matched_gaps(parts["ip"], parts["oop"], is_pooled)
    elif metric == "gap":
        ip_values, ip_rows = _rates(parts["ip"], "accuracy", is_pooled)
        oop_values, oop_rows = _rates(parts["oop"], "accuracy", is_pooled)
        values = ip_values - oop_values
        rows = np.minimum(ip_rows, oop_rows)
    else:
        values, rows = _rates(parts[part], metric, is_pooled)
    places = np.flatnonzero(tested.sum(keepdims=True) if is_pooled else tested).tolist()
    return {place: Score(float(values[place]) if rows[place] else None, int(rows[place])) for place in places}


def _rates(counts: Counts, metric: str, is_pooled: bool) -> tuple[np.ndarray, np.ndarray]:
    if metric == REWEIGHTED:
        return _reweighted(counts, is_pooled)
    if metric == "worst_group_accuracy":
        counts = counts.side_by_side() if is_pooled else counts
        worst = (np.arange(len(counts.rows)), counts.worst_cells())
        return counts.cell_accuracy[worst], counts.rows[worst]
    counts = counts.pooled() if is_pooled else counts
    if metric == "accuracy":
        return counts.domain_accuracy, counts.domain_rows
    by_class = counts.cell_f1 if metric == "macro_f1" else counts.cell_accuracy
    return ratio(np.nansum(by_class, 1), (counts.rows > 0).sum(1)), counts.domain_rows


def _reweighted(counts: Counts, is_pooled: bool) -> tuple[np.ndarray, np.ndarray]:
    """It rests on its smallest cell, so it has no value where a cell is empty."""
    if counts.weights is None or not is_pooled:
        return np.full(len(counts.rows), np.nan), np.zeros_like(counts.domain_rows)
    return np.array([(counts.weights * counts.cell_accuracy).sum()]), np.array([counts.rows.min()])


def absent_classes(parts: Mapping[str, Counts], metric: str, part: str, is_pooled: bool) -> np.ndarray:
    """For each place and class, whether a metric over classes leaves out test rows, since a part lacks that class."""
    if metric in ("accuracy", REWEIGHTED, "gap", *LOSSES):
        return np.zeros_like(parts["all"].rows, bool)
    if is_pooled and metric != "matched_gap":
        parts = {name: counts.pooled() for name, counts in parts.items()}
    needed = np.array([parts[name].rows > 0 for name in (("ip", "oop") if metric in GAPS else (part,))])
    has_rows = needed.any(2, keepdims=True).all(0)  # a place with no such rows at all is left out as a whole
    absent: np.ndarray = (parts["all"].rows > 0) & ~needed.all(0) & has_rows
    return np.atleast_2d(absent.any(0)) if is_pooled else absent


def matched_rows(ip: Counts, oop: Counts) -> np.ndarray:
    """The OOP rows of each cell that has IP rows too."""
    return oop.rows * (ip.rows > 0)


def _matched_gaps(ip: Counts, oop: Counts, is_pooled: bool) -> tuple[np.ndarray, np.ndarray]:
    """A mean over a domain's OOP rows: the IP accuracy of the row's cell, minus 1 if the row is right.

    The domains count equally even under a pooled protocol, since cells are matched within them.
    """
    weights = matched_rows(ip, oop)
    lost = np.nansum(weights * (ip.cell_accuracy - oop.cell_accuracy), 1)
    gaps = ratio(lost, weights.sum(1))
    rows = np.minimum(ip.domain_rows, weights.sum(1))
    if not is_pooled:
        return gaps, rows
    if not rows.any():
        return gaps[:1], rows[:1]
    return gaps[rows > 0].mean(keepdims=True), rows[rows > 0].min(keepdims=True)


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.nan)

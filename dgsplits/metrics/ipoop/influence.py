"""How far each image moves a metric. Summed within groups and squared, that gives the metric's variance.

To first order, every metric is a sum of weighted means of a value for each image.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .answers import UNTESTED, Answers
from .confidence import row_values
from .counts import LOSSES, REWEIGHTED, Counts, matched_rows, ratio

_WHOLE = 1 - 1e-9


class Term(NamedTuple):
    """One weighted mean."""

    rows: np.ndarray  # the indices of its images
    values: np.ndarray
    weights: np.ndarray
    strata: np.ndarray  # within which the images were sampled, such as their domains
    sign: int = 1


@dataclass(frozen=True)
class Influence:
    """With an entry for each image."""

    shift: np.ndarray
    weight: np.ndarray  # below 0 for the OOP rows of a gap
    leverage: np.ndarray  # the share of its stratum that its group makes up

    @classmethod
    def of(cls, terms: list[Term], image_count: int, group: np.ndarray | None) -> "Influence":
        influence = cls(*np.zeros((3, image_count)))
        for term in terms:
            centre, leverage = _centres(term, None if group is None else group[term.rows])
            # A group pulls the mean towards itself, and so hides that share of its own variance.
            visible = np.sqrt(np.where(leverage < 1, 1 - leverage, 1))
            influence.shift[term.rows] = term.sign * term.weights * (term.values - centre) / visible
            influence.weight[term.rows] = term.sign * term.weights
            influence.leverage[term.rows] = leverage
        return influence


def _centres(term: Term, units: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """A stratum of one group shows no spread about itself, so it is measured from the mean of them all."""
    own_centre, own_leverage = _within(term.strata, term, units)
    common_centre, common_leverage = _within(np.zeros_like(term.strata), term, units)
    is_alone = own_leverage > _WHOLE
    leverage = np.where(is_alone, common_leverage, own_leverage)
    return np.where(is_alone, common_centre, own_centre), np.where(leverage > _WHOLE, 1, leverage)


def _within(strata: np.ndarray, term: Term, units: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    totals = np.bincount(strata, term.weights)[strata]
    centre = np.bincount(strata, term.weights * term.values)[strata] / totals
    if units is None:
        return centre, term.weights / totals
    piece = np.unique(strata * (units.max() + 1) + units, return_inverse=True)[1]
    return centre, np.bincount(piece, term.weights)[piece] / totals


def influence_on(answers: Answers, seed: int, metric: str, part: str, places: list[int]) -> Influence:
    """On one seed's mean over `places`."""
    terms = list(_terms(answers, seed, metric, part, places))
    return Influence.of(terms, len(answers.images.label), answers.images.group)


def _terms(answers: Answers, seed: int, metric: str, part: str, places: list[int]) -> Iterator[Term]:
    if metric == "matched_gap":
        yield from _matched_terms(answers, seed)
    elif metric == "gap":
        yield _rate_term(answers, seed, "accuracy", "ip", places)
        yield _rate_term(answers, seed, "accuracy", "oop", places)._replace(sign=-1)
    elif metric in LOSSES:
        yield _loss_term(answers, seed, metric, part, places)
    else:
        yield _rate_term(answers, seed, metric, part, places)


def _loss_term(answers: Answers, seed: int, metric: str, part: str, places: list[int]) -> Term:
    by_place = answers.rows_by_place(seed, part)
    rows = [by_place[place] for place in places]
    values = [row_values(metric, answers.guesses(seed, metric, own)) for own in rows]
    place = np.repeat(places, [len(own) for own in rows])
    return Term(np.concatenate(rows), np.concatenate(values), 1 / (np.bincount(place)[place] * len(places)), place)


def _rate_term(answers: Answers, seed: int, metric: str, part: str, places: list[int]) -> Term:
    images = answers.images
    guesses = answers.by_seed[seed]
    counts = answers.counts[seed][part]
    place = images.domain * (not answers.is_pooled)
    is_counted = images.parts[part] & (guesses != UNTESTED) & np.isin(place, places)
    if metric == "worst_group_accuracy":
        is_counted &= _is_in_worst_cell(answers, counts)
    rows = np.flatnonzero(is_counted)
    place = place[rows]
    label = images.label[rows]
    values = (guesses[rows] == label).astype(float)
    if metric == REWEIGHTED:
        assert counts.weights is not None
        cell = (images.domain[rows], label)
        return Term(rows, values, counts.weights[cell] / counts.rows[cell], np.ravel_multi_index(cell, images.shape))
    counts = counts.pooled() if answers.is_pooled else counts
    if metric in ("accuracy", "worst_group_accuracy"):
        peers = np.bincount(place)[place]
    else:
        peers = counts.rows[place, label] * (counts.rows > 0).sum(1)[place]
    if metric == "macro_f1":
        values = _f1_values(counts, place, label, guesses[rows])
    return Term(rows, values, 1 / (peers * len(places)), place)


def _is_in_worst_cell(answers: Answers, counts: Counts) -> np.ndarray:
    images = answers.images
    if answers.is_pooled:
        return images.domain * len(images.classes) + images.label == counts.side_by_side().worst_cells()[0]
    return images.label == counts.worst_cells()[images.domain]


def _f1_values(counts: Counts, place: np.ndarray, label: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Values whose class-balanced mean is macro-F1, and moves as it does. An error also costs the class it names."""
    assert counts.guesses is not None
    f1 = np.nan_to_num(counts.cell_f1)
    mentions = np.maximum(counts.rows + counts.guesses, 1)
    own = (2 * (guess == label) - f1[place, label]) / mentions[place, label]
    named = np.where(guess >= 0, f1[place, guess] / mentions[place, guess], 0)
    macro_f1 = ratio(f1.sum(1), (counts.rows > 0).sum(1))
    return macro_f1[place] + (own - named) * counts.rows[place, label]


def _matched_terms(answers: Answers, seed: int) -> Iterator[Term]:
    """The OOP rows vary across a whole domain, since a cell of one or two shows no spread by itself."""
    images = answers.images
    guesses = answers.by_seed[seed]
    ip = answers.counts[seed]["ip"]
    matched = matched_rows(ip, answers.counts[seed]["oop"])
    row_weight = 1 / (np.maximum(matched.sum(1), 1) * matched.any(1).sum())
    is_matched = (matched[images.domain, images.label] > 0) & (guesses != UNTESTED)
    for part in ("ip", "oop"):
        rows = np.flatnonzero(is_matched & images.parts[part])
        domain = images.domain[rows]
        cell = (domain, images.label[rows])
        is_right = (guesses[rows] == images.label[rows]).astype(float)
        if part == "oop":
            yield Term(rows, is_right - ip.cell_accuracy[cell], row_weight[domain], domain, sign=-1)
        else:
            weights = row_weight[domain] * matched[cell] / ip.rows[cell]
            yield Term(rows, is_right, weights, np.ravel_multi_index(cell, images.shape))

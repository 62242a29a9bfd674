"""The metrics of a model's probabilities, on the rows of one place. For each of them, a lower value is better."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtr, xlog1py, xlogy

BINS = 15
IF_CALIBRATED = "ece_if_calibrated"
PROBABILITIES = ("confidence", "label_probability")  # of the predicted class, and of the true one
COLUMN_OF = {"ece": "confidence", "nll": "label_probability", "aurc": "confidence", IF_CALIBRATED: "confidence"}
# How far a row that a sample happens to lack, such as a confident error, may lie from the mean.
REACH = {"ece": 1, "nll": 5, "aurc": 1}
_DOUBT = 1.5  # the standard errors by which a bin's gap is taken to be overstated


class Guesses(NamedTuple):
    is_right: np.ndarray
    probability: np.ndarray  # from the column that the metric needs


def value_of(metric: str, guesses: Guesses) -> float:
    return _if_calibrated(guesses.probability) if metric == IF_CALIBRATED else float(row_values(metric, guesses).mean())


def row_values(metric: str, guesses: Guesses) -> np.ndarray:
    """Values whose mean is the metric, and moves as it does."""
    if metric == "nll":
        return -np.log(guesses.probability)
    if metric == "aurc":
        return _aurc_values(guesses)
    bins = bin_of(guesses.probability)
    excess = guesses.probability - guesses.is_right
    return np.where(np.bincount(bins, excess)[bins] < 0, -excess, excess)


def bin_of(confidence: np.ndarray) -> np.ndarray:
    """A bin holds its lower edge, and the last holds 1 too."""
    return np.minimum((confidence * BINS).astype(int), BINS - 1)


def ece_bias(guesses: Guesses, group: np.ndarray | None) -> float:
    """A generous estimate of what noise adds to the ECE. It adds most in a bin whose true gap may be 0."""
    confidence = guesses.probability
    bins = bin_of(confidence)
    excess = confidence - guesses.is_right
    units = np.arange(len(bins)) if group is None else group
    pieces, piece = np.unique(units * BINS + bins, return_inverse=True)
    observed = np.bincount(pieces % BINS, np.bincount(piece, excess) ** 2)
    noise = np.sqrt(np.maximum(observed, np.bincount(bins, confidence * (1 - confidence))))
    gap = np.maximum(np.abs(np.bincount(bins, excess)) / np.where(noise > 0, noise, 1) - _DOUBT, 0)
    folded = 2 * (np.exp(-(gap**2) / 2) / np.sqrt(2 * np.pi) - gap * ndtr(-gap))  # what taking the size adds
    return float(noise @ folded / len(bins))


def _if_calibrated(confidence: np.ndarray) -> float:
    """The mean ECE if each bin's answers were right as often as it says, by de Moivre's mean deviation."""
    bins = np.unique(bin_of(confidence), return_inverse=True)[1]
    rows = np.bincount(bins)
    chance = np.bincount(bins, confidence) / rows
    hits = np.minimum(np.floor(rows * chance) + 1, rows)
    ways = gammaln(rows + 1) - gammaln(hits + 1) - gammaln(rows - hits + 1)
    deviations = 2 * hits * np.exp(ways + xlogy(hits, chance) + xlog1py(rows - hits + 1, -chance))
    return float(deviations.sum() / len(confidence))


def _aurc_values(guesses: Guesses) -> np.ndarray:
    """AURC is the mean over k of the error rate of the k surest answers. Ties count as in every order at once.

    An error adds to each rate that includes it, and any answer pushes the less sure errors one place back.
    """
    is_wrong = 1.0 - guesses.is_right
    _, level, sizes = np.unique(-guesses.probability, return_inverse=True, return_counts=True)
    level_at = np.repeat(np.arange(len(sizes)), sizes)
    share = 1 / np.arange(1, len(level) + 1)

    def from_own_place_on(by_place: np.ndarray) -> np.ndarray:
        return (np.bincount(level_at, by_place[::-1].cumsum()[::-1]) / sizes)[level]

    own = is_wrong * from_own_place_on(share)
    relief = from_own_place_on(share * (np.bincount(level, is_wrong) / sizes)[level_at])
    return own - relief + relief.mean()

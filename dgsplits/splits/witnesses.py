"""Three opinions on each image's class: a probe's, the zero-shot classifier's and the neighbours'.

They are worked out for a few rows at a time, so no array has a row for each image and a column for each class.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from dgsplits._utils.vectors import unit
from dgsplits._utils.workers import progress
from dgsplits.splits.probe import Probe, fit_probe

_CHUNK_ROWS = 512
_LEAST_PROBABILITY = 1e-6
_BLOCK_COLUMNS = 32


@dataclass(frozen=True)
class Witnesses:
    images: np.ndarray
    scaled_texts: np.ndarray
    folds: np.ndarray
    probes: dict[int, Probe]  # by the fold that each did not see
    neighbor_labels: np.ndarray

    def opinions(self, rows: np.ndarray) -> np.ndarray:
        """Rows by classes by witnesses: the log-probabilities of the probe and of zero-shot, and the share of votes."""
        images = unit(self.images[rows])
        zero_shot = log_softmax(images @ self.scaled_texts.T, axis=1)
        probe = np.log(self._probe_probabilities(images, self.folds[rows]))
        return np.stack([probe, zero_shot, self._votes(rows)], axis=-1)

    def _probe_probabilities(self, images: np.ndarray, folds: np.ndarray) -> np.ndarray:
        class_count = len(self.scaled_texts)
        probabilities = np.full((len(images), class_count), 1 / class_count, np.float32)
        for fold, probe in self.probes.items():
            held_out = np.flatnonzero(folds == fold)
            probabilities[held_out] = 0
            probabilities[np.ix_(held_out, probe.classes)] = probe.probabilities(images[held_out])
        return probabilities.clip(_LEAST_PROBABILITY)

    def _votes(self, rows: np.ndarray) -> np.ndarray:
        labels = self.neighbor_labels[rows]
        voted_on, places = np.nonzero(labels >= 0)
        votes = np.zeros((len(rows), len(self.scaled_texts)), np.float32)
        np.add.at(votes, (voted_on, labels[voted_on, places]), 1)
        return votes / votes.sum(1, keepdims=True)


def fit_probes(
    images: np.ndarray, labels: np.ndarray, folds: np.ndarray, reference: np.ndarray, c: float, least_gain: float
) -> dict[int, Probe]:
    """For each fold, a fit to the reference rows of the others, provided that they hold two classes."""
    probes = {}
    present = np.unique(folds).tolist()
    with progress("Checking labels: probes", len(present), "fold") as bar:
        for fold in present:
            train = reference[folds[reference] != fold]
            if len(np.unique(labels[train])) > 1:
                probes[fold] = fit_probe(_unit_rows(images, train), labels[train], c, least_gain)
            bar.update()
    return probes


def find_neighbor_labels(
    images: np.ndarray, labels: np.ndarray, domains: np.ndarray, hashes: np.ndarray, reference: np.ndarray, count: int
) -> np.ndarray:
    """The labels of each row's nearest images in other domains, and -1 where there are fewer than `count`.

    `reference` must be in the order of its hashes.
    """
    found = np.full((len(labels), count), -1, np.int32)
    reference_images = _unit_rows(images, reference)
    with progress("Checking labels: neighbours", len(labels)) as bar:
        for domain in np.unique(domains):
            is_other = domains[reference] != domain
            if not is_other.any():
                is_other[:] = True  # with one domain, its own images must do
            others = reference[is_other]
            candidates = reference_images[is_other]
            candidate_hashes = hashes[others]
            for rows in row_chunks(np.flatnonzero(domains == domain)):
                nearest = _nearest(unit(images[rows]), hashes[rows], candidates, candidate_hashes, count)
                found[rows, : nearest.shape[1]] = labels[others[nearest]]
                bar.update(len(rows))
            del candidates  # or two domains' would be held at once
    return found


def row_chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, math.ceil(len(rows) / _CHUNK_ROWS))


def _unit_rows(images: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`unit(images[rows])`, without its two temporary copies."""
    chosen = np.empty((len(rows), images.shape[1]), np.float32)
    for places in row_chunks(np.arange(len(rows))):
        chosen[places] = unit(images[rows[places]])
    return chosen


def _nearest(
    queries: np.ndarray, hashes: np.ndarray, candidates: np.ndarray, sorted_hashes: np.ndarray, count: int
) -> np.ndarray:
    similarities = queries @ candidates.T
    starts = sorted_hashes.searchsorted(hashes, "left")
    ends = sorted_hashes.searchsorted(hashes, "right")
    for row in np.flatnonzero(starts < ends):
        similarities[row, starts[row] : ends[row]] = -2  # below any cosine: the row itself and its copies
    return _largest_columns(similarities, min(count, len(candidates)))


def _largest_columns(values: np.ndarray, count: int) -> np.ndarray:
    """Exact, and quicker than a partition of whole rows: the largest values lie in the blocks of the largest maxima."""
    row_count, width = values.shape
    depth = min(_BLOCK_COLUMNS, width // count)
    block_count = width // depth
    covered = depth * block_count
    blocks = np.arange(covered).reshape(depth, block_count).T
    maxima = values[:, :covered].reshape(row_count, depth, block_count).max(1)
    best_blocks = np.argpartition(maxima, -count, axis=1)[:, -count:]
    left_over = np.tile(np.arange(covered, width), (row_count, 1))
    shortlist = np.hstack([blocks[best_blocks].reshape(row_count, -1), left_over])
    best = np.argpartition(np.take_along_axis(values, shortlist, axis=1), -count, axis=1)[:, -count:]
    return np.take_along_axis(shortlist, best, axis=1)

"""How likely each label is to be wrong, from three witnesses with different weaknesses.

The zero-shot classifier never sees the labels. The probe learns them, but not the row's own. The neighbours come
from other domains, so neither a domain's style nor its habits of labelling sway them. How far to trust each is
fitted on the dataset itself, so a witness that cannot tell the classes apart has no say.
"""

import warnings
from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression

SETTINGS = {
    "folds": 5,
    "probe_c": 30.0,
    "neighbors": 10,
    "max_reference_rows": 100_000,
    "even_noise_rows": 300,
    "least_odds": 10,
}
_ROUNDS = 6
_FIRST_TRUST, _TRUST_BOUNDS = (2.0, 0.5, 2.0), ((0, 4), (0, 2), (0, 8))  # probe, zero-shot, neighbours
_MAX_FIT_VALUES = 5_000_000
_CHUNK_ROWS = 512


def weigh_evidence(
    table: pl.DataFrame, images: np.ndarray, labels: np.ndarray, scaled_texts: np.ndarray, classes: Sequence[str]
) -> pl.DataFrame:
    """`images` are unit embeddings, and `images @ scaled_texts.T` the zero-shot logits."""
    # The digest is a fixed random draw that byte-identical files share, so a copy never vouches for itself.
    lots = table["sha256"].str.head(15).str.to_integer(base=16).to_numpy()
    reference = np.argsort(lots, kind="stable")[: int(SETTINGS["max_reference_rows"])]
    probe = _probe(images, labels, lots % int(SETTINGS["folds"]), reference, len(classes))
    votes = _neighbor_votes(images, labels, table["domain"].rank("dense").to_numpy(), lots, reference, len(classes))

    def witnesses(rows: np.ndarray) -> np.ndarray:
        return np.stack([np.log(probe[rows]), log_softmax(images[rows] @ scaled_texts.T, axis=1), votes[rows]], axis=-1)

    fitted = reference[: _MAX_FIT_VALUES // len(classes)]
    trust, confusion = _fit_noise(witnesses(fitted), labels[fitted])
    verdicts = [
        _judge(witnesses(rows), labels[rows], trust, confusion)
        for rows in np.array_split(np.arange(len(labels)), -(-len(labels) // _CHUNK_ROWS))
    ]
    wrong, suggested = (np.concatenate(parts) for parts in zip(*verdicts, strict=True))
    # A probe that has hardly seen a class votes against it whatever the image shows.
    wrong[np.bincount(labels)[labels] < SETTINGS["folds"]] = 0
    everyone = np.arange(len(labels))
    return pl.DataFrame(
        {
            "probe_probability": probe[everyone, labels],
            "neighbor_agreement": votes[everyone, labels],
            "wrong_label_probability": wrong.astype(np.float32),
            "suggested_label": pl.Series(list(classes)).gather(suggested),
        }
    )


def _probe(images: np.ndarray, labels: np.ndarray, folds: np.ndarray, reference: np.ndarray, count: int) -> np.ndarray:
    probabilities = np.full((len(labels), count), 1e-6, np.float32)
    for fold in np.unique(folds):
        train, held = reference[folds[reference] != fold], np.flatnonzero(folds == fold)
        if len(np.unique(labels[train])) < 2:
            probabilities[held] = 1 / count
            continue
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # slow convergence, or few rows
            probe = LogisticRegression(C=SETTINGS["probe_c"], max_iter=200).fit(images[train], labels[train])
        probabilities[np.ix_(held, probe.classes_)] = probe.predict_proba(images[held]).clip(1e-6)
    return probabilities


def _neighbor_votes(
    images: np.ndarray, labels: np.ndarray, domains: np.ndarray, lots: np.ndarray, reference: np.ndarray, count: int
) -> np.ndarray:
    """The share of each class among a row's nearest images in other domains."""
    votes = np.zeros((len(labels), count), np.float32)
    for domain in np.unique(domains):
        others = reference[domains[reference] != domain]
        others = others if len(others) else reference  # with one domain, its own images must do
        pool, k, own = images[others], min(int(SETTINGS["neighbors"]), len(others)), np.flatnonzero(domains == domain)
        for rows in np.array_split(own, -(-len(own) // _CHUNK_ROWS)):
            similarities = images[rows] @ pool.T
            similarities[lots[rows, None] == lots[others]] = -2
            nearest = others[np.argpartition(-similarities, k - 1, axis=1)[:, :k]]
            votes[rows] = (labels[nearest, None] == np.arange(count)).mean(1)
    return votes


def _fit_noise(witnesses: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By expectation-maximisation: the witnesses' weights, and how often each true class (row) gets each label.

    One rate for all classes would mistake a systematic error for a doubtful classifier, and find nothing.
    """
    count, trust = witnesses.shape[1], np.array(_FIRST_TRUST)

    def even(noise: float) -> np.ndarray:
        return np.where(np.eye(count), 1 - noise, noise / (count - 1))

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        belief = softmax(witnesses @ weights, axis=1)
        joint = belief * confusion.T[labels]
        chance = joint.sum(1, keepdims=True)
        return -np.log(chance).mean(), np.einsum("rc,rcw->w", belief - joint / chance, witnesses) / len(labels)

    confusion = even(0.05)
    for is_first in [True] + [False] * (_ROUNDS - 1):
        trust = trust if is_first else minimize(cost, trust, jac=True, bounds=_TRUST_BOUNDS).x
        counts = _posterior(witnesses, labels, trust, confusion).T @ np.eye(count)[labels]
        confusion = counts + SETTINGS["even_noise_rows"] * even(np.clip(1 - counts.trace() / len(labels), 1e-4, 0.3))
        confusion /= confusion.sum(1, keepdims=True)
    return trust, confusion


def _posterior(witnesses: np.ndarray, labels: np.ndarray, trust: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    return softmax(witnesses @ trust + np.log(confusion.T[labels]), axis=1)


def _judge(
    witnesses: np.ndarray, labels: np.ndarray, trust: np.ndarray, confusion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chance that each label is wrong, and the class that the witnesses favour."""
    rows, suggested = np.arange(len(labels)), (witnesses @ trust).argmax(1)
    wrong = 1 - _posterior(witnesses, labels, trust, confusion)[rows, labels]
    # No witness convicts alone: two must prefer the very class that is suggested.
    agreeing = (witnesses[rows, suggested] > witnesses[rows, labels]).sum(1)
    # Where they cannot tell the classes apart, any rate of wrong labels fits, so they must also be sure.
    is_sure = (witnesses[rows, suggested] - witnesses[rows, labels]) @ trust > np.log(SETTINGS["least_odds"])
    return np.where((agreeing >= 2) & is_sure, wrong, 0), suggested

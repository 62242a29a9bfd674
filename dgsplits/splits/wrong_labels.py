"""How likely each label is to be wrong, from three witnesses with different weaknesses.

The zero-shot classifier never sees the labels. The probe learns them, but not the row's own. The neighbours come
from other domains, so neither a domain's style nor its habits of labelling sway them. How far to trust each is
fitted on the dataset itself, so a witness that cannot tell the classes apart has no say.
"""

import math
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
    "least_odds": 3,
    "clear_odds": 10,
    "least_clear_share": 0.1,
    "least_class_rows": 5,
}
# A witness's trust is its weight in the logits. The order is always probe, zero-shot, neighbours.
_FIRST_TRUST = (2.0, 0.5, 2.0)
_TRUST_BOUNDS = ((0, 4), (0, 2), (0, 8))
_FIRST_NOISE = 0.05
_NOISE_BOUNDS = (1e-4, 0.3)
_LEAST_PROBABILITY = 1e-6
_ROUNDS = 6
_MAX_FIT_VALUES = 5_000_000
_CHUNK_ROWS = 512


def weigh_evidence(
    table: pl.DataFrame, images: np.ndarray, labels: np.ndarray, scaled_texts: np.ndarray, classes: Sequence[str]
) -> pl.DataFrame:
    """`images` are unit embeddings, and `images @ scaled_texts.T` the zero-shot logits."""
    # The digest is a fixed random number that byte-identical files share, so a copy never vouches for itself.
    hashes = table["sha256"].str.head(15).str.to_integer(base=16).to_numpy()
    domains = table["domain"].rank("dense").to_numpy()
    reference = np.argsort(hashes, kind="stable")[: int(SETTINGS["max_reference_rows"])]
    fitted = reference[: _MAX_FIT_VALUES // len(classes)]
    probe = _probe(images, labels, hashes % int(SETTINGS["folds"]), reference, len(classes))
    votes = _neighbor_votes(images, labels, domains, hashes, reference, len(classes))

    def witnesses(rows: np.ndarray) -> np.ndarray:
        zero_shot = log_softmax(images[rows] @ scaled_texts.T, axis=1)
        return np.stack([np.log(probe[rows]), zero_shot, votes[rows]], axis=-1)

    fitted_witnesses = witnesses(fitted)
    trust, confusion = _fit_noise(fitted_witnesses, labels[fitted])
    all_rows = np.arange(len(labels))
    wrong = np.zeros(len(labels))
    suggested = np.zeros(len(labels), int)
    for rows in _chunks(all_rows):
        wrong[rows], suggested[rows] = _judge(witnesses(rows), labels[rows], trust, confusion)
    # People err most on unclear images, where the fit takes an error for the witnesses' own doubt and finds too few.
    wrong = _divide_odds(wrong, _clear_share(fitted_witnesses @ trust))
    # The probe and the neighbours lean to large classes, so a move to a larger one needs more evidence.
    class_rows = np.bincount(labels, minlength=len(classes))
    wrong = _divide_odds(wrong, np.maximum(class_rows[suggested] / class_rows[labels], 1))
    # A probe that has hardly seen a class votes against it whatever the image shows.
    wrong[class_rows[labels] < SETTINGS["least_class_rows"]] = 0
    return pl.DataFrame(
        {
            "probe_probability": probe[all_rows, labels],
            "neighbor_agreement": votes[all_rows, labels],
            "wrong_label_probability": wrong.astype(np.float32),
            "suggested_label": pl.Series(list(classes)).gather(suggested),
        }
    )


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, math.ceil(len(rows) / _CHUNK_ROWS))


def _probe(
    images: np.ndarray, labels: np.ndarray, folds: np.ndarray, reference: np.ndarray, class_count: int
) -> np.ndarray:
    """Each row's class probabilities, from a fit to the other folds."""
    probabilities = np.zeros((len(labels), class_count), np.float32)
    for fold in np.unique(folds):
        train = reference[folds[reference] != fold]
        held_out = np.flatnonzero(folds == fold)
        if len(np.unique(labels[train])) < 2:
            probabilities[held_out] = 1 / class_count
            continue
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # slow convergence, or few rows
            probe = LogisticRegression(C=SETTINGS["probe_c"], max_iter=200).fit(images[train], labels[train])
        probabilities[np.ix_(held_out, probe.classes_)] = probe.predict_proba(images[held_out])
    return probabilities.clip(_LEAST_PROBABILITY)


def _neighbor_votes(
    images: np.ndarray,
    labels: np.ndarray,
    domains: np.ndarray,
    hashes: np.ndarray,
    reference: np.ndarray,
    class_count: int,
) -> np.ndarray:
    """The share of each class among a row's nearest images in other domains."""
    votes = np.zeros((len(labels), class_count), np.float32)
    for domain in np.unique(domains):
        others = reference[domains[reference] != domain]
        if not len(others):
            others = reference  # with one domain, its own images must do
        candidates = images[others]
        neighbor_count = min(int(SETTINGS["neighbors"]), len(others))
        for rows in _chunks(np.flatnonzero(domains == domain)):
            similarities = images[rows] @ candidates.T
            similarities[hashes[rows, None] == hashes[others]] = -2  # below any cosine: the row itself and its copies
            nearest = np.argpartition(-similarities, neighbor_count - 1, axis=1)[:, :neighbor_count]
            votes[rows] = (labels[others[nearest], None] == np.arange(class_count)).mean(1)
    return votes


def _fit_noise(witnesses: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By expectation-maximisation: the witnesses' weights, and how often each true class (row) gets each label."""
    trust = np.array(_FIRST_TRUST)
    confusion = _even_confusion(_FIRST_NOISE, class_count=witnesses.shape[1])
    confusion = _next_confusion(witnesses, labels, trust, confusion)
    for _ in range(_ROUNDS - 1):
        trust = _next_trust(witnesses, labels, trust, confusion)
        confusion = _next_confusion(witnesses, labels, trust, confusion)
    return trust, confusion


def _next_trust(witnesses: np.ndarray, labels: np.ndarray, trust: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    def cost_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        belief = softmax(witnesses @ weights, axis=1)
        joint = belief * confusion.T[labels]
        likelihood = joint.sum(1, keepdims=True)
        gradient = np.einsum("rc,rcw->w", belief - joint / likelihood, witnesses) / len(labels)
        return -np.log(likelihood).mean(), gradient

    return minimize(cost_and_gradient, trust, jac=True, bounds=_TRUST_BOUNDS).x


def _next_confusion(witnesses: np.ndarray, labels: np.ndarray, trust: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    """One rate for all classes would mistake a systematic error for a doubtful classifier, so it is only the prior."""
    class_count = len(confusion)
    counts = _posterior(witnesses, labels, trust, confusion).T @ np.eye(class_count)[labels]
    noise = np.clip(1 - counts.trace() / len(labels), *_NOISE_BOUNDS)
    counts += SETTINGS["even_noise_rows"] * _even_confusion(noise, class_count)
    return counts / counts.sum(1, keepdims=True)


def _even_confusion(noise: float, class_count: int) -> np.ndarray:
    return np.where(np.eye(class_count), 1 - noise, noise / (class_count - 1))


def _posterior(witnesses: np.ndarray, labels: np.ndarray, trust: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    return softmax(witnesses @ trust + np.log(confusion.T[labels]), axis=1)


def _judge(
    witnesses: np.ndarray, labels: np.ndarray, trust: np.ndarray, confusion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chance that each label is wrong, and the class that the witnesses favour."""
    rows = np.arange(len(labels))
    suggested = (witnesses @ trust).argmax(1)
    wrong = 1 - _posterior(witnesses, labels, trust, confusion)[rows, labels]
    leads = witnesses[rows, suggested] - witnesses[rows, labels]
    # No witness convicts alone: two must prefer the very class that is suggested.
    is_seconded = (leads > 0).sum(1) >= 2
    # Where they cannot tell the classes apart, any rate of wrong labels fits, so they must also be sure.
    is_sure = leads @ trust > np.log(SETTINGS["least_odds"])
    return np.where(is_seconded & is_sure, wrong, 0), suggested


def _clear_share(logits: np.ndarray) -> float:
    """The share of rows on which one class stands well above the next."""
    second, best = np.sort(logits, axis=1)[:, -2:].T
    is_clear = best - second > np.log(SETTINGS["clear_odds"])
    return max(is_clear.mean(), SETTINGS["least_clear_share"])


def _divide_odds(probability: np.ndarray, divisor: np.ndarray | float) -> np.ndarray:
    return probability / (probability + divisor * (1 - probability))

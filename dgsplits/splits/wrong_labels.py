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
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

SETTINGS = {"folds": 5, "probe_c": 30.0, "neighbors": 10, "max_reference_rows": 100_000}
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
    trust, noise = _fit_trust(witnesses(fitted), labels[fitted])
    verdicts = [
        _judge(witnesses(rows), labels[rows], trust, noise)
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
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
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


def _fit_trust(witnesses: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """The witnesses' weights and the rate of wrong labels that best explain the labels given."""
    rows, others = np.arange(len(labels)), witnesses.shape[1] - 1

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        trust, noise = parameters[:-1], parameters[-1]
        belief = softmax(witnesses @ trust, axis=1)
        own = belief[rows, labels]
        chance = (1 - noise) * own + noise * (1 - own) / others
        own_slope = own[:, None] * (witnesses[rows, labels] - np.einsum("rc,rcw->rw", belief, witnesses))
        slopes = np.column_stack([(1 - noise - noise / others) * own_slope, (1 - own) / others - own])
        return -np.log(chance).mean(), -(slopes / chance[:, None]).mean(0)

    fit = minimize(cost, [1.0, 0.2, 1.0, 0.05], jac=True, bounds=[(0, 4), (0, 2), (0, 8), (1e-4, 0.3)])
    return fit.x[:-1], float(fit.x[-1])


def _judge(witnesses: np.ndarray, labels: np.ndarray, trust: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """The chance that each label is wrong, and the likeliest class."""
    rows, others = np.arange(len(labels)), witnesses.shape[1] - 1
    belief = softmax(witnesses @ trust, axis=1)
    own, flipped = belief[rows, labels], noise * (1 - belief[rows, labels]) / others
    wrong = flipped / (flipped + (1 - noise) * own)
    # No witness convicts alone: two must prefer the very class that is suggested.
    suggested = belief.argmax(1)
    agreeing = (witnesses[rows, suggested] > witnesses[rows, labels]).sum(1)
    return np.where(agreeing >= 2, wrong, 0), suggested

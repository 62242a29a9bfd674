"""How likely each label is to be wrong, from three witnesses with different weaknesses.

The zero-shot classifier never sees the labels. The probe learns them, but not the row's own. The neighbours come
from other domains, so neither a domain's style nor its habits of labelling sway them. How far to trust each is
fitted on the dataset itself, so a witness that cannot tell the classes apart has no say.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import softmax

from dgsplits._utils.workers import progress
from dgsplits.splits.witnesses import Witnesses, find_neighbor_labels, fit_probes, row_chunks

SETTINGS = {
    "folds": 5,
    "probe_c": 30.0,
    "probe_least_gain": 0.01,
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
_ROUNDS = 6
_FLOAT32_GAIN = 1e-7  # a smaller gain in likelihood is lost in rounding
_MAX_FIT_VALUES = 5_000_000


def weigh_evidence(
    table: pl.DataFrame, images: np.ndarray, labels: np.ndarray, scaled_texts: np.ndarray, classes: Sequence[str]
) -> pl.DataFrame:
    """`images` are embeddings of any length and precision, and `unit(images) @ scaled_texts.T` the zero-shot logits."""
    # The digest is a fixed random number that byte-identical files share, so a copy never vouches for itself.
    hashes = table["sha256"].str.head(15).str.to_integer(base=16).to_numpy()
    domains = table["domain"].rank("dense").to_numpy()
    reference = np.argsort(hashes, kind="stable")[: int(SETTINGS["max_reference_rows"])]
    folds = hashes % int(SETTINGS["folds"])
    probes = fit_probes(images, labels, folds, reference, SETTINGS["probe_c"], SETTINGS["probe_least_gain"])
    neighbor_labels = find_neighbor_labels(images, labels, domains, hashes, reference, int(SETTINGS["neighbors"]))
    witnesses = Witnesses(images, scaled_texts, folds, probes, neighbor_labels)

    fitted = reference[: _MAX_FIT_VALUES // len(classes)]
    fitted_opinions = np.concatenate([witnesses.opinions(rows) for rows in row_chunks(fitted)])
    trust, confusion = _fit_noise(fitted_opinions, labels[fitted])
    wrong = np.zeros(len(labels))
    suggested = np.zeros(len(labels), int)
    on_own_label = np.zeros((len(labels), len(trust)), np.float32)
    with progress("Checking labels: verdicts", len(labels)) as bar:
        for rows in row_chunks(np.arange(len(labels))):
            opinions = witnesses.opinions(rows)
            wrong[rows], suggested[rows] = _judge(opinions, labels[rows], trust, confusion)
            on_own_label[rows] = opinions[np.arange(len(rows)), labels[rows]]
            bar.update(len(rows))
    # People err most on unclear images, where the fit takes an error for the witnesses' own doubt and finds too few.
    wrong = _divide_odds(wrong, _clear_share(_logits(fitted_opinions, trust)))
    # The probe and the neighbours lean to large classes, so a move to a larger one needs more evidence.
    class_rows = np.bincount(labels, minlength=len(classes))
    wrong = _divide_odds(wrong, np.maximum(class_rows[suggested] / class_rows[labels], 1))
    # A probe that has hardly seen a class votes against it whatever the image shows.
    wrong[class_rows[labels] < SETTINGS["least_class_rows"]] = 0
    log_probe, _, votes = on_own_label.T
    return pl.DataFrame(
        {
            "probe_probability": np.exp(log_probe),
            "neighbor_agreement": votes,
            "wrong_label_probability": wrong.astype(np.float32),
            "suggested_label": pl.Series(list(classes)).gather(suggested),
        }
    )


def _fit_noise(opinions: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By expectation-maximisation: the witnesses' weights, and how often each true class (row) gets each label."""
    trust = np.array(_FIRST_TRUST)
    confusion = _even_confusion(_FIRST_NOISE, class_count=opinions.shape[1])
    confusion = _next_confusion(opinions, labels, trust, confusion)
    for _ in range(_ROUNDS - 1):
        trust = _next_trust(opinions, labels, trust, confusion)
        confusion = _next_confusion(opinions, labels, trust, confusion)
    return trust, confusion


def _next_trust(opinions: np.ndarray, labels: np.ndarray, trust: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    label_chances = confusion.T[labels].astype(np.float32)

    def cost_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        belief = softmax(_logits(opinions, weights), axis=1)
        joint = belief * label_chances
        likelihood = joint.sum(1, keepdims=True)
        gradient = np.tensordot(belief - joint / likelihood, opinions, axes=2) / len(labels)
        return -np.log(likelihood).mean(dtype=float), gradient

    return minimize(cost_and_gradient, trust, jac=True, bounds=_TRUST_BOUNDS, options={"ftol": _FLOAT32_GAIN}).x


def _next_confusion(opinions: np.ndarray, labels: np.ndarray, trust: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    """One rate for all classes would mistake a systematic error for a doubtful classifier, so it is only the prior."""
    class_count = len(confusion)
    counts = _posterior(opinions, labels, trust, confusion).T @ np.eye(class_count)[labels]
    noise = np.clip(1 - counts.trace() / len(labels), *_NOISE_BOUNDS)
    counts += SETTINGS["even_noise_rows"] * _even_confusion(noise, class_count)
    return counts / counts.sum(1, keepdims=True)


def _even_confusion(noise: float, class_count: int) -> np.ndarray:
    return np.where(np.eye(class_count), 1 - noise, noise / (class_count - 1))


def _logits(opinions: np.ndarray, trust: np.ndarray) -> np.ndarray:
    return np.tensordot(opinions, trust.astype(opinions.dtype), axes=1)


def _posterior(opinions: np.ndarray, labels: np.ndarray, trust: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    return softmax(_logits(opinions, trust) + np.log(confusion).T[labels], axis=1)


def _judge(
    opinions: np.ndarray, labels: np.ndarray, trust: np.ndarray, confusion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chance that each label is wrong, and the class that the witnesses favour."""
    rows = np.arange(len(labels))
    suggested = _logits(opinions, trust).argmax(1)
    wrong = 1 - _posterior(opinions, labels, trust, confusion)[rows, labels]
    leads = opinions[rows, suggested] - opinions[rows, labels]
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

"""Multinomial logistic regression that stays quick with hundreds of classes.

The objective is that of scikit-learn's `LogisticRegression`, whose solver takes about a hundred steps on embeddings,
since their variance differs by orders of magnitude between directions. Here L-BFGS moves in coordinates in which the
curvature is about the same in every direction, and takes about a dozen.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

_CHUNK_ROWS = 1024
_MOST_STEPS = 200
_LEAST_LOGIT = -60  # lower ones give subnormal floats, which are slow
# These three are guesses at the solution. They change how soon it is reached, and not where it lies.
_CURVATURE_PER_ROW = 0.25
_FIRST_CONFIDENCE = 0.05
_FIRST_STEP = 0.3


@dataclass(frozen=True)
class Probe:
    classes: np.ndarray  # the labels that it saw
    weights: np.ndarray  # features by classes
    biases: np.ndarray

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        """A column for each of `classes`."""
        logits = images @ self.weights + self.biases
        logits -= logits.max(1, keepdims=True)
        odds = np.exp(logits.clip(_LEAST_LOGIT))
        return odds / odds.sum(1, keepdims=True)


def fit_probe(images: np.ndarray, labels: np.ndarray, c: float, least_gain: float) -> Probe:
    """Minimise the summed cross-entropy plus |weights|² / 2c, until a step gains under `least_gain` for each class."""
    classes, places = np.unique(labels, return_inverse=True)
    if len(classes) == 2:
        c /= 2  # the usual binary form has one weight vector, which is the difference of our two
    coordinates = _Coordinates(images, places, classes, c)

    def cost_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        cost, by_weights, by_biases = _objective(coordinates.probe_at(point), images, places, c)
        return cost / len(labels), coordinates.gradient(by_weights, by_biases) / len(labels)

    options = {"maxiter": _MOST_STEPS, "ftol": least_gain * len(classes) / len(labels), "gtol": 1e-8}
    found = minimize(cost_and_gradient, coordinates.start, jac=True, method="L-BFGS-B", options=options)
    return coordinates.probe_at(found.x)


def _objective(probe: Probe, images: np.ndarray, places: np.ndarray, c: float) -> tuple[float, np.ndarray, np.ndarray]:
    """The cost, and its gradients by the weights and by the biases."""
    cost = np.square(probe.weights).sum(dtype=float) / (2 * c)
    by_weights = probe.weights / c
    by_biases = np.zeros_like(probe.biases)
    for start in range(0, len(images), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        errors = probe.probabilities(images[rows])
        own = np.arange(len(errors)), places[rows]
        cost -= np.log(errors[own]).sum(dtype=float)
        errors[own] -= 1
        by_weights += images[rows].T @ errors
        by_biases += errors.sum(0)
    return float(cost), by_weights, by_biases


class _Coordinates:
    """A point has a column for each class: its weights along the principal axes of the rows, and then its bias."""

    def __init__(self, images: np.ndarray, places: np.ndarray, classes: np.ndarray, c: float) -> None:
        self.classes = classes
        counts = np.bincount(places).astype(np.float32)
        membership = csr_array((1 / counts[places], (places, np.arange(len(places)))))
        means = (membership @ images).T
        within_classes = (images.T @ images - (means * counts) @ means.T) / len(images)
        variances, self.axes = np.linalg.eigh(within_classes)
        curvatures = _CURVATURE_PER_ROW * np.outer(variances.clip(0), counts) + 1 / c
        # L-BFGS first tries a step of length 1.
        step = _FIRST_STEP * len(images) ** 0.5
        self.weight_scales = step / np.sqrt(curvatures)
        self.bias_scales = step / np.sqrt(_CURVATURE_PER_ROW * counts)
        # A bias is the logit halfway to its class's mean, near the boundary, where it depends least on the weights.
        overall_mean = images.mean(0)[:, None]
        self.pivots = (means + overall_mean) / 2
        self.log_counts = np.log(counts)
        # The search starts from a timid linear discriminant.
        discriminant = _FIRST_CONFIDENCE * counts * (self.axes.T @ (means - overall_mean)) / curvatures
        self.start = np.vstack([discriminant / self.weight_scales, np.zeros(len(classes))]).ravel()

    def probe_at(self, point: np.ndarray) -> Probe:
        columns = point.astype(np.float32).reshape(-1, len(self.classes))
        weights = self.axes @ (self.weight_scales * columns[:-1])
        biases = self.log_counts + self.bias_scales * columns[-1] - (weights * self.pivots).sum(0)
        return Probe(self.classes, weights, biases)

    def gradient(self, by_weights: np.ndarray, by_biases: np.ndarray) -> np.ndarray:
        along_axes = self.axes.T @ (by_weights - self.pivots * by_biases)
        return np.vstack([self.weight_scales * along_axes, self.bias_scales * by_biases]).ravel()

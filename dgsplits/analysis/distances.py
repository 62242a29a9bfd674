"""Distances between two sets of feature vectors."""

import numpy as np
from scipy.spatial.distance import pdist

from dgsplits.errors import DgsplitsError

# MMD is quadratic in the rows, so larger sets are thinned to this many.
MMD_ROWS = 2000


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The Frechet distance between Gaussians fitted to two sets of vectors.

    Args:
        first: A matrix with a row for each of two or more vectors.
        second: Another, of the same width.

    Returns:
        The square-rooted form. The usual FID is its square.

    Example:
        >>> dgsplits.analysis.frechet_distance(photo_features, sketch_features)
    """
    return Gaussian(first).distance_to(Gaussian(second))


def mmd(first: np.ndarray, second: np.ndarray, bandwidth: float | None = None) -> float:
    """The squared maximum mean discrepancy under a Gaussian kernel, on up to 2,000 rows a side.

    Args:
        first: A matrix with a row for each of two or more vectors.
        second: Another, of the same width.
        bandwidth: The kernel's. By default, the median distance between rows; give one to compare several pairs.

    Returns:
        The unbiased estimate, which can fall just below 0.

    Example:
        >>> dgsplits.analysis.mmd(photo_features, sketch_features, bandwidth=1.0)
    """
    a = _checked(thin(first))
    b = _checked(thin(second))
    bandwidth = bandwidth or median_distance(np.concatenate([a, b]))
    return KernelSample(a, bandwidth).mmd_to(KernelSample(b, bandwidth))


class Gaussian:
    """One set's part of the Frechet distance, worked out once for all the pairs that it is in."""

    def __init__(self, rows: np.ndarray) -> None:
        rows = _checked(rows)
        self.mean = rows.mean(0)
        self.root = np.asarray(np.linalg.qr(rows - self.mean, mode="r")) / np.sqrt(len(rows) - 1)
        self.variance = np.square(self.root).sum()

    def distance_to(self, other: "Gaussian") -> float:
        # With C = R'R, the trace of (C1 C2)^(1/2) is the sum of the singular values of R1 R2'. That needs no matrix
        # square root, so it stays exact with fewer rows than dimensions.
        shared = np.linalg.svd(self.root @ other.root.T, compute_uv=False).sum()
        squared = np.square(self.mean - other.mean).sum() + self.variance + other.variance - 2 * shared
        return float(np.sqrt(max(squared, 0)))


class KernelSample:
    """One set's part of the MMD, worked out once for all the pairs that it is in."""

    def __init__(self, rows: np.ndarray, bandwidth: float) -> None:
        self.rows = thin(rows)  # in the precision given, since hundreds of sets may be held at once
        self.gamma = 1 / (2 * bandwidth**2)
        self.squared_lengths = np.square(_checked(self.rows)).sum(1)
        count = len(self.rows)
        self.within = (self._kernel(self).sum() - count) / (count * (count - 1))

    def mmd_to(self, other: "KernelSample") -> float:
        return float(self.within + other.within - 2 * self._kernel(other).mean())

    def _kernel(self, other: "KernelSample") -> np.ndarray:
        products = _checked(self.rows) @ _checked(other.rows).T
        squared_distances = self.squared_lengths[:, None] + other.squared_lengths - 2 * products
        if other is self:
            np.fill_diagonal(squared_distances, 0)
        return np.exp(-self.gamma * squared_distances.clip(0))


def median_distance(rows: np.ndarray) -> float:
    return float(np.median(pdist(thin(rows, 1000)))) or 1.0


def thin(rows: np.ndarray, most: int = MMD_ROWS) -> np.ndarray:
    return rows if len(rows) <= most else rows[np.random.default_rng(0).choice(len(rows), most, replace=False)]


def _checked(rows: np.ndarray) -> np.ndarray:
    rows = np.asarray(rows, np.float64)
    if rows.ndim != 2 or len(rows) < 2:
        raise DgsplitsError("A distance needs at least two feature vectors on each side.")
    return rows

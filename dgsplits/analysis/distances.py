"""Distances between two sets of feature vectors."""

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import rbf_kernel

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
    a = _checked(first)
    b = _checked(second)
    # With C = R'R, the trace of (C1 C2)^(1/2) is the sum of the singular values of R1 R2'. That needs no matrix
    # square root, so it stays exact with fewer rows than dimensions.
    root_a = _covariance_root(a)
    root_b = _covariance_root(b)
    shared = np.linalg.svd(root_a @ root_b.T, compute_uv=False).sum()
    squared = np.square(a.mean(0) - b.mean(0)).sum() + np.square(root_a).sum() + np.square(root_b).sum() - 2 * shared
    return float(np.sqrt(max(squared, 0)))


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
    gamma = 1 / (2 * bandwidth**2)
    within = [(rbf_kernel(rows, gamma=gamma).sum() - len(rows)) / (len(rows) * (len(rows) - 1)) for rows in (a, b)]
    return float(sum(within) - 2 * rbf_kernel(a, b, gamma=gamma).mean())


def _covariance_root(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(rows - rows.mean(0), mode="r")) / np.sqrt(len(rows) - 1)


def median_distance(rows: np.ndarray) -> float:
    return float(np.median(pdist(thin(rows, 1000)))) or 1.0


def thin(rows: np.ndarray, most: int = MMD_ROWS) -> np.ndarray:
    return rows if len(rows) <= most else rows[np.random.default_rng(0).choice(len(rows), most, replace=False)]


def _checked(rows: np.ndarray) -> np.ndarray:
    rows = np.asarray(rows, np.float64)
    if rows.ndim != 2 or len(rows) < 2:
        raise DgsplitsError("A distance needs at least two feature vectors on each side.")
    return rows

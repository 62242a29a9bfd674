"""Embeddings of any number of rows, classes and domains, with the mean and the covariance of SigLIP's on PACS.

A solver is much quicker on noise that is the same in every direction than on real embeddings, whose is not.
"""

from dataclasses import dataclass

import numpy as np

import dgsplits
from dgsplits._utils.vectors import unit

_CLASSES_IN_A_FAMILY = 5
_CHUNK_ROWS = 8192


@dataclass(frozen=True)
class Generated:
    images: np.ndarray
    labels: np.ndarray
    domains: np.ndarray
    texts: np.ndarray


def generate(row_count, class_count, domain_count, dtype=np.float32, seed=0):
    """Classes come in families that look alike and in uneven sizes, and some images hardly show their class."""
    generator = np.random.default_rng(seed)
    real = unit(dgsplits.Release("pacs-siglip").embeddings())
    variances, directions = np.linalg.eigh(np.cov(real.T))
    root = (directions * np.sqrt(variances.clip(0))).T.astype(np.float32)

    def draw(count):
        return generator.standard_normal((count, len(root)), np.float32)

    meanings = draw(class_count)[np.arange(class_count) // _CLASSES_IN_A_FAMILY] + draw(class_count)
    centres = 0.55 * meanings @ root
    texts = unit((meanings + 2 * draw(class_count)) @ directions.T)
    styles = real.mean(0) + 0.4 * draw(domain_count) @ root
    sizes = generator.lognormal(0, 0.4, class_count)
    labels = generator.choice(class_count, row_count, p=sizes / sizes.sum())
    domains = np.arange(row_count) % domain_count
    images = np.empty((row_count, len(root)), dtype)
    for start in range(0, row_count, _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        clarity = generator.uniform(0.2, 1.4, (len(labels[rows]), 1)).astype(np.float32)
        noise = 0.7 * draw(len(clarity)) @ root
        images[rows] = unit(styles[domains[rows]] + clarity * centres[labels[rows]] + noise)
    return Generated(images, labels, domains, texts)

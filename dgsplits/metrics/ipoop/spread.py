"""The variance of a number, or of a difference, over test images and training seeds.

Seeds and images are crossed: each seed answers the same images. The variance is that between the seeds of each method,
plus that between images, less the luck of one seed on one image, which both of those hold. Where images come in
groups, such as a patient's, the groups are what is independent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit


class Spread(NamedTuple):
    variance: float
    freedom: float  # its degrees of freedom

    @property
    def quantile(self) -> float:
        """How many standard errors a 95% interval reaches."""
        return float(stdtrit(self.freedom, 0.975)) if self.freedom else np.inf

    @property
    def margin(self) -> float:
        return self.quantile * self.variance**0.5 if self.variance else 0.0

    def chance_of(self, value: float) -> float:
        """Of a value at least this far from 0, if 0 were the truth."""
        return float(2 * stdtr(self.freedom, -abs(value) / self.variance**0.5)) if self.freedom else 1.0


def total(parts: Sequence[Spread]) -> Spread:
    """With Satterthwaite's degrees of freedom."""
    parts = [part for part in parts if part.variance]
    variance = sum(part.variance for part in parts)
    if not all(part.freedom for part in parts):  # a single group or image
        return Spread(variance, 0)
    inverse = sum((part.variance / variance) ** 2 / part.freedom for part in parts)
    return Spread(variance, 1 / inverse if inverse else np.inf)


@dataclass(frozen=True)
class Sampling:
    """How the choice of test images moves a number."""

    variance: float
    freedom: float
    inflation: float  # the variance, over what it would be if the images were independent
    unit_weight: float  # how far one independent image could move the number

    @classmethod
    def of(cls, shift: np.ndarray, weight: np.ndarray, leverage: np.ndarray, group: np.ndarray | None) -> "Sampling":
        independent = float((shift**2).sum())
        inflation = 1.0 if group is None else _inflation(shift, weight, group)
        heavy_weight = float(np.sqrt((weight**4).sum() / (weight**2).sum()))
        freedom = _freedom(np.abs(weight), leverage, group)
        return cls(inflation * independent, freedom, inflation, inflation * heavy_weight)


def _inflation(shift: np.ndarray, weight: np.ndarray, group: np.ndarray) -> float:
    """The design effect. With few errors to show it, it nears that of groups that are wholly right or wrong."""
    highest = (by_group(weight, group) ** 2).sum() / (weight**2).sum()
    squares = np.where(np.abs(shift) > 1e-9 * np.abs(weight), shift, 0) ** 2  # what is only rounding is no evidence
    if not squares.any():
        return max(1.0, float(highest))
    observed = (by_group(shift, group) ** 2).sum() / squares.sum()
    evidence = effective_count(squares)
    return max(1.0, float((evidence * observed + highest) / (evidence + 1)))


def _freedom(weight: np.ndarray, leverage: np.ndarray, group: np.ndarray | None) -> float:
    """The number of groups less that of the strata, where they weigh the same. A few heavy groups make it lower."""
    if leverage.max() >= 1:
        return 0
    squares = by_group(weight, group) ** 2
    corrected = by_group(weight, group) ** 3 * by_group(weight / (1 - leverage), group)
    return max(1.0, float(squares.sum() ** 2 / corrected.sum()))


def over_seeds(sampling: Spread, between_seeds: Sequence[Spread], luck: float, imagined: float) -> Spread:
    """`imagined` is the variance of answers that could have gone otherwise, where the sample shows few or none."""
    if not sampling.freedom:
        return Spread(sampling.variance + imagined, 0)
    unseen = Spread(imagined, np.inf)
    shared_by_seeds = Spread(max(0.0, sampling.variance - luck), sampling.freedom)
    # A few seeds can tie by chance, which would close the interval. A higher floor makes it needlessly wide.
    floor = total([Spread(sampling.variance / 2, sampling.freedom), unseen])
    return max(total([*between_seeds, shared_by_seeds, unseen]), floor, key=lambda spread: spread.margin)


def by_group(values: np.ndarray, group: np.ndarray | None) -> np.ndarray:
    return values if group is None else np.bincount(group, values)


def effective_count(weights: np.ndarray) -> float:
    """How many equal weights these are worth."""
    return float(weights.sum() ** 2 / (weights**2).sum())

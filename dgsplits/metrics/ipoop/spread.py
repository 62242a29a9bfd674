"""The variance of a number, or of a difference, over test images and training seeds.

Seeds and images are crossed: each seed answers the same images. The variance is that between the seeds of each method,
plus that between images, less the luck of one seed on one image, which both of those hold. Where images come in
groups, such as a patient's, the groups are what is independent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit

LEVEL = 0.05
_LEAST_CHANCE = 1e-30


class Spread(NamedTuple):
    variance: float
    freedom: float  # its degrees of freedom

    @property
    def quantile(self) -> float:
        """How many standard errors a 95% interval reaches."""
        return self._quantile_at(LEVEL)

    def margin(self, level: float = LEVEL) -> float:
        return self._quantile_at(level) * self.variance**0.5 if self.variance else 0.0

    def _quantile_at(self, level: float) -> float:
        return -float(stdtrit(self.freedom, level / 2)) if self.freedom else np.inf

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
class Uncertainty:
    """All that moves a number. Each source keeps its own degrees of freedom, and their margins add as squares.

    Satterthwaite's rule would weigh the sources by their observed variances. Seeds that agree by chance would then
    both shrink the variance and pass for well measured, which ruins the far tail that Holm's correction relies on.
    """

    sources: tuple[Spread, ...]
    floors: tuple[Spread, ...]  # the margin is never under that of any of these, at any level

    @property
    def overall(self) -> Spread:
        """As one variance, for weighing it among others."""
        return max(total(self.sources), *self.floors, key=Spread.margin)

    def margin(self, level: float = LEVEL) -> float:
        return max(self._joint_margin(level), *(floor.margin(level) for floor in self.floors))

    def chance_of(self, value: float) -> float:
        """The level at which the interval just reaches 0."""
        of_floors = [floor.chance_of(value) for floor in self.floors]
        least = max(_LEAST_CHANCE, *of_floors)
        if np.isclose(least, 1) or self._joint_margin(least) <= abs(value):
            return least
        if np.isinf(self._joint_margin(LEVEL)):
            return 1.0
        return float(np.exp(brentq(lambda log: self._joint_margin(np.exp(log)) - abs(value), np.log(least), 0)))

    def _joint_margin(self, level: float) -> float:
        return hypot(*(source.margin(level) for source in self.sources))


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


def over_seeds(sampling: Spread, between_seeds: Sequence[Spread], luck: float, imagined: float) -> Uncertainty:
    """`imagined` is the variance of answers that could have gone otherwise, where the sample shows few or none."""
    if not sampling.freedom:
        unknown = Spread(sampling.variance + imagined, 0)
        return Uncertainty((unknown,), (unknown,))
    unseen = Spread(imagined, np.inf)
    shared_by_seeds = Spread(max(0.0, sampling.variance - luck), sampling.freedom)
    # A few seeds can tie by chance, which would close the interval. A higher floor makes it needlessly wide.
    floor = total([Spread(sampling.variance / 2, sampling.freedom), unseen])
    return Uncertainty((_of_seeds(between_seeds), total([shared_by_seeds, unseen])), (floor,))


def _of_seeds(sides: Sequence[Spread]) -> Spread:
    """Welch's, but one method's many seeds cannot vouch for the other's few, which may agree by chance."""
    welch = total(sides)
    fewest = min((side.freedom for side in sides), default=np.inf)
    return Spread(welch.variance, min(welch.freedom, 2 * fewest))


def by_group(values: np.ndarray, group: np.ndarray | None) -> np.ndarray:
    return values if group is None else np.bincount(group, values)


def effective_count(weights: np.ndarray) -> float:
    """How many equal weights these are worth."""
    return float(weights.sum() ** 2 / (weights**2).sum())

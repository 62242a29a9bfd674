"""The difference between two methods, with an interval that covers training seeds as well as test images.

Seeds and images are crossed: each seed answers the same images. The variance of the difference is that between the
seeds of each method, plus that between images, less the luck of one seed on one image, which both of those hold.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit


@dataclass(frozen=True)
class Answers:
    """One method's runs on one target."""

    seeds: tuple[int, ...]
    correct: np.ndarray  # seeds by images: 1, 0, or NaN for an image that the run was not tested on


@dataclass(frozen=True)
class Difference:
    a: float
    b: float
    interval: list[float]

    @property
    def excludes_zero(self) -> bool:
        return self.interval[0] > 0 or self.interval[1] < 0


@dataclass(frozen=True)
class _Variance:
    value: float
    degrees_of_freedom: int


@dataclass(frozen=True)
class _Method:
    accuracy: float
    influence: list[np.ndarray]  # for each target, how far each image moves the accuracy
    between_seeds: list[_Variance]
    luck: float


def difference_over_seeds(a: Sequence[Answers], b: Sequence[Answers]) -> Difference:
    """A and B list the same targets, with the same images, in the same order. Targets weigh the same.

    The interval is a 95% t interval, with Satterthwaite's degrees of freedom. A method that has one seed on a target
    adds no variance between seeds there, so the caller must say that it is left out.
    """
    first = _summarize(a)
    second = _summarize(b)
    influences = [own - other for own, other in zip(first.influence, second.influence, strict=True)]
    between_images = sum(len(own) * own.var(ddof=1) for own in influences if len(own) > 1)
    image_freedom = max(1, sum(len(own) - 1 for own in influences))
    shared_by_seeds = _Variance(max(0.0, between_images - first.luck - second.luck), image_freedom)
    margin = _margin([*first.between_seeds, *second.between_seeds, shared_by_seeds])
    # A few seeds can tie by chance, which would close the interval. A higher floor makes it needlessly wide.
    margin = max(margin, _margin([_Variance(between_images / 2, image_freedom)]))
    difference = first.accuracy - second.accuracy
    return Difference(first.accuracy, second.accuracy, [max(difference - margin, -1.0), min(difference + margin, 1.0)])


def _summarize(targets: Sequence[Answers]) -> _Method:
    # A seed's runs on different targets may share their luck, so together they count as one repeat.
    totals: dict[tuple[int, ...], np.ndarray] = defaultdict(lambda: np.zeros(1))
    influence = []
    luck = 0.0
    for target in targets:
        accuracies = np.nanmean(target.correct, axis=1, keepdims=True)
        tested = np.isfinite(target.correct).sum(1, keepdims=True)
        deviations = np.nan_to_num(target.correct - accuracies) / tested / len(targets)
        totals[target.seeds] = totals[target.seeds] + accuracies.ravel() / len(targets)
        influence.append(deviations.mean(0))
        if len(target.seeds) > 1:
            luck += deviations.var(0, ddof=1).sum() / len(target.seeds)
    between_seeds = [_Variance(own.var(ddof=1) / len(own), len(own) - 1) for own in totals.values() if len(own) > 1]
    accuracy = float(sum(own.mean() for own in totals.values()))
    return _Method(accuracy, influence, between_seeds, luck)


def _margin(parts: list[_Variance]) -> float:
    total = sum(part.value for part in parts)
    if not total:
        return 0.0
    freedom = 1 / sum((part.value / total) ** 2 / part.degrees_of_freedom for part in parts)
    return float(stdtrit(freedom, 0.975) * np.sqrt(total))

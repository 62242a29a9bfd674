"""A method's number with its 95% interval, and the difference between two methods' numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .answers import Answers
from .confidence import REACH, ece_bias
from .counts import GAPS, LOSSES
from .influence import Influence, Term, influence_on
from .means import Mean
from .spread import Sampling, Spread, Uncertainty, by_group, effective_count, over_seeds

FEW_GROUPS = 20
_NORMAL = Spread(1, np.inf)


@dataclass(frozen=True)
class Estimate:
    value: float
    mean: Mean
    metric: str
    influences: list[Influence]  # one for each seed that counts
    group: np.ndarray | None
    domains_left_out: list[str]
    classes_left_out: list[str]
    bias: float = 0.0  # how much of the value may be owed to noise alone, as part of an ECE is

    @property
    def is_rate(self) -> bool:
        """Whether it is a share of right answers."""
        return self.metric not in (*GAPS, *LOSSES)

    @property
    def limits(self) -> tuple[float, float]:
        return (-1 if self.metric in GAPS else 0, np.inf if self.metric == "nll" else 1)

    @property
    def weight(self) -> np.ndarray:
        return np.mean([influence.weight for influence in self.influences], 0)

    def support(self) -> dict[str, Any]:
        """What the number rests on."""
        return {
            "rows": int(np.count_nonzero(self.weight)),
            "groups": None if self.group is None else int(np.count_nonzero(by_group(np.abs(self.weight), self.group))),
            "small": self.mean.is_small,
            "domains_left_out": self.domains_left_out,
            "classes_left_out": self.classes_left_out,
        }

    def interval(self) -> list[float]:
        """Over the test images and, where there are several, over the seeds.

        That of a rate is Wilson's, for the number of independent images that would give the same variance.
        """
        sampling = _sampling([self])
        if not self.is_rate:
            margin = _spread([self], sampling).margin()
            # A loss comes mostly from a few rows, so a sample that is short of them looks both low and steady.
            unseen = REACH.get(self.metric, 0) * sampling.unit_weight
            return np.clip([self.value - margin - self.bias, self.value + margin + unseen], *self.limits).tolist()
        # The variance of independent right-or-wrong answers follows from their rate, so it costs no freedom.
        freedom = np.inf if self.group is None else sampling.freedom
        imagined = sampling.unit_weight**2
        spread = over_seeds(Spread(sampling.variance, freedom), _between_seeds([self]), _luck([self]), imagined)
        rows = effective_count(self.weight)
        one_answer = self.value * (1 - self.value) * rows / max(rows - 1, 1)
        variance = spread.overall.variance
        return wilson(self.value, (one_answer + sampling.unit_weight) / variance, spread.margin() / variance**0.5)


@dataclass(frozen=True)
class Difference:
    a: Estimate
    b: Estimate
    spread: Uncertainty

    @property
    def value(self) -> float:
        return self.a.value - self.b.value

    @property
    def p_value(self) -> float:
        """Two-sided. It is under 0.05 just where the interval leaves out 0."""
        higher = self.a if self.value > 0 else self.b
        return self.spread.chance_of(max(abs(self.value) - higher.bias, 0))

    def interval(self) -> list[float]:
        margin = self.spread.margin()
        lowest, highest = self.a.limits
        ends = [self.value - margin - self.a.bias, self.value + margin + self.b.bias]
        return np.clip(ends, lowest - highest, highest - lowest).tolist()


def estimate(answers: Answers, metric: str = "accuracy", part: str = "all") -> Estimate | None:
    """None where there are no such rows, or no seed that counts."""
    if (metric, part) not in answers.estimates:
        answers.estimates[metric, part] = _estimate(answers, metric, part)
    return answers.estimates[metric, part]


def _estimate(answers: Answers, metric: str, part: str) -> Estimate | None:
    mean = answers.mean(metric, part)
    if mean.value is None:
        return None
    influences = [influence_on(answers, seed, metric, part, mean.places) for seed in mean.by_seed]
    left_out = [answers.images.domain_names[place] for place in mean.empty_places]
    classes = answers.classes_left_out(metric, part)
    bias = _ece_bias(answers, part, mean) if metric == "ece" else 0.0
    return Estimate(mean.value, mean, metric, influences, answers.images.group, left_out, classes, bias)


def _ece_bias(answers: Answers, part: str, mean: Mean) -> float:
    group = answers.images.group
    each = [
        ece_bias(answers.guesses(seed, "ece", rows), None if group is None else group[rows])
        for seed in mean.by_seed
        for place, rows in answers.rows_by_place(seed, part).items()
        if place in mean.places
    ]
    return float(np.mean(each))


def difference(a: Estimate, b: Estimate) -> Difference:
    """A minus B, which must be of the same images in the same order. What they agree on adds no width.

    A method that has one seed adds no variance between seeds, so the caller must say that it is left out.
    """
    return Difference(a, b, _spread([a, b], _sampling([a, b])))


def weighted_rate_interval(values: np.ndarray, weights: np.ndarray, group: np.ndarray | None) -> list[float]:
    """Of the weighted mean of some images' shares of right answers, over the images alone."""
    rows = np.arange(len(values))
    term = Term(rows, values, weights / weights.sum(), np.zeros_like(rows))
    influence = Influence.of([term], len(rows), group)
    sampling = Sampling.of(influence.shift, influence.weight, influence.leverage, group)
    spread = _NORMAL if group is None else Spread(sampling.variance, sampling.freedom)
    return wilson(float(values @ term.weights), effective_count(weights) / sampling.inflation, spread.quantile)


def wilson(rate: Any, count: Any, quantile: float = _NORMAL.quantile) -> list[Any]:
    """Wilson's interval, which stays open at rates of 0 and 1. It takes arrays too, and `count` need not be whole."""
    if np.isinf(quantile):
        return [0.0, 1.0]
    pull = quantile**2 / count
    centre = (rate + pull / 2) / (1 + pull)
    half = np.sqrt(pull * np.maximum(rate * (1 - rate), 0) + pull**2 / 4) / (1 + pull)
    return [np.clip(centre - half, 0, rate).round(12).tolist(), np.clip(centre + half, rate, 1).round(12).tolist()]


def _sampling(sides: Sequence[Estimate]) -> Sampling:
    """Of the first side, minus the second if there is one."""
    shifts = [np.mean([influence.shift for influence in side.influences], 0) for side in sides]
    first, last = sides[0].weight, sides[-1].weight
    weight = np.where(np.abs(first) >= np.abs(last), first, last)
    leverage = np.max([influence.leverage for side in sides for influence in side.influences], 0)
    return Sampling.of(shifts[0] - sum(shifts[1:]), weight, leverage, sides[0].group)


def _spread(sides: Sequence[Estimate], sampling: Sampling) -> Uncertainty:
    # Two imagined images that lie a whole 1 from the mean keep the interval open where nearly all answers are alike.
    imagined = 2 * (REACH.get(sides[0].metric, 1) * sampling.unit_weight) ** 2
    return over_seeds(Spread(sampling.variance, sampling.freedom), _between_seeds(sides), _luck(sides), imagined)


def _between_seeds(sides: Sequence[Estimate]) -> list[Spread]:
    """A seed's runs on different targets may share their luck, so together they count as one repeat."""
    return [Spread((side.mean.standard_error or 0) ** 2, len(side.influences) - 1) for side in sides if _varies(side)]


def _varies(side: Estimate) -> bool:
    """Whether its seeds answer differently, even if their scores tie."""
    first, *others = side.influences
    return bool(side.mean.standard_error) or any((other.shift != first.shift).any() for other in others)


def _luck(sides: Sequence[Estimate]) -> float:
    luck = 0.0
    for side in (side for side in sides if len(side.influences) > 1):
        shifts = np.array([by_group(influence.shift, side.group) for influence in side.influences])
        luck += float(shifts.var(0, ddof=1).sum()) / len(shifts)
    return luck

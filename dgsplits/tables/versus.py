"""One method's results against another's, on the same images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import variance
from typing import Any

import polars as pl

from dgsplits.metrics.caveats import Caveat, Kind, of_estimate
from dgsplits.metrics.ipoop.answers import Answers
from dgsplits.metrics.ipoop.confidence import IF_CALIBRATED
from dgsplits.metrics.ipoop.estimates import Difference, difference, estimate
from dgsplits.metrics.ipoop.means import mean_of_means
from dgsplits.metrics.ipoop.spread import Spread, Uncertainty, total
from dgsplits.metrics.over_datasets import estimate_over
from dgsplits.metrics.rows import paired_answers


@dataclass(frozen=True)
class Pair:
    a: Answers
    b: Answers

    @classmethod
    def of(cls, a: pl.DataFrame, b: pl.DataFrame, protocol: str) -> "Pair":
        return cls(*paired_answers([a, b], protocol))

    def within(self, domain: str) -> "Pair":
        place = self.a.images.domain_names.index(domain)
        return Pair(self.a.within(place), self.b.within(place))

    def of_class(self, name: str) -> "Pair":
        return Pair(self.a.of_class(name), self.b.of_class(name))

    def difference(self, metric: str, part: str) -> Difference | None:
        """None unless both have such rows in the same domains."""
        a = estimate(self.a, metric, part)
        b = estimate(self.b, metric, part)
        if a is None or b is None or a.mean.places != b.mean.places:
            return None
        return difference(a, b)


def difference_over_configs(pairs: Sequence[Pair], metric: str, part: str, are_assignments: bool) -> Difference | None:
    """Datasets are given, but CWDG assignments are a sample, so how the difference varies between them counts too."""
    if len(pairs) == 1:
        return pairs[0].difference(metric, part)
    a = estimate_over([pair.a for pair in pairs], metric, part)
    b = estimate_over([pair.b for pair in pairs], metric, part)
    each = [found for pair in pairs if (found := pair.difference(metric, part))]
    if a is None or b is None or not len(each) == len(a.mean.places) == len(b.mean.places):
        return None
    found = difference(a, b)
    # A few seeds' luck can cancel between configs by chance, which would close the interval.
    overall = [own.spread.overall for own in each]
    if_independent = total([Spread(own.variance / len(each) ** 2, own.freedom) for own in overall])
    sources = found.spread.sources
    if are_assignments and len(each) > 1:
        sources += (Spread(variance(own.value for own in each) / len(each), len(each) - 1),)
    return replace(found, spread=Uncertainty(sources, (*found.spread.floors, if_independent)))


def lone_seeds(found: Difference, are_trained: Sequence[bool]) -> list[bool]:
    """For each side, whether the interval leaves out how its training varies."""
    sides = (found.a, found.b)
    return [is_trained and len(side.mean.values) == 1 for side, is_trained in zip(sides, are_trained, strict=True)]


def difference_caveats(found: Difference, names: Sequence[str], are_trained: Sequence[bool]) -> list[Caveat]:
    lone = tuple(name for name, is_lone in zip(names, lone_seeds(found, are_trained), strict=True) if is_lone)
    one_seed = [Caveat(Kind.ONE_SEED, names=lone)] if lone else []
    return [*one_seed, *of_estimate(found.a), *of_estimate(found.b)]


def if_calibrated(pairs: Sequence[Pair], part: str) -> dict[str, Any]:
    a = mean_of_means({place: pair.a.mean(IF_CALIBRATED, part) for place, pair in enumerate(pairs)})
    b = mean_of_means({place: pair.b.mean(IF_CALIBRATED, part) for place, pair in enumerate(pairs)})
    return {"if_calibrated": {"a": a.value, "b": b.value}}


def as_entry(found: Difference) -> dict[str, Any]:
    sides = {"a": found.a.value, "b": found.b.value, "difference": found.value, "interval": found.interval()}
    return sides | found.a.support() | {"small": found.a.mean.is_small or found.b.mean.is_small}

"""One method's results against another's, on the same images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from dgsplits.metrics.caveats import Caveat, Kind, of_estimate
from dgsplits.metrics.ipoop.answers import Answers
from dgsplits.metrics.ipoop.confidence import IF_CALIBRATED
from dgsplits.metrics.ipoop.estimates import Difference, difference, estimate
from dgsplits.metrics.ipoop.means import mean_of_means
from dgsplits.metrics.ipoop.spread import Spread, Uncertainty, total
from dgsplits.metrics.over_datasets import between_assignments, estimate_over, places_by_dataset, shares
from dgsplits.metrics.rows import ListedImages, paired_answers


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


class Baseline:
    """One side of many pairs. Most rivals have its rows, and then share its list of images and its estimates."""

    def __init__(self, rows: pl.DataFrame, protocol: str) -> None:
        self._rows = rows
        self._protocol = protocol
        self._listed = ListedImages([rows], protocol)
        self._answers = self._listed.answers(rows)

    def pair_with(self, rival: pl.DataFrame) -> Pair:
        if self._listed.is_like_first(rival):
            return Pair(self._listed.answers(rival), self._answers)
        return Pair.of(rival, self._rows, self._protocol)


def difference_over_configs(
    pairs: Sequence[Pair], metric: str, part: str, datasets: Sequence[str] = ()
) -> Difference | None:
    """Pairs that share one of `datasets` are its CWDG assignments, so how their differences vary counts too."""
    if len(pairs) == 1:
        return pairs[0].difference(metric, part)
    a = estimate_over([pair.a for pair in pairs], metric, part, datasets)
    b = estimate_over([pair.b for pair in pairs], metric, part, datasets)
    each = {place: found for place, pair in enumerate(pairs) if (found := pair.difference(metric, part))}
    answered = [pair for pair in pairs if estimate(pair.a, metric, part) or estimate(pair.b, metric, part)]
    if a is None or b is None or len(each) < len(answered):
        return None
    found = difference(a, b)
    share = shares(each, datasets)
    # A few seeds' luck can cancel between configs by chance, which would close the interval.
    overall = {place: own.spread.overall for place, own in each.items()}
    if_independent = total([Spread(own.variance * share[place] ** 2, own.freedom) for place, own in overall.items()])
    values = [[each[place].value for place in own] for own in places_by_dataset(each, datasets)]
    sources = (*found.spread.sources, between_assignments(values))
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

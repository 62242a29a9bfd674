"""From a score for each seed and domain to one number: which domains count, and which seeds."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from .counts import Score

SMALL_CELL = 30


@dataclass(frozen=True)
class Mean:
    by_seed: dict[Any, Score]  # of the seeds that count
    places: list[Any]  # those that count
    empty_places: list[Any]  # tested, but with no such rows
    leaves_out_seeds: bool

    @property
    def values(self) -> list[float]:
        return [score.value for score in self.by_seed.values() if score.value is not None]

    @property
    def value(self) -> float | None:
        return fmean(self.values) if self.values else None

    @property
    def standard_error(self) -> float | None:
        """Over the seeds."""
        values = self.values
        return stdev(values) / len(values) ** 0.5 if len(values) > 1 else None

    @property
    def is_small(self) -> bool:
        return any(0 < score.rows < SMALL_CELL for score in self.by_seed.values())


def average(by_seed: Mapping[Any, Mapping[Any, Score]], places: Collection[Any] | None = None) -> Mean:
    """The mean over `places`, which are by default all that some seed tested, and then over the seeds.

    A place with no such rows in any seed is left out. A seed counts only if it tested every place and has a value in
    all the rest, since its mean would otherwise be over other domains than those of the other seeds.
    """
    if places is None:
        places = sorted({place for own in by_seed.values() for place in own})
    tested = {place: [own[place] for own in by_seed.values() if place in own] for place in places}
    empty = {place for place, found in tested.items() if found and all(score.value is None for score in found)}
    counted = [place for place in places if place not in empty]
    means = {}
    for seed, own in by_seed.items():
        if any(place not in own for place in places):
            continue
        values = [value for place in counted if (value := own[place].value) is not None]
        if len(values) == len(counted):
            fewest_rows = min((own[place].rows for place in counted), default=0)
            means[seed] = Score(fmean(values) if values else None, fewest_rows)
    has_begun = [seed for seed, own in by_seed.items() if any(place in own for place in places)]
    return Mean(means, counted, [place for place in places if place in empty], len(means) < len(has_begun))


def mean_of_means(means: Mapping[Any, Mean]) -> Mean:
    """Such as that over datasets, by the same rule."""
    by_seed: dict[Any, dict[Any, Score]] = {}
    for place, mean in means.items():
        for seed, score in mean.by_seed.items():
            by_seed.setdefault(seed, {})[place] = score
    return average(by_seed, means)

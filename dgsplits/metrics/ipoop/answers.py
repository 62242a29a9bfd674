"""A method's predictions, as numbers. Every figure that dgsplits shows of a method is worked out from these."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .columns import InputError, factorize, places
from .confidence import COLUMN_OF, Guesses, value_of
from .counts import Counts, Score, absent_classes, scores
from .means import Mean, average

UNTESTED = -2  # an image that a seed has no prediction for; -1 is a class that no image has
_SUBSETS = ("ip", "oop", "mislabeled", "ocr", "dropped")


@dataclass(frozen=True)
class Images:
    """The test images, with an entry in each array for each of them."""

    domain_names: list[str]
    classes: list[Any]
    domain: np.ndarray
    label: np.ndarray
    parts: dict[str, np.ndarray]  # whether it is in `ip`, `oop` and `all`
    group: np.ndarray | None
    cell_weights: np.ndarray | None = None  # domains by classes, for the reweighted accuracy

    @classmethod
    def of(
        cls, labels: list[Any], domains: list[str], subsets: list[str] | None = None, groups: list[Any] | None = None
    ) -> "Images":
        classes, label = factorize(labels)
        domain_names, domain = factorize(domains)
        return cls(domain_names, classes, domain, label, _part_masks(subsets, len(labels)), number_groups(groups))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.domain_names), len(self.classes)

    @property
    def resampled(self) -> str:
        """What an interval treats as independent."""
        return "rows" if self.group is None else "groups"


@dataclass(frozen=True)
class Answers:
    images: Images
    by_seed: dict[int, np.ndarray]  # the index of the class that the seed gave each image
    is_pooled: bool = False  # whether a number is over all the rows at once, not a mean over domains
    probabilities: dict[str, dict[int, np.ndarray]] = field(default_factory=dict)  # by column, and then by seed

    @cached_property
    def counts(self) -> dict[int, dict[str, Counts]]:
        """By seed, and then by part."""
        parts = self.images.parts
        return {
            seed: {part: self._count(guesses, is_in & (guesses != UNTESTED)) for part, is_in in parts.items()}
            for seed, guesses in self.by_seed.items()
        }

    @cached_property
    def estimates(self) -> dict[tuple[str, str], Any]:
        """Those that have been worked out so far, by metric and part."""
        return {}

    def scores(self, metric: str, part: str) -> dict[int, dict[int, Score]]:
        if metric in COLUMN_OF:
            return {seed: self._losses(seed, metric, part) for seed in self.probabilities.get(COLUMN_OF[metric], {})}
        return {seed: scores(counts, metric, part, self.is_pooled) for seed, counts in self.counts.items()}

    def rows_by_place(self, seed: int, part: str) -> dict[int, np.ndarray]:
        """The part's rows in each place that the seed tested."""
        place = self.images.domain * (not self.is_pooled)
        is_tested = self.by_seed[seed] != UNTESTED
        tested = np.unique(place[is_tested & self.images.parts["all"]]).tolist()
        return {own: np.flatnonzero(is_tested & self.images.parts[part] & (place == own)) for own in tested}

    def guesses(self, seed: int, metric: str, rows: np.ndarray) -> Guesses:
        is_right = self.by_seed[seed][rows] == self.images.label[rows]
        return Guesses(is_right, self.probabilities[COLUMN_OF[metric]][seed][rows])

    def mean(self, metric: str = "accuracy", part: str = "all") -> Mean:
        """A gap is of both IP and OOP, whatever the `part`."""
        return average(self.scores(metric, part))

    def classes_left_out(self, metric: str, part: str) -> list[str]:
        absent = [absent_classes(counts, metric, part, self.is_pooled) for counts in self.counts.values()]
        return [str(self.images.classes[index]) for index in np.flatnonzero(np.any(absent, (0, 1)))]

    def within(self, domain: int) -> "Answers":
        images = self.images
        rows = np.flatnonzero(images.domain == domain)
        own = Images(
            [images.domain_names[domain]],
            images.classes,
            np.zeros(len(rows), np.int64),
            images.label[rows],
            {part: is_in[rows] for part, is_in in images.parts.items()},
            None if images.group is None else np.unique(images.group[rows], return_inverse=True)[1],
        )
        probabilities = {name: _at(rows, by_seed) for name, by_seed in self.probabilities.items()}
        return Answers(own, _at(rows, self.by_seed), self.is_pooled, probabilities)

    def of_class(self, name: Any) -> "Answers":
        """Only that class's images count."""
        is_of_class = np.isin(self.images.label, places([name], self.images.classes))
        parts = {part: is_in & is_of_class for part, is_in in self.images.parts.items()}
        return replace(self, images=replace(self.images, parts=parts))

    def _losses(self, seed: int, metric: str, part: str) -> dict[int, Score]:
        return {
            place: Score(value_of(metric, self.guesses(seed, metric, rows)) if len(rows) else None, len(rows))
            for place, rows in self.rows_by_place(seed, part).items()
        }

    def _count(self, guesses: np.ndarray, is_counted: np.ndarray) -> Counts:
        label = self.images.label
        return Counts(
            rows=self._tally(label, is_counted),
            hits=self._tally(label, is_counted & (guesses == label)),
            guesses=self._tally(guesses, is_counted & (guesses >= 0)),
            weights=self.images.cell_weights,
        )

    def _tally(self, class_of: np.ndarray, is_counted: np.ndarray) -> np.ndarray:
        domain_count, class_count = self.images.shape
        cells = (self.images.domain * class_count + class_of)[is_counted]
        return np.bincount(cells, minlength=domain_count * class_count).reshape(domain_count, class_count)


def _at(rows: np.ndarray, by_seed: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    return {seed: values[rows] for seed, values in by_seed.items()}


def number_groups(groups: Sequence[Any] | None) -> np.ndarray | None:
    """An image without a group is a group of its own."""
    if groups is None or all(group is None for group in groups):
        return None
    return factorize([f"row {row}" if group is None else f"group {group}" for row, group in enumerate(groups)])[1]


def _part_masks(subsets: list[str] | None, length: int) -> dict[str, np.ndarray]:
    masks = {"ip": np.zeros(length, bool), "oop": np.zeros(length, bool), "all": np.ones(length, bool)}
    if subsets is not None:
        if odd := set(subsets) - set(_SUBSETS):
            raise InputError(f"A subset is one of {', '.join(_SUBSETS)}, not {odd.pop()!r}.")
        found = places(subsets, ["ip", "oop"])
        masks |= {"ip": found == 0, "oop": found == 1}
    return masks

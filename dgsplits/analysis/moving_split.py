"""A method's numbers as the split moves: a threshold on a score, or OOP's share of each cell under a matched rule."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from dgsplits.analysis.split_view import SplitView
from dgsplits.metrics.ipoop.answers import UNTESTED, Answers
from dgsplits.metrics.ipoop.counts import Counts, absent_classes, scores
from dgsplits.metrics.ipoop.means import Mean, average
from dgsplits.metrics.rows import answers_of
from dgsplits.runs.predictions import Result, rows_by_seed
from dgsplits.splits.rule import Rule

IS_KEPT = pl.col("subset").is_in(["ip", "oop"])
MEASURES = {
    "ip_accuracy": ("accuracy", "ip"),
    "oop_accuracy": ("accuracy", "oop"),
    "gap": ("gap", "all"),
    "matched_gap": ("matched_gap", "all"),
}
TWENTIETHS = np.arange(1, 20) / 20
DROPPED = -1


def share_stops(rule: Rule) -> np.ndarray:
    assert rule.share is not None
    return np.unique(np.append(TWENTIETHS, rule.share))


def first_oop_stops(view: SplitView, rule: Rule, config: str, stops: np.ndarray) -> pl.DataFrame:
    """For each kept row of a config, `first_oop`: the first of the rising stops at which it is OOP, or their count."""
    table = view.table(config)
    if rule.is_matched:
        rules = [rule.model_copy(update={"share": share}) for share in stops.tolist()]
        first = sum((moved.apply(table)["subset"] != "oop").to_numpy().astype(int) for moved in rules)
    else:
        first = np.searchsorted(stops, table[rule.column].to_numpy(), side="right")
    return table.with_columns(first_oop=first).filter(IS_KEPT).select("id", "first_oop")


def by_method(results: Sequence[Result]) -> dict[str, list[Result]]:
    """A method's runs on the official test rows are not averaged with its others, nor pooled across targets."""
    grouped = defaultdict(list)
    for result in results:
        name = result.method + (", on the official test rows" if result.protocol == "given" else "")
        grouped[name + (f" of {'+'.join(result.targets)}" if result.targets else "")].append(result)
    return grouped


@dataclass(frozen=True)
class MovingSplit:
    """Of one method on one config."""

    answers: Answers
    first_oop: np.ndarray  # for each of its images
    stop_count: int

    @classmethod
    def of(cls, results: Sequence[Result], first_oop: pl.DataFrame, stop_count: int) -> "MovingSplit":
        rows = rows_by_seed(results)
        listed = rows.select("id").unique().join(first_oop, on="id", how="left").sort("id")
        return cls(answers_of(rows, results[0].protocol), listed["first_oop"].fill_null(DROPPED).to_numpy(), stop_count)

    def at(self, stop: int) -> Answers:
        images = self.answers.images
        parts = {"ip": self.first_oop > stop, "oop": (self.first_oop != DROPPED) & (self.first_oop <= stop)}
        return replace(self.answers, images=replace(images, parts=images.parts | parts))

    def means(self) -> Iterator[dict[str, Mean]]:
        """What `at` would give for each stop, from running totals that cost one pass over the rows."""
        seeds = list(self.answers.by_seed)
        for counts in zip(*map(self._counts_at_each_stop, seeds), strict=True):
            by_seed = dict(zip(seeds, counts, strict=True))
            yield {
                name: average({seed: scores(own, *measure, self.answers.is_pooled) for seed, own in by_seed.items()})
                for name, measure in MEASURES.items()
            }

    def means_by_domain(self, domains: Sequence[str]) -> Iterator[list[dict[str, Mean]]]:
        """For each stop, the means over seeds in each of `domains` alone. An untested domain's have no value."""
        seeds = list(self.answers.by_seed)
        place_of = {name: place for place, name in enumerate(self.answers.images.domain_names)}
        for counts in zip(*map(self._counts_at_each_stop, seeds), strict=True):
            by_seed = dict(zip(seeds, counts, strict=True))
            scored = {
                name: {seed: scores(own, *measure, is_pooled=False) for seed, own in by_seed.items()}
                for name, measure in MEASURES.items()
            }
            yield [{name: average(own, [place_of.get(domain)]) for name, own in scored.items()} for domain in domains]

    def lacks_classes(self) -> Iterator[dict[str, bool]]:
        """For each stop and domain, whether the matched gap has to leave out a class."""
        for counts in zip(*map(self._counts_at_each_stop, self.answers.by_seed), strict=True):
            absent = np.any([absent_classes(own, "matched_gap", "all", is_pooled=False) for own in counts], (0, 2))
            yield dict(zip(self.answers.images.domain_names, absent, strict=True))

    def _counts_at_each_stop(self, seed: int) -> Iterator[dict[str, Counts]]:
        images = self.answers.images
        guesses = self.answers.by_seed[seed]
        is_kept = (self.first_oop != DROPPED) & (guesses != UNTESTED)
        shape = (self.stop_count + 1, *images.shape)
        cells = np.ravel_multi_index((self.first_oop[is_kept], images.domain[is_kept], images.label[is_kept]), shape)
        # What is OOP at each stop. One past the last stop, that is every row.
        rows = np.bincount(cells, minlength=np.prod(shape)).reshape(shape).cumsum(0)
        hits = np.bincount(cells, (guesses == images.label)[is_kept], np.prod(shape)).reshape(shape).cumsum(0)
        for stop in range(self.stop_count):
            ip = Counts(rows[-1] - rows[stop], hits[-1] - hits[stop])
            yield {"ip": ip, "oop": Counts(rows[stop], hits[stop]), "all": self.answers.counts[seed]["all"]}


def domain_names(answers: Answers, places: Sequence[int]) -> list[str]:
    return [] if answers.is_pooled else [answers.images.domain_names[place] for place in places]

"""The scores that one result gives a table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dgsplits.metrics.ipoop.confidence import IF_CALIBRATED
from dgsplits.metrics.ipoop.counts import GAPS, LOSSES, PARTS, Counts, Score, absent_classes, scores
from dgsplits.metrics.rows import BENCHMARK_METRICS, HELD_OUT, answers_of
from dgsplits.runs.predictions import Result
from dgsplits.runs.record import RunRecord, Targets
from dgsplits.tables.grids import BENCHMARK_TABLES

Place = str | Targets  # a domain, or the targets of a pooled number, which are none if it is of all the test rows


@dataclass(frozen=True)
class Measurement:
    table: str  # only a name, from which nothing is read back
    place: Place
    score: Score
    protocol: str | None = None
    part: str = "all"
    metric: str = "accuracy"
    absent_classes: tuple[str, ...] = ()  # of the test rows, which a metric over classes had to leave out
    if_calibrated: float | None = None  # beside an ECE


def table_name(protocol: str, part: str) -> str:
    if protocol == HELD_OUT:
        return part
    return protocol if part == "all" else f"{protocol}_{part}"


def measure(result: Result, metric: str) -> Iterator[Measurement]:
    """A run's record holds the counts that accuracy needs, so a table of thousands of runs reads no predictions."""
    if result.run and not result.has_predictions:
        yield from _totals(result.run.record) if metric == "accuracy" else ()
        return
    if metric in LOSSES:
        yield from _losses(result, metric)
        return
    classes: list[str] = []
    if result.run and result.is_as_recorded and metric == "accuracy":
        domains = list(result.run.record.domains)
        counts = {part: _recorded_counts(result.run.record, part) for part in PARTS}
    else:
        answers = answers_of(result.read_rows(), result.protocol)
        domains = answers.images.domain_names
        classes = answers.images.classes
        (counts,) = answers.counts.values()
    for part in ("gap",) if metric in GAPS else PARTS:
        is_absent = absent_classes(counts, metric, part, result.is_pooled)
        for number, score in scores(counts, metric, part, result.is_pooled).items():
            place = _place(result, domains, number)
            absent = tuple(classes[index] for index in np.flatnonzero(is_absent[number]))
            yield replace(_measurement(result, place, score, part, metric), absent_classes=absent)
    if metric == "accuracy":
        yield from _of_benchmark(result)
        yield from _extremes(result.run.record) if result.run else ()


def measure_classes(result: Result, metric: str) -> dict[str, list[Measurement]]:
    """For each class of its dataset. Each has a score in every place that was tested, if only an empty one."""
    if not result.has_predictions:
        return {}
    answers = answers_of(result.read_rows(), result.protocol)
    images = answers.images
    (counts,) = answers.counts.values()
    empty = dict.fromkeys(scores(counts, "accuracy", "all", result.is_pooled), Score(None, 0))
    by_class: dict[str, list[Measurement]] = {}
    for name in result.run.record.data.classes if result.run else images.classes:
        is_tested = name in images.classes
        own = {part: counts[part].of_class(images.classes.index(name)) for part in PARTS} if is_tested else {}
        by_class[name] = [
            _measurement(result, _place(result, images.domain_names, number), score, part, metric)
            for part in (("gap",) if metric in GAPS else PARTS)
            for number, score in (empty | (scores(own, metric, part, result.is_pooled) if own else {})).items()
        ]
    return by_class


def _losses(result: Result, metric: str) -> Iterator[Measurement]:
    answers = answers_of(result.read_rows(), result.protocol)
    for part in PARTS:
        if_calibrated = answers.scores(IF_CALIBRATED, part)[0] if metric == "ece" else None
        for number, score in answers.scores(metric, part)[0].items():
            found = _measurement(result, _place(result, answers.images.domain_names, number), score, part, metric)
            yield replace(found, if_calibrated=if_calibrated[number].value) if if_calibrated else found


def _place(result: Result, domains: list[str], number: int) -> Place:
    return result.targets if result.is_pooled else domains[number]


def _measurement(result: Result, place: Place, score: Score, part: str, metric: str) -> Measurement:
    return Measurement(table_name(result.protocol, part), place, score, result.protocol, part, metric)


def matched_gaps(result: Result) -> Iterator[Measurement]:
    """For a table of another metric."""
    name = table_name(result.protocol, "matched_gap")
    return (replace(found, table=name) for found in measure(result, "matched_gap"))


def _of_benchmark(result: Result) -> Iterator[Measurement]:
    """Accuracy alone would hide the numbers by which such a benchmark ranks methods."""
    metrics = BENCHMARK_METRICS.get(result.known or "")
    if not metrics or result.protocol != "given" or result.targets:
        return
    (counts,) = answers_of(result.read_rows(), result.protocol).counts.values()
    for table, (metric, _) in BENCHMARK_TABLES.items():
        if metric in metrics:
            yield Measurement(table, (), scores(counts, metric, "all", is_pooled=True)[0], "given", metric=metric)


def _totals(record: RunRecord) -> Iterator[Measurement]:
    for domain, parts in record.domains.items():
        yield Measurement("all", domain, Score(parts["all"].accuracy, parts["all"].rows), HELD_OUT)


def _recorded_counts(record: RunRecord, part: str) -> Counts:
    found = [parts[part] for parts in record.domains.values()]
    hits = [[round((own.accuracy or 0) * own.rows, 6)] for own in found]
    return Counts(np.array([[own.rows] for own in found]), np.array(hits))


def _extremes(record: RunRecord) -> Iterator[Measurement]:
    """The lowest test accuracy in the second half of a run that tracked it, and the highest in all of it."""
    if record.adaptation:  # its history is of the network before it adapted
        return
    tracked = {entry.step: entry.test_accuracy for entry in record.history if entry.test_accuracy is not None}
    if not (record.settings.track_test and tracked and (record.is_pooled or len(record.domains) == 1)):
        return
    place = record.pooled_targets if record.is_pooled else next(iter(record.domains))
    lowest = min(value for step, value in tracked.items() if 2 * step >= max(tracked))
    yield Measurement("lowest", place, Score(lowest, record.all_rows))
    yield Measurement("highest", place, Score(max(tracked.values()), record.all_rows))

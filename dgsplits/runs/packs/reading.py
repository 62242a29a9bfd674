"""Open a pack, which scores every run in it again."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import isclose
from pathlib import Path, PurePosixPath

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from dgsplits.errors import DgsplitsError
from dgsplits.metrics.ipoop.answers import Answers
from dgsplits.metrics.ipoop.columns import InputError
from dgsplits.metrics.ipoop.confidence import PROBABILITIES
from dgsplits.metrics.ipoop.counts import PARTS, Score
from dgsplits.metrics.probabilities import probability_faults
from dgsplits.metrics.rows import answers_of
from dgsplits.release.manifest import check_format_version
from dgsplits.runs.migrate import upgraded_record
from dgsplits.runs.packs.file import TEXT_FIELDS, PackRow, read_rows
from dgsplits.runs.record import FORMAT_VERSION, RunRecord

_MOST_FAULTS = 20
_CONTROL_CODE = re.compile(r"\\(u00[0189]|[bf])|\x7f")  # as JSON writes them, tabs and line ends aside


class UnsoundPackError(DgsplitsError):
    """`faults` has, by a run's name, what is wrong with it."""

    def __init__(self, name: str, faults: dict[str, str]) -> None:
        lines = [f"{run!r} {fault}." for run, fault in faults.items()]
        if len(lines) > _MOST_FAULTS:
            lines[_MOST_FAULTS:] = [f"So do {len(lines) - _MOST_FAULTS:,} more runs."]
        super().__init__("\n  ".join([f"{name} fails its check:", *lines]))
        self.faults = faults


class _Fault(Exception):
    """Its text follows the name of a run."""


@dataclass(frozen=True)
class Pack:
    rows: dict[str, PackRow]  # by run, in the order of the sweep's plan
    records: dict[str, RunRecord]  # of those that were finished


def read_pack(path: Path, name: str | None = None) -> Pack:
    """`name` is what a message calls the file."""
    name = name or str(path)
    rows = read_rows(path, name)
    scorer = _Scorer()
    records = {}
    faults = {}
    for row in rows:
        try:
            if record := _checked_record(row, scorer, name):
                records[row.run] = record
        except _Fault as fault:
            faults[row.run] = str(fault)
    if faults := faults | dict(_ring_faults(rows)):
        raise UnsoundPackError(name, faults)
    return Pack({row.run: row for row in rows}, records)


def record_of(row: PackRow) -> RunRecord:
    """Unchecked, for a caller that needs only its settings."""
    return upgraded_record(json.loads(str(row.record)))


def _ring_faults(rows: list[PackRow]) -> Iterator[tuple[str, str]]:
    counts = Counter(row.run for row in rows)
    yield from ((run, "is in the pack twice") for run, count in counts.items() if count > 1)
    yield from ((row.next_run, "was taken out of the pack") for row in rows if row.next_run not in counts)


def _checked_record(row: PackRow, scorer: "_Scorer", name: str) -> RunRecord | None:
    """The digest comes last, since any other fault says more."""
    place = PurePosixPath(row.run)
    if place.is_absolute() or ".." in place.parts or not (place.parts and row.run.isprintable()):
        raise _Fault("is not a run's name")
    record = None if row.record is None else _parsed(row.record, name)
    if record and record.has_predictions:
        _check_rows(record, row)
        _check_numbers(record, scorer.answers(row))
        _check_probabilities(record, row)
    elif record and not all("all" in parts for parts in record.domains.values()):
        raise _Fault("has neither predictions nor totals")
    if row.digest != row.true_digest():
        raise _Fault("was changed after it was packed: its record or its predictions do not match their digest")
    return record


def _parsed(text: str, name: str) -> RunRecord:
    try:
        content = json.loads(text)
        check_format_version(content, Path(f"A run in {name}"), FORMAT_VERSION)
        record = upgraded_record(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise _Fault(f"has a record that is damaged at {'.'.join(map(str, first['loc']))!r}") from error
    except (ValueError, RecursionError) as error:
        raise _Fault("has a record that is not JSON") from error
    if _CONTROL_CODE.search(json.dumps(content).replace("\\\\", "")):
        raise _Fault("has a control character in its record, which a terminal would obey")
    return record


def _check_rows(record: RunRecord, row: PackRow) -> None:
    if not row.predictions or len(row.predictions) != record.all_rows:
        raise _Fault(f"has {len(row.predictions or ()):,} predictions, where its record says {record.all_rows:,}")
    known = {"id": None, "domain": record.data.domains, "label": record.data.classes, "prediction": record.data.classes}
    for column, names in known.items():
        values = row.predictions.field(column)
        if values.null_count:
            raise _Fault(f"has a row with no {column}")
        if names is not None and (odd := set(values.unique().to_pylist()) - set(names)):
            raise _Fault(f"has rows of another release: its dataset has no {column} {min(odd)!r}")


def _check_probabilities(record: RunRecord, row: PackRow) -> None:
    if row.column_digests.keys().isdisjoint(PROBABILITIES):
        return
    for column, fault in probability_faults(row.frame(), len(record.data.classes)).items():
        raise _Fault(f"has a {column} that {fault}")


def _check_numbers(record: RunRecord, answers: Answers) -> None:
    names = answers.images.domain_names
    if set(names) != set(record.domains):
        raise _Fault(f"has predictions for {names!r}, where its record says {list(record.domains)!r}")
    for part in PARTS:
        (scores,) = answers.scores("accuracy", part).values()
        for place, score in scores.items():
            stated = record.domains[names[place]].get(part)
            what = f"the {part} rows of {names[place]!r}"
            if stated is None or stated.rows != score.rows:
                raise _Fault(f"has {score.rows:,} of {what}, where its record says {stated.rows if stated else 0:,}")
            _check_accuracy(stated.accuracy, score, what)
    _check_accuracy(record.all_accuracy, Score(answers.mean().value, record.all_rows), "all its rows")


def _check_accuracy(stated: float | None, score: Score, what: str) -> None:
    if stated != score.value and not (stated and score.value and isclose(stated, score.value)):
        raise _Fault(f"states an accuracy of {stated} on {what}, but its predictions give {score.value}")


@dataclass
class _Scorer:
    """Most runs of a pack share their test images, which are the slow part to set up."""

    by_images: dict[tuple[str | None, ...], Answers] = field(default_factory=dict)

    def answers(self, row: PackRow) -> Answers:
        assert row.predictions
        key = tuple(row.column_digests.get(name) for name in TEXT_FIELDS if name != "prediction")
        if key not in self.by_images:
            self.by_images[key] = _first_answers(row.frame())
        first = self.by_images[key]
        guesses = pc.index_in(row.predictions.field("prediction"), pa.array(first.images.classes)).fill_null(-1)
        return replace(first, by_seed={0: guesses.to_numpy()})


def _first_answers(frame: pl.DataFrame) -> Answers:
    if frame["id"].is_duplicated().any():
        raise _Fault("has an image twice")
    try:
        return answers_of(frame)
    except InputError as error:
        raise _Fault(f"cannot be scored. {str(error).removesuffix('.')}") from error

"""Whether the rows that some results test fail the check of a split, so that IP minus OOP needs the matched gap."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from dgsplits.runs.migrate import is_format_1
from dgsplits.runs.predictions import Result
from dgsplits.runs.same_rows import lacks_rows
from dgsplits.splits.soundness import check_split


def on_uneven_splits(results: Sequence[Result]) -> list[Result]:
    """The results of each protocol under which IP and OOP hold different classes in some dataset."""
    usable = [result for result in results if _has_subsets(result)]
    tests: dict[tuple[str, str], dict[tuple[str, ...], Result]] = defaultdict(dict)
    for result in sorted(usable, key=lacks_rows):  # one for each target shows its rows, and best a whole one
        tested = tuple(result.run.record.domains) if result.run else ()
        tests[result.protocol, result.config].setdefault(tested, result)
    uneven = {protocol for (protocol, _), own in tests.items() if _is_confounded(list(own.values()))}
    return [result for result in usable if result.protocol in uneven]


def _has_subsets(result: Result) -> bool:
    if result.run is None or not result.is_as_recorded:
        return result.has_predictions
    record = result.run.record
    is_scored = result.has_predictions and record.data.scored_by is not None
    return is_scored and not is_format_1(record)


def _is_confounded(results: Sequence[Result]) -> bool:
    rows = pl.concat((result.read_rows() for result in results), how="diagonal_relaxed").unique("id")
    mix = check_split(rows).class_mix if "subset" in rows else None
    return mix is not None and mix.is_confounded

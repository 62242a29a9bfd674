"""Methods that an analysis sets side by side, though they were tested on different rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from dgsplits.metrics.caveats import Caveat, Kind
from dgsplits.metrics.rows import SINGLE_SOURCE
from dgsplits.runs.predictions import Result
from dgsplits.runs.same_rows import WHOLE, RowSets
from dgsplits.runs.source_pairs import ARROW, source_of

_MOST_NAMED = 3


def unlike_rows(results: Sequence[Result]) -> list[Caveat]:
    return [Caveat(Kind.UNLIKE_ROWS)] if _rows_of_the_odd(results) else []


def naming_rows(results: Sequence[Result]) -> list[Result]:
    """A method that lacks rows which another has says what it has in its name, which goes wherever its numbers go."""
    endings = {method: f", on {rows}" for method, rows in _rows_of_the_odd(results).items()}
    return [_with_ending(result, endings.get(result.method, "")) for result in results]


def _with_ending(result: Result, ending: str) -> Result:
    """The release's own classifier is on all its rows, and is found by its name."""
    return result if result.seed is None else replace(result, method=result.method.removesuffix(ending) + ending)


def _rows_of_the_odd(results: Sequence[Result]) -> dict[str, str]:
    tested = _tested(results)
    if len(set(map(frozenset, tested.values()))) < 2:
        return {}
    whole = {(place, WHOLE) for own in tested.values() for place, _ in own}
    return {method: _in_words(own) for method, own in tested.items() if own != whole}


def _tested(results: Sequence[Result]) -> dict[str, set[tuple[str, str]]]:
    """Each method's places, each with the name of its rows there."""
    row_sets = RowSets(results)
    has_several = len({result.config for result in results}) > 1
    tested = defaultdict(set)
    for result in results:
        start = f"{result.config}/" if has_several else ""
        if result.is_pooled:
            rows = "CWDG's test rows" if result.protocol == "cwdg" else "official test rows"
            place = f"{rows} of {'+'.join(result.targets)}" if result.targets else rows
            tested[result.method].add((start + place, row_sets.name(result)))
            continue
        if result.protocol == SINGLE_SOURCE:
            start += source_of(result) + ARROW
        for domain in result.read_rows()["domain"].unique():
            tested[result.method].add((start + domain, row_sets.name(result, domain)))
    return tested


def _in_words(tested: set[tuple[str, str]]) -> str:
    places = sorted({place if rows == WHOLE else f"part of {place}" for place, rows in tested})
    more = f" and {len(places) - _MOST_NAMED} more" if len(places) > _MOST_NAMED else ""
    return ", ".join(places[:_MOST_NAMED]) + more

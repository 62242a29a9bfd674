"""The caveats of one set of scores, as `score_rows` gives them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dgsplits.metrics.caveats import Caveat, Kind, merged, of_support
from dgsplits.metrics.ipoop.means import SMALL_CELL

# These follow from the split that a run is scored on, so another split has others.
OF_NUMBERS = (
    Kind.FEW_GROUPS,
    Kind.GAPS_DISAGREE,
    Kind.NOTHING_MATCHED,
    Kind.DOMAINS_LEFT_OUT,
    Kind.CLASSES_LEFT_OUT,
    Kind.FEW_ROWS,
)


def headline(scores: Mapping[str, Any]) -> Mapping[str, Any]:
    """The numbers that the protocol asks for, which are those of every table."""
    return scores.get("pooled", scores)


def with_caveats(scores: Mapping[str, Any], others: Iterable[Caveat] = ()) -> dict[str, Any]:
    present = map(Caveat.from_dict, scores.get("caveats", []))
    caveats = merged([*present, *others, *_of_numbers(scores)])
    return dict(scores) | {"caveats": [caveat.as_dict() for caveat in caveats]}


def _of_numbers(scores: Mapping[str, Any]) -> Iterator[Caveat]:
    for support in headline(scores).get("support", {}).values():
        yield from of_support(support)
    classes = scores.get("classes", {}).values()
    has_small_cell = any(cell and cell["small"] for cell in scores.get("worst_groups", {}).values())
    if scores["small_cells"] or has_small_cell or any(entry["rows"] < SMALL_CELL for entry in classes):
        yield Caveat(Kind.FEW_ROWS, is_marked=True)
    if headline(scores).get("gaps_disagree"):
        yield Caveat(Kind.NOTHING_MATCHED if scores["matched_gap"] is None else Kind.GAPS_DISAGREE)

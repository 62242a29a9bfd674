"""Signs that training broke down, which an accuracy alone does not show."""

from collections.abc import Iterator, Mapping

import polars as pl

from dgsplits.metrics.caveats import Caveat, Kind
from dgsplits.metrics.ipoop.means import SMALL_CELL

_NEARLY_ALL = 0.99
_LEAST_FALL = 0.2  # a small validation set wanders by less


def one_class_caveats(rows: pl.DataFrame, is_pooled: bool) -> Iterator[Caveat]:
    """From one seed's `label`, `domain` and `prediction`. Unless pooled, each domain may have had its own model."""
    for own in [rows] if is_pooled else rows.partition_by("domain"):
        if len(own) < SMALL_CELL:
            continue
        answer = own["prediction"].mode().min()
        # Judged on the other classes too, since a class that nearly every row has is rightly the usual answer.
        others = own.filter(pl.col("label") != answer)
        if len(others) and all(
            (part["prediction"] == answer).sum() >= _NEARLY_ALL * len(part) for part in (own, others)
        ):
            yield Caveat(Kind.ONE_CLASS, names=(str(answer),))


def collapse_caveats(validation: Mapping[int, float | None], scored_step: int, class_count: int) -> Iterator[Caveat]:
    """`validation` has the accuracy at each step. It collapsed if it ended with under half its lead over chance."""
    scored = validation.get(scored_step)
    last = validation[max(validation)] if validation else None
    if scored is None or last is None:
        return
    chance = 1 / class_count if class_count else 0
    if scored - last > max(_LEAST_FALL, (scored - chance) / 2):
        yield Caveat(Kind.VALIDATION_COLLAPSED)

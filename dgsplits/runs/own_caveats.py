"""The caveats of how a run was made: those that its record shows by itself, and those of its rows' roles."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from dgsplits.metrics.caveats import Caveat, Kind
from dgsplits.metrics.collapse import collapse_caveats
from dgsplits.runs.record import ZERO_SHOT, Protocol, RunRecord
from dgsplits.splits.roles import Design, Partition, partition


def recorded_caveats(record: RunRecord) -> Iterator[Caveat]:
    if record.selected_on_test:
        yield Caveat(Kind.SELECTED_ON_TEST)
    if record.trained_on_target:
        yield Caveat(Kind.TRAINED_ON_TARGET)
    if record.adaptation:
        yield Caveat(Kind.ADAPTED_TO_TARGET)
    if record.imported:
        yield Caveat(Kind.IMPORTED)
    if record.has_predictions and (getattr(record.settings, "test_fraction", None) or record.selection == "oracle"):
        yield Caveat(Kind.PARTIAL)
    if record.frozen:
        yield Caveat(Kind.FROZEN)
    if record.selected_before_start:
        yield Caveat(Kind.SELECTED_BEFORE_START, names=tuple(record.selected_before_start))
    if "swad" in record.method.split("+") and record.averaging and record.averaging.get("start") is None:
        yield Caveat(Kind.NO_VALLEY)
    validation = {evaluation.step: evaluation.validation_accuracy for evaluation in record.history}
    yield from collapse_caveats(validation, record.selected_step, len(record.data.classes))
    if record.method == ZERO_SHOT:
        return
    if record.settings.protocol == "given" and (getattr(record.settings, "sources", None) or record.settings.cells):
        yield from not_held_out(record.data.sources, record.domains)
    if record.data.test_rows_also_in_training:
        yield Caveat(Kind.TEST_IMAGES_IN_TRAINING, count=record.data.test_rows_also_in_training)
    if record.data.untrained_classes:
        yield Caveat(Kind.UNTRAINED_CLASSES, names=tuple(record.data.untrained_classes))


def leak_caveats(rows: Partition) -> Iterator[Caveat]:
    """Validation rows count as training rows do, so these hold however a code base divides the two."""
    seen = pl.concat([rows.train, rows.validation])
    if copies := len(rows.test.join(seen, on="sha256", how="semi")):
        yield Caveat(Kind.TEST_IMAGES_IN_TRAINING, count=copies)
    if "group" in seen and (shared := len(rows.test.join(seen, on="group", how="semi"))):
        yield Caveat(Kind.GROUPS_SHARED, count=shared)
    if "source_split" in seen and (official := len(seen.filter(source_split="test"))):
        yield Caveat(Kind.OFFICIAL_TEST_ROWS_USED, count=official)


def outside_leaks(
    table: pl.DataFrame, protocol: Protocol, targets: Sequence[str], scored: pl.DataFrame | None = None
) -> list[Caveat]:
    """Those of other code, which is taken to have kept the overlap. `scored` is for part of the test rows."""
    rows = partition(table.select("^(id|sha256|domain|group|split|source_split)$"), Design(protocol, targets))
    if scored is not None:
        rows = replace(rows, test=rows.test.join(scored, on="id", how="semi"))
    return list(leak_caveats(rows))


def not_held_out(sources: Iterable[str], tested: Iterable[str]) -> Iterator[Caveat]:
    """Choosing the sources looks like holding the other domains out, but the official test rows may span both."""
    left_out = set(tested) - set(sources)
    if left_out and left_out != set(tested):
        yield Caveat(Kind.NOT_HELD_OUT, names=tuple(sorted(left_out)))

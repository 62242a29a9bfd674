"""The caveats that a run's record shows by itself, without its rows."""

from collections.abc import Iterable, Iterator

from dgsplits.metrics.caveats import Caveat, Kind
from dgsplits.runs.record import ZERO_SHOT, RunRecord


def recorded_caveats(record: RunRecord) -> Iterator[Caveat]:
    if record.selected_on_test:
        yield Caveat(Kind.SELECTED_ON_TEST)
    if record.trained_on_target:
        yield Caveat(Kind.TRAINED_ON_TARGET)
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
    if record.method == ZERO_SHOT:
        return
    if record.settings.protocol == "given" and (getattr(record.settings, "sources", None) or record.settings.cells):
        yield from not_held_out(record.data.sources, record.domains)
    if record.data.test_rows_also_in_training:
        yield Caveat(Kind.TEST_IMAGES_IN_TRAINING, count=record.data.test_rows_also_in_training)
    if record.data.untrained_classes:
        yield Caveat(Kind.UNTRAINED_CLASSES, names=tuple(record.data.untrained_classes))


def not_held_out(sources: Iterable[str], tested: Iterable[str]) -> Iterator[Caveat]:
    """Choosing the sources looks like holding the other domains out, but the official test rows may span both."""
    left_out = set(tested) - set(sources)
    if left_out and left_out != set(tested):
        yield Caveat(Kind.NOT_HELD_OUT, names=tuple(sorted(left_out)))

"""What a table's reader should know about the runs behind it."""

from collections import Counter
from collections.abc import Iterator

from dgsplits.errors import examples
from dgsplits.metrics.display import FROZEN_NOTE
from dgsplits.release.read import Release
from dgsplits.runs.gather import Run


def run_remarks(runs: list[Run], release: Release | None, metric: str) -> list[str]:
    remarks = []
    if release:
        remarks.append(f"The stored predictions are scored on the split of {release.name}, version {release.version}.")
    selected_by = {getattr(run.record.settings, "selection_metric", "accuracy") for run in runs}
    for other in sorted(selected_by - {"accuracy", metric}):
        remarks.append(f"Some runs were selected by {other}; --metric {other} shows that number.")
    early = Counter(run.row for run in runs if run.record.selected_before_start)
    for row, count in early.items():
        remarks.append(f"In {count} run(s) of {row}, selection chose a step before the method took full effect.")
    remarks += _data_remarks(runs)
    if any(run.record.is_pooled for run in runs):
        remarks.append("A number on CWDG's or a dataset's own test rows is pooled over them, not a mean over domains.")
    if any(run.record.frozen for run in runs):
        remarks.append(FROZEN_NOTE)
    if len({run.record.code.source_digest for run in runs}) > 1:
        remarks.append("These runs come from different versions of dgsplits, between which a method may have changed.")
    return remarks


def _data_remarks(runs: list[Run]) -> Iterator[str]:
    trained = [run.record.data for run in runs if run.record.method != "zero-shot"]
    if untrained := [data.untrained_classes for data in trained if data.untrained_classes]:
        names = examples(sorted(set().union(*untrained)))
        yield f"{len(untrained)} run(s) were tested on a class that none of their training rows has: {names}."
    if repeated := max((data.test_rows_also_in_training for data in trained), default=0):
        yield f"Up to {repeated:,} test image(s) of a run are byte-identical to one that it trained on."

"""What a table's notes say of how its runs were trained and selected."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypedDict

from dgsplits.runs.migrate import settings_in_effect
from dgsplits.runs.packs.portable import portable_backbone
from dgsplits.runs.predictions import Result
from dgsplits.runs.record import RunRecord


class TrainingFacts(TypedDict):
    selections: list[str]
    searches: list[str | None]
    backbones: list[str]
    steps: dict[str, list[int]]
    most_targets: int


def training_facts(results: Sequence[Result]) -> TrainingFacts:
    trained = [(result.method, result.run) for result in results if result.run and result.is_trained]
    runs = [run for _, run in trained]
    ours = [(row, run.record) for row, run in trained if not (run.record.imported or run.record.combination)]
    return TrainingFacts(
        selections=list(dict.fromkeys(run.record.selection for run in runs)),
        searches=list(dict.fromkeys(run.search for run in runs if run.record.selection != "unknown")),
        backbones=_backbones([record for _, record in ours]),
        steps=_steps_by_row(ours),
        most_targets=max((_held_out_count(run.record) for run in runs if not run.record.is_pooled), default=1),
    )


def _steps_by_row(runs: Sequence[tuple[str, RunRecord]]) -> dict[str, list[int]]:
    steps = defaultdict(set)
    for row, record in runs:
        steps[row].add(settings_in_effect(record)["steps"])
    return {row: sorted(own) for row, own in steps.items()}


def _held_out_count(record: RunRecord) -> int:
    """The oracle tests every domain, but trains on them too."""
    return len(record.domains.keys() - set(record.data.sources))


def _backbones(records: Sequence[RunRecord]) -> list[str]:
    """One that only some datasets have is given with them, since a mean over datasets would hide it."""
    datasets = defaultdict(set)
    for record in records:
        datasets[portable_backbone(record.model)].add(record.data.dataset)
    every = {record.data.dataset for record in records}
    return [name if own == every else f"{name} ({', '.join(sorted(own))})" for name, own in sorted(datasets.items())]
